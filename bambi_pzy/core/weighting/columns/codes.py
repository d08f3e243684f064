"""The main body of a variable, the values beyond a gap, and those among them that are codes."""

from typing import NamedTuple, Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.robust import last_before_gap, reach
from bambi_pzy.core.weighting.constants import FEWEST_TIED, MOST_STEPS, SPIKE


class MainBody(NamedTuple):
    """The bounds within which a value fits, and the sorted values that it was learnt from."""

    low: float
    high: float
    ordered: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Find it for values that have median 0 and spread 1.

        This is a forward search (Billor, Hadi and Velleman, 2000): from the middle values outwards,
        it takes in all that a normal distribution fitted to those so far could have given. So it
        follows a skewed tail or a second mode, and stops where the values thin out.
        """
        ordered, count = np.sort(values), 0
        mean, width = 0.0, 1.5  # narrow enough to leave out 45% of rows at 8 sd
        for _ in range(MOST_STEPS):
            inside = ordered[
                slice(*ordered.searchsorted([mean - width - 1e-9, mean + width + 1e-9]))
            ]
            if len(inside) in (0, count):
                break
            count, mean = len(inside), inside.sum() / len(inside)
            inside = inside - mean
            # Ties must not shrink it to nothing.
            width = max(reach(count - 1) * float(inside @ inside / count) ** 0.5, 2)
        return cls(mean - width - 1e-9, mean + width + 1e-9, ordered)

    def holds(self, values: Floats) -> Mask:
        """Flag the values that lie within it."""
        return (values >= self.low) & (values <= self.high)

    def beyond_gap(self, outside: Floats, rows: int) -> Mask:
        """Flag those of the values ``outside`` it that a gap sets apart, in a table of ``rows``."""
        inside = self.ordered[self.holds(self.ordered)]
        step = np.diff(inside).max(initial=0)
        below = last_before_gap(-outside, -inside.min(initial=-1), rows, step)
        above = last_before_gap(outside, inside.max(initial=1), rows, step)
        return (outside < -below) | (outside > above)


def remote_and_coded(
    body: MainBody, deviations: Floats, values: Floats, counts: Floats, total: float
) -> tuple[Mask, Mask]:
    """Flag the remote ones among the values outside a main body, and the codes among those.

    A value is remote if it lies beyond a gap, or is a spike. It is a code if it is also repeated.

    Parameters
    ----------
    body : MainBody
    deviations, values : ndarray of shape (rows outside,)
        In the units of the body, and as they were given.
    counts : ndarray of shape (rows outside,)
        How many observations each stands for.
    total : float
        The observations in the table. It is infinite if no value is to pass for a spike.
    """
    _, which = np.unique(values, return_inverse=True)
    ties, distinct = (
        np.bincount(which, counts)[which],
        1 + np.count_nonzero(np.diff(body.ordered) > 1e-9),
    )
    # A spike also has twice the rows that an even design would give it.
    is_spike = ties >= max(total * max(SPIKE, 2 / distinct), FEWEST_TIED)
    remote = body.beyond_gap(deviations, len(body.ordered)) | is_spike
    return remote, remote & (ties >= FEWEST_TIED)


def before_gap(others: Floats) -> Mask:
    """Flag the values off a commonest value of 0 that come before any gap in their sizes.

    In a rare 0/1 column, codes such as 9 or 99 can outnumber the ones. A quarter of the values,
    and at least five, come first: among fewer, a gap can arise by chance.
    """
    sizes = np.abs(others)
    first = min(max(len(sizes) // 4, 4), len(sizes) - 1)
    start = np.partition(sizes, first)[first]
    return sizes <= last_before_gap(sizes, start, len(sizes), step=start)
