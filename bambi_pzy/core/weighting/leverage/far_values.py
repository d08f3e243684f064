"""What a far row would be like if its far values were wrong: they are then as good as missing."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import FITS, WILD
from bambi_pzy.core.weighting.leverage.geometry import Geometry

RIDGE = 1e-6  # keeps the precision of collinear columns invertible


def impute_far_values(
    geometry: Geometry, predictors: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """Replace each row's far values by their normal regression on its other values.

    A value is far if it lies beyond ``FITS`` in its own column, and is wild or half as far out as
    the row's farthest: a code does not make a skewed column's tail wrong too. If a row has none, it
    is the value that the others explain worst.

    Parameters
    ----------
    geometry : Geometry
        It gives the centre of the predictors within levels, and their covariance.
    predictors, slopes : ndarray of shape (columns, rows)

    Returns
    -------
    imputed : ndarray of shape (columns, rows)
    variance : ndarray of shape (rows,)
        What not knowing the true values adds to the variance of ``slopes · predictors``.
    """
    deviations, measured = geometry.deviations(predictors).T, geometry.measured
    precision = geometry.precision + RIDGE * np.eye(len(geometry.scale))
    sizes = np.abs(deviations)
    far = sizes > np.clip(sizes.max(axis=1, keepdims=True) / 2, FITS, WILD)
    surprise = np.abs(deviations @ precision) / np.sqrt(precision.diagonal())
    far[np.arange(len(far)), surprise.argmax(axis=1)] |= ~far.any(axis=1)

    units = geometry.scale * geometry.columns.spread[measured]
    pull, slopes = -np.where(far, 0, deviations) @ precision, slopes[measured].T * units
    counts, variance = far.sum(axis=1), np.empty(len(far))
    for count in np.unique(counts):  # rows with as many far values are solved together
        rows = np.flatnonzero(counts == count)[:, None]
        own = far[rows[:, 0]].nonzero()[1].reshape(-1, count)
        covariance = np.linalg.inv(precision[own[:, :, None], own[:, None]])
        deviations[rows, own] = np.einsum("iab,ib->ia", covariance, pull[rows, own])
        variance[rows[:, 0]] = np.einsum(
            "ia,iab,ib->i", slopes[rows, own], covariance, slopes[rows, own]
        )
    imputed = predictors.copy()
    expected = geometry.typical(predictors) + (deviations * units).T
    imputed[measured] = np.where(far.T, expected, predictors[measured])
    return imputed, variance
