"""The weight law and the robust summaries it rests on."""

import numpy as np

from bambi_pzy.core.arrays import Floats

MAD_TO_SD = 1.482602218505602


def weight_law(distance: Floats, cutoff: float) -> Floats:
    """Return 1 up to the cutoff ``a``, and ``(1 + d² - a²)^(-1/2)`` beyond it."""
    return 1 / np.sqrt(1 + np.maximum(distance * distance - cutoff * cutoff, 0))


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


def at_most(values: Floats, limit: float) -> np.ndarray:
    """Compare with a limit so that values tied up to rounding fall on the same side."""
    return values <= limit + 1e-9 * (1 + abs(limit))
