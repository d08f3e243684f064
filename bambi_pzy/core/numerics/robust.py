"""The weight law and the robust summaries it rests on."""

import numpy as np
from scipy.special import ndtr, stdtrit

from bambi_pzy.core.numerics.arrays import Floats, Mask

MAD_TO_SD = 1.482602218505602
REACH = 3.5  # sd within which a value or a residual fits; one normal value in 2,000 lies beyond
FITS = 2.5  # sd within which a residual counts in full towards a scale (Rousseeuw and Leroy, 1987)
WILD = 30  # sd beyond which no noise or extrapolation explains a residual
# Of two successive distances. Log-normal tails seldom leave so wide a gap with more than a row or
# two beyond it, and a code at 9 sd leaves one beyond a million normal values.
GAP = 1.7
WIDEST_STEP = 2.5  # times the steps before it; logarithms and doubling doses make one twice another


def gap_ratio(n: int) -> float:
    """Return ``GAP`` for a table of ``n`` rows. In a small one, chance leaves wider gaps."""
    return GAP * (1 + 20 / max(n, 30))


def reach(freedom: float) -> float:
    """Return ``REACH`` for a standard deviation that has so many degrees of freedom."""
    return float(stdtrit(max(freedom, 5), ndtr(REACH)))  # with fewer, it would reach anything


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


def weighted_median(values: Floats, weights: Floats) -> float:
    """Return the weighted median, or the middle of the values that qualify."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    halves = totals[-1] * np.array([0.5 - 1e-9, 0.5 + 1e-9])
    return float(values[order[np.searchsorted(totals, halves)]].mean())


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
        width = max(reach(count - 1) * float(inside @ inside / count) ** 0.5, 2)
        low, high = mean - width, mean + width
    return low - 1e-9, high + 1e-9


def last_before_gap(distances: Floats, start: float, ratio: float, step: float = 0.0) -> float:
    """Go up from ``start`` to the first distance whose successor is over ``ratio`` times as far.

    With the widest ``step`` before the start, a gap must also be far wider than any earlier step.
    """
    ordered = np.append(start, np.sort(distances[distances > start]))
    is_gap = ordered[1:] > (ratio + 1e-9) * ordered[:-1]
    if step:
        steps = np.append(step, np.diff(ordered))
        is_gap &= steps[1:] > (WIDEST_STEP + 1e-9) * np.maximum.accumulate(steps[:-1])
    return float(ordered[is_gap.argmax() if is_gap.any() else -1])
