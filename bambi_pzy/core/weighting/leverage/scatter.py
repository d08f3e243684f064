"""A robust estimate of the shape of a cloud of standardised ``(columns, rows)``."""

import numpy as np
from scipy.special import chdtri

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import at_most, median
from bambi_pzy.core.weighting.constants import MOST_STEPS


def minimum_covariance(cloud: Floats) -> tuple[Floats, Floats]:
    """Return the centre and whitening map of a reweighted minimum covariance determinant fit.

    The map is scaled so that the median squared distance is that of a chi-square.
    """
    if not (p := len(cloud)):
        return np.zeros(0), np.zeros((0, 0))
    squared = _concentrate(cloud, squared_norms(cloud))
    # Half of a small sample looks far tighter than the whole, so the limit is wider there.
    limit = chdtri(p, 0.025) * (1 + 6 * (p + 2) / len(squared))
    for _ in range(2):
        centre, whitener, _ = _moments(cloud, at_most(squared * _to_chi_square(squared, p), limit))
        squared = squared_norms(whitener @ (cloud - centre[:, None]))
    return centre, whitener * np.sqrt(_to_chi_square(squared, p))


def _to_chi_square(squared: Floats, p: int) -> float:
    middle = median(squared)
    return chdtri(p, 0.5) / middle if middle > 1e-12 else 1.0


def _concentrate(cloud: Floats, squared: Floats) -> Floats:
    """Refit to the closest half until its volume stops falling. Return the distances."""
    p, n = cloud.shape
    half = min((n + p + 1) // 2, n - 1)
    volume = np.inf
    for _ in range(MOST_STEPS):
        previous = volume
        inside = at_most(squared, np.partition(squared, half)[half])
        centre, whitener, volume = _moments(cloud, inside)
        squared = squared_norms(whitener @ (cloud - centre[:, None]))
        if previous - volume < 0.005 * p:
            break
    return squared


def _moments(cloud: Floats, inside: Mask) -> tuple[Floats, Floats, float]:
    """Return the mean, whitening map and log volume of some rows."""
    rows = cloud.compress(inside, axis=1)
    centre = rows.mean(axis=1)
    rows -= centre[:, None]
    values, vectors = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    # Where these rows lie in a plane, distance from it is measured in the columns' own spread.
    values[values < 1e-11 * max(values[-1], 1)] = 1
    return centre, vectors.T / np.sqrt(values[:, None]), float(np.log(values).sum())
