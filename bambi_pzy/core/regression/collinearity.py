"""Which columns of a regression depend on one another."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.indicators import Indicators

RANK_TOLERANCE = 1e-11  # singular values of unit columns below this are rounding
INVOLVED = 1e-6  # a column's least share in a dependence


def collinear_columns(predictors: Floats, weights: Floats, centring: Centring) -> Mask:
    """Flag the coefficients that the rows cannot determine.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    weights : ndarray of shape (rows,)
        They keep a remote row from making all columns look alike.
    """
    # Full rank on a few dozen rows a column settles it, and spares a pass over a large table.
    step = max(len(weights) // (200 + 50 * len(predictors)), 1)
    found = _dependent(predictors[:, ::step], weights[::step], centring)
    return _dependent(predictors, weights, centring) if step > 1 and found.any() else found


def _dependent(predictors: Floats, weights: Floats, centring: Centring) -> Mask:
    first, levels = int(centring.intercept), Indicators.of(predictors)
    rest = np.setdiff1d(np.arange(len(predictors)), levels.positions if levels else [])
    others = Centring(centring.centre[rest], centring.intercept).columns(predictors[rest])
    norms = np.sqrt(squared_norms((others * weights).T))
    others /= np.where(norms > 0, norms, 1)[:, None]
    effects = levels.sweep(others, weights**2) if levels else others[:, :0]

    # A combination of the others that is now zero was one of the indicators.
    _, singular, vectors = np.linalg.svd(np.linalg.qr((others * weights).T, mode="r"))
    null = vectors[np.count_nonzero(singular > RANK_TOLERANCE) :]
    combinations = np.zeros((len(null), first + len(predictors)))
    combinations[:, np.append(np.arange(first), first + rest)] = null
    found = np.zeros(first + len(predictors), dtype=bool)
    if levels:
        own, shares = first + levels.positions, -null @ effects
        combinations[:, own] = shares * np.sqrt(levels.ones @ weights**2)
        if centring.intercept:  # the indicators were left uncentred
            combinations[:, 0] += norms[0] * shares @ centring.centre[levels.positions]
        found[own] = levels.undetermined()
    return found | (np.abs(combinations) > INVOLVED).any(axis=0)
