"""Rounded responses, and spreading tied rows over their cells.

A median of whole numbers sticks at a whole number, with an interval of almost no width. Jittering
mends that (Machado and Santos Silva, 2005). Here the jitter is an even, repeatable sequence.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.robust import median

GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples fill the unit interval evenly, however many are taken


def is_rounded(values: Floats) -> bool:
    """Say whether values are tied as rounding ties them.

    The commonest value does not count, since a spike at zero is no grid. The others must average
    three rows to a value, which resampled rows do not reach, or be evenly spaced with some ties.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return False
    repeats, gaps = (len(values) - counts.max()) / (len(distinct) - 1), np.diff(distinct)
    if repeats < 1.3 or repeats >= 3:
        return bool(repeats >= 3)
    return bool(np.mean(np.abs(gaps / median(gaps) - 1) < 1e-3) > 0.5)


def cells_of(values: Floats) -> Floats:
    """Return how far each value's cell reaches below and above it, with shape (2, rows).

    Cells meet halfway between tied values, so the logarithms of counts have them too. A value that
    only one row has is left as it is.
    """
    _, which, counts = unique = np.unique(values, return_inverse=True, return_counts=True)
    tied, cells = counts > 1, np.zeros((2, len(counts)))
    if np.count_nonzero(tied) > 1:
        gaps = np.diff(unique[0][tied])
        rows = np.minimum(counts[tied][1:], counts[tied][:-1])
        # Logarithms make one gap up to twice the next. A wider one lies before outliers.
        typical = np.quantile(gaps, 0.5, weights=rows, method="inverted_cdf")
        halves = np.pad(np.minimum(gaps, 2 * typical) / 2, 1, mode="edge")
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
