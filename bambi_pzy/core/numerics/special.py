"""Special functions for compiled loops, where the C library's would take most of the time."""

import numpy as np
from scipy.special import log_ndtr

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel
from bambi_pzy.core.numerics.loops import dot

# The normal's log-CDF is tabled as cubics about these points, which leaves errors under 1e-10.
# Below them its asymptotic series is as good, and above them it is 0 to 17 digits.
LOWEST, HIGHEST, STEP = -40.0, 8.5, 1 / 64
# Within this radius the exponential's series of degree 7 has 13 digits. Values that would need more
# squarings to come within it overflow anyway.
SERIES_RADIUS, MOST_SQUARINGS = 0.1, 30
LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


def _taylor_coefficients(z: Floats) -> Floats:
    value = log_ndtr(z)
    first = np.exp(-z * z / 2 - LOG_ROOT_TWO_PI - value)
    second = -first * (z + first)
    third = -second * (z + 2 * first) - first
    return np.column_stack([value, first, second / 2, third / 6])


_CUBICS = _taylor_coefficients(np.arange(LOWEST, HIGHEST + STEP, STEP))


@inline_kernel
def normal_log_cdf(z: float) -> tuple[float, float]:
    """Return the log of the standard normal distribution function, and its slope."""
    if z > HIGHEST:
        return 0.0, 0.0
    if not z > LOWEST:
        small = 1 / (z * z)
        ratio = -z / (1 - small * (1 - 3 * small * (1 - 5 * small)))
        return -z * z / 2 - LOG_ROOT_TWO_PI - np.log(ratio), ratio
    k = np.uintp((z - LOWEST) / STEP + 0.5)
    x, a, b, c = z - (LOWEST + k * STEP), _CUBICS[k, 1], _CUBICS[k, 2], _CUBICS[k, 3]
    return _CUBICS[k, 0] + x * (a + x * (b + x * c)), a + x * (2 * b + 3 * x * c)


@inline_kernel
def laplace_log_cdf(z: float) -> tuple[float, float]:
    """Return the log of the standard Laplace distribution function, and its slope."""
    if z < 0:
        return z - np.log(2), 1.0
    tail = np.exp(-z) / 2
    return np.log1p(-tail), tail / (1 - tail)


@inline_kernel
def exponentiate(values: Floats) -> None:
    """Apply ``exp`` in place, by scaling and squaring, in loops that vectorise."""
    bound, squarings = np.sqrt(dot(values, values)), 0
    while bound > SERIES_RADIUS and squarings < MOST_SQUARINGS:
        bound, squarings = bound / 2, squarings + 1
    shrink = 0.5**squarings
    for i in range(len(values)):
        x = values[i] * shrink
        square = x * x
        high = 1 / 24 + x * (1 / 120) + square * (1 / 720 + x * (1 / 5040))
        values[i] = 1 + x + square * (1 / 2 + x * (1 / 6) + square * high)
    for _ in range(squarings):
        for i in range(len(values)):
            values[i] *= values[i]
