"""The weight law and the robust summaries it rests on."""

import numpy as np
from scipy.special import ndtr, stdtrit

from bambi_pzy.core.numerics.arrays import Floats, Mask

MAD_TO_SD = 1.482602218505602
FITS = 3.5  # sd within which a value or a residual fits; one normal value in 2,000 lies beyond
TAIL = 2.5  # sd at which a normal's 1% tails begin; scales are trimmed or clipped there
WILD = 30  # sd beyond which no noise or extrapolation explains a residual
# Of two successive distances. Log-normal tails seldom leave so wide a gap with more than a row or
# two beyond it, and a code at 9 sd leaves one beyond a million normal values.
GAP = 1.7
WIDEST_STEP = 2.5  # times the steps before it; logarithms and doubling doses make one twice another


def reach(freedom: float) -> float:
    """Return ``FITS`` for a standard deviation that has so many degrees of freedom."""
    return float(stdtrit(max(freedom, 5), ndtr(FITS)))  # with fewer, it would reach anything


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
    """Return the weighted median."""
    return weighted_quantile(values, weights, 0.5)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the value with a share of the weight below it, or the middle of those that qualify."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    marks = totals[-1] * np.array([share - 1e-9, min(share + 1e-9, 1)])
    return float(values[order[np.searchsorted(totals, marks)]].mean())


def typical_size(residual: Floats, fitted: int) -> float:
    """Return the median absolute residual, leaving out the ``fitted`` that a fit can zero."""
    position = min((len(residual) + fitted) // 2, len(residual) - 1)
    return float(np.partition(np.abs(residual), position)[position])


def at_most(values: Floats, limit: float) -> Mask:
    """Compare with a limit so that values tied up to rounding fall on the same side."""
    return values <= limit + 1e-9 * (1 + abs(limit))


def last_before_gap(distances: Floats, start: float, rows: float, step: float = 0.0) -> float:
    """Go up through some distances to the first whose successor lies beyond a gap.

    Parameters
    ----------
    distances : ndarray
    start : float
        Where to begin.
    rows : float
        The size of the table. In a small one, chance leaves wider gaps.
    step : float
        The widest step before the start. A gap is far wider than any step before it.
    """
    ordered = np.concatenate([[start], np.sort(distances[distances > start])])
    steps = np.concatenate([[step], ordered[1:] - ordered[:-1]])
    is_gap = ordered[1:] > (GAP * (1 + 20 / max(rows, 30)) + 1e-9) * ordered[:-1]
    is_gap &= steps[1:] > (WIDEST_STEP + 1e-9) * np.maximum.accumulate(steps[:-1])
    return float(ordered[is_gap.argmax() if is_gap.any() else -1])
