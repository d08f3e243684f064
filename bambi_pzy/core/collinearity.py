"""Which columns of a regression depend on one another."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Mask
from bambi_pzy.core.centring import Centring
from bambi_pzy.core.linalg import squared_norms

RANK_TOLERANCE = 1e-11  # singular values of unit columns below this are rounding
INVOLVED = 1e-6  # a column's least share in a dependence


def collinear_columns(
    predictors: Floats, weights: Floats, centring: Centring, factor: slice
) -> Mask:
    """Flag the coefficients that the rows cannot determine.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    weights : ndarray of shape (rows,)
        They keep a remote row from making all columns look alike.
    factor : slice
        Predictors of which at most one is nonzero in any row, such as a factor's indicators. They
        are orthogonal, so the time is only linear in their number. It may be empty.
    """
    # Full rank on a few dozen rows a column settles it, and spares a pass over a large table.
    step = max(len(weights) // (200 + 50 * len(predictors)), 1)
    found = _dependent(predictors[:, ::step], weights[::step], centring, factor)
    return _dependent(predictors, weights, centring, factor) if step > 1 and found.any() else found


def _dependent(predictors: Floats, weights: Floats, centring: Centring, factor: slice) -> Mask:
    first, levels = int(centring.intercept), factor.stop - factor.start
    own = np.zeros(first + len(predictors), dtype=bool)
    own[first:][factor] = True
    rest = ~own[first:]
    others = Centring(centring.centre[rest], centring.intercept).columns(predictors[rest]) * weights
    norms = np.sqrt(squared_norms(others.T))
    others /= np.where(norms > 0, norms, 1)[:, None]

    # Project the factor out of the other columns, level by level.
    sizes, projections = np.zeros(levels), np.zeros((len(others), levels))
    if levels:
        codes = (predictors[factor] != 0).argmax(axis=0)
        values = predictors[factor].sum(axis=0) * weights
        sizes = np.sqrt(np.bincount(codes, values**2, levels))
        values /= np.where(sizes > 0, sizes, 1)[codes]
        for column, projection in zip(others, projections, strict=True):
            projection[:] = np.bincount(codes, values * column, levels)
            column -= projection[codes] * values

    # A combination of the others that is now zero was one of the factor's columns.
    _, singular, vectors = np.linalg.svd(np.linalg.qr(others.T, mode="r"))
    null = vectors[np.count_nonzero(singular > RANK_TOLERANCE) :]
    combinations = np.empty((len(null), len(own)))
    combinations[:, ~own], combinations[:, own] = null, -null @ projections
    if centring.intercept:  # the factor was left uncentred
        shift = norms[0] * centring.centre[factor] / np.where(sizes > 0, sizes, np.inf)
        combinations[:, 0] += combinations[:, own] @ shift
    found = (np.abs(combinations) > INVOLVED).any(axis=0)
    found[own] |= sizes == 0
    return found
