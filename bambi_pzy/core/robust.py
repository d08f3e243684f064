"""The weight law and the robust summaries it rests on."""

import numpy as np
from scipy.special import ndtr, stdtrit

from bambi_pzy.core.arrays import Floats, Mask

MAD_TO_SD = 1.482602218505602
REACH = 3.5  # sd; one normal value in 2,000 lies farther out


def weight_law(distance: Floats, cutoff: float, growth: Floats | float = 1.0) -> Floats:
    """Return 1 up to the cutoff ``a``, and ``(1 + g² (d² - a²))^(-1/2)`` beyond it."""
    return 1 / np.sqrt(1 + growth * growth * np.maximum(distance * distance - cutoff * cutoff, 0))


def cutoff(distance: Floats, k: float) -> float:
    """Return the median distance plus ``k`` raw median absolute deviations."""
    values = distance.copy()
    middle = _median_in_place(values)
    values -= middle
    return middle + k * _median_in_place(np.abs(values, out=values))


def median(values: Floats) -> float:
    """Return the median, several times faster than ``np.median`` at every size."""
    return _median_in_place(values.copy())


def _median_in_place(values: Floats) -> float:
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)


def typical_size(residual: Floats, fitted: int) -> float:
    """Return the median absolute residual, leaving out the ``fitted`` that a fit can zero."""
    position = min((len(residual) + fitted) // 2, len(residual) - 1)
    return float(np.partition(np.abs(residual), position)[position])


def at_most(values: Floats, limit: float) -> Mask:
    """Compare with a limit so that values tied up to rounding fall on the same side."""
    return values <= limit + 1e-9 * (1 + abs(limit))


def inner_range(values: Floats) -> tuple[float, float]:
    """Return the bounds of the main body of values that have median 0 and spread 1.

    This is a forward search (Billor, Hadi and Velleman, 2000): from the middle values outwards,
    it takes in all that a normal distribution fitted to those so far could have given. So it
    follows a skewed tail or a second mode, and stops where the values thin out.
    """
    low, high, count = -1.5, 1.5, 0  # narrow enough to leave out 45% of rows at 8 sd
    for _ in range(50):
        inside = values[(values >= low - 1e-9) & (values <= high + 1e-9)]
        if len(inside) in (0, count):
            break
        count, mean = len(inside), inside.sum() / len(inside)
        inside -= mean
        # It reaches farther in a small sample. Ties must not shrink it to nothing.
        reach = stdtrit(max(count - 1, 5), ndtr(REACH)) * np.sqrt(inside @ inside / count)
        low, high = mean - max(reach, 2), mean + max(reach, 2)
    return low - 1e-9, high + 1e-9


def last_before_gap(distances: Floats, start: float, ratio: float) -> float:
    """Go up from ``start`` to the first distance whose successor is over ``ratio`` times as far."""
    ordered = np.append(start, np.sort(distances[distances > start]))
    jumps = np.flatnonzero(ordered[1:] > (ratio + 1e-9) * ordered[:-1])
    return float(ordered[jumps[0] if len(jumps) else -1])
