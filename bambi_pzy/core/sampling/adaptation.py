"""What warm-up learns from its draws, for any sampler."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.linalg import matrix_power

DRAWS_FOR_AN_AXIS = 10  # with fewer, a covariance of the draws is worse than the first guess
FEWEST_TO_TUNE = 20  # sweeps of a chain in a window, of which the first are dropped as unsettled
MOST_SWEEPS = 10  # a draw; bounds the time that a slowly mixing model takes unasked


def best_normal(positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Return the mean and covariance root of the normal closest in Fisher divergence.

    The covariance is the geometric mean of the draws' own and the inverse of their gradients'. For
    a normal target that is exact even before the chains have mixed. A flat stretch has no gradient
    to go by, so no axis may be over twice as wide as the draws.
    """
    d = positions.shape[-1]
    positions, gradients = positions.reshape(-1, d), gradients.reshape(-1, d)
    floor = 1e-8 * np.eye(d)
    spread, steepness = np.cov(positions.T) + floor, np.cov(gradients.T) + floor
    root = matrix_power(spread, 0.5)
    axes = root @ matrix_power(root @ steepness @ root, -0.25, least=1 / 16)
    move = gradients.mean(axis=0) @ axes
    return positions.mean(axis=0) + axes @ move / max(1, np.linalg.norm(move)), axes


def sweeps_per_draw(values: Floats, most: float) -> int:
    """Return the least lag at which (chains, draws, any) all correlate by ``most`` or less.

    That makes about ``(1 - most) / (1 + most)`` of the draws effective, or more.
    """
    least_change = 2 * (1 - most) * values.var(axis=(0, 1))
    for lag in range(1, MOST_SWEEPS):
        change = values[:, lag:] - values[:, :-lag]
        if (np.mean(change**2, axis=(0, 1)) >= least_change).all():
            return lag
    return MOST_SWEEPS
