"""Rounded responses, and spreading tied rows over their cells.

A median of whole numbers sticks at a whole number, with an interval of almost no width. Jittering
mends that (Machado and Santos Silva, 2005). Here the jitter is an even, repeatable sequence.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.robust import WIDEST_STEP, median

GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples fill the unit interval evenly, however many are taken
SHORT, MOST_ROWS = 11, 0.975  # a short scale has so many values, as 0 to 10 does, for so many rows


def is_rounded(values: Floats, is_first: Mask | slice = slice(None)) -> bool:
    """Say whether values are tied as rounding ties them.

    The commonest value does not count, since a spike at zero is no grid. The others must average
    three rows to a value, which resampled rows do not reach, or be evenly spaced with some ties.
    Only the second test takes in the copies of a counted row, which ``is_first`` leaves out.
    """

    def repeats(rows: Floats) -> float:
        counts = np.unique(rows, return_counts=True)[1]
        return (len(rows) - counts.max()) / (len(counts) - 1)

    if not len(steps := np.diff(np.unique(values))):
        return False
    is_even = np.mean(np.abs(steps / median(steps) - 1) < 1e-3) > 0.5
    return bool(repeats(values[is_first]) >= 3 or (is_even and repeats(values) >= 1.3))


def short_scale(values: Floats) -> tuple[float, float] | None:
    """Return the ends of the run of rounded values about their median, if it has few values."""
    distinct, counts = np.unique(values, return_counts=True)
    middle, usual = _middle_and_step(distinct, counts)
    runs = np.append(0, np.diff(distinct) > WIDEST_STEP * usual).cumsum()
    run = runs == runs[middle]
    sizes = np.sort(counts[run])
    is_full = sizes.sum() >= max(len(values) / 2, 3 * len(sizes)) and len(sizes) > 1
    is_short = sizes[-SHORT:].sum() >= MOST_ROWS * sizes.sum()
    return (distinct[run][0], distinct[run][-1]) if is_full and is_short else None


def _middle_and_step(distinct: Floats, counts: Floats | Integers) -> tuple[int, float]:
    """Return the median's position, and the shorter step from it to a tied value."""
    middle = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    steps = np.diff(distinct[(counts > 1) | (distinct == distinct[middle])])
    at = np.count_nonzero(counts[:middle] > 1)
    return middle, float(steps[max(at - 1, 0) : at + 1].min(initial=np.inf))


def cells_of(values: Floats, counts: Floats | None = None) -> Floats:
    """Return how far each value's cell reaches below and above it, with shape (2, rows).

    Cells meet halfway between tied values, so the logarithms of counts have them too. A value that
    only one row has is left as it is, and no cell reaches into a gap.
    """
    distinct, which = np.unique(values, return_inverse=True)
    sizes = np.bincount(which, counts)
    tied, cells = sizes > 1, np.zeros((2, len(distinct)))
    if np.count_nonzero(tied) > 1:
        steps, (_, usual) = np.diff(distinct[tied]), _middle_and_step(distinct[tied], sizes[tied])
        halves = np.pad(np.where(steps > WIDEST_STEP * usual, usual, steps) / 2, 1, mode="edge")
        cells[:, tied] = halves[:-1], halves[1:]
    return cells[:, which]


def even_places(values: Floats, order: Floats) -> Floats:
    """Return a place in (0, 1) for each row, even among equal values close in ``order``."""
    rows = np.lexsort((order, values))
    _, first, counts = np.unique(values[rows], return_index=True, return_counts=True)
    from_middle = np.arange(len(rows)) - np.repeat(first + (counts - 1) / 2, counts)
    places = np.empty(len(rows))
    places[rows] = (0.5 + from_middle * GOLDEN) % 1
    return places
