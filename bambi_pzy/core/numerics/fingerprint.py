"""A small digest of a table, by which its rows are recognised in any order and after rounding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks
from bambi_pzy.core.numerics.linalg import squared_norms

TOLERANCE = 1e-6  # of a column's spread: far above rounding, and far below any effect on a fit
ROWS_FOR_UNITS = 128  # only the order of magnitude of a column's spread matters
MOST_SWAPPED = 2000  # rounding swaps few rows, and pairing more than this would take seconds

type Variables = Mapping[str, Floats]  # each of shape (columns, rows), and finite


@dataclass(frozen=True)
class Fingerprint:
    """Two fixed projections of each standardised row. Columns go in the order of their names.

    Attributes
    ----------
    centre, spread : ndarray of shape (columns,)
        The units of the projections. Another table is measured in the same, so any will do.
    squares : ndarray of shape (columns,)
        Each standardised column's sum of squares, which says where two tables differ.
    keys : ndarray of shape (2, rows)
    """

    centre: Floats
    spread: Floats
    squares: Floats
    keys: Floats

    @classmethod
    def of(cls, variables: Variables, like: Self | None = None) -> Self:
        """Take the fingerprint of a table, in its own units or in those of another."""
        parts = [variables[name] for name in sorted(variables)]
        centre, spread = _units(parts) if like is None else (like.centre, like.spread)
        angles = 1.0 + np.arange(len(centre))  # whole radians, whose cosines have no simple ratio
        directions = np.array([np.cos(angles), np.sin(angles)])
        squares, keys = np.zeros(len(centre)), np.empty((2, parts[0].shape[1]))
        for rows in blocks(keys.shape[1]):
            block = np.concatenate([part[:, rows] for part in parts], dtype=float)
            block -= centre[:, None]
            block /= spread[:, None]
            squares += squared_norms(block.T)
            keys[:, rows] = directions @ block
        return cls(centre, spread, squares, keys)

    def equals(self, other: Self) -> bool:
        """Say whether two fingerprints are the same to the last bit."""
        return all(map(np.array_equal, vars(self).values(), vars(other).values(), strict=True))

    def find(self, variables: Variables) -> Integers | None:
        """Return where each row of a table lies in this one, or None if they hold other rows."""
        keys = self.of(variables, like=self).keys
        if keys.shape != self.keys.shape:
            return None
        rounding = 8 * np.spacing(np.abs(self.centre)) @ (1 / self.spread)
        allowed = rounding + TOLERANCE * (1 + np.abs(keys).max(axis=0))

        def unmatched(order: Integers) -> Integers:
            return np.flatnonzero(np.abs(self.keys[:, order] - keys).max(axis=0) > allowed)

        order = np.empty(keys.shape[1], dtype=np.intp)
        order[np.argsort(keys[0], kind="stable")] = np.argsort(self.keys[0], kind="stable")
        # Rounding can swap rows that nearly tie on the first key. The second tells them apart.
        if 0 < len(swapped := unmatched(order)) <= MOST_SWAPPED:
            distances = cdist(keys[:, swapped].T, self.keys[:, order[swapped]].T, "chebyshev")
            order[swapped] = order[swapped][linear_sum_assignment(distances)[1]]
        return None if len(unmatched(order)) else order

    def changed(self, variables: Variables) -> list[str]:
        """Name the variables whose values, in whatever order, are not those of this table."""
        names = np.repeat(sorted(variables), [len(variables[name]) for name in sorted(variables)])
        same = np.isclose(self.of(variables, like=self).squares, self.squares, TOLERANCE, 0)
        return [name for name in variables if name in names[~same]]


def _units(parts: list[Floats]) -> tuple[Floats, Floats]:
    """Return each column's median, and the median distance of its other values from that."""
    step = max(parts[0].shape[1] // ROWS_FOR_UNITS, 1)
    sample = np.sort(np.concatenate([part[:, ::step] for part in parts], dtype=float))
    centre, n = sample[:, sample.shape[1] // 2].copy(), sample.shape[1]
    distances = np.sort(np.abs(sample - centre[:, None]))
    middle = n - 1 - np.count_nonzero(distances, axis=1) // 2
    spread = distances[np.arange(len(centre)), middle]
    if not spread.all():  # a rare value that the sample missed, or a constant
        ranges = np.concatenate([part.max(axis=1) * 1.0 - part.min(axis=1) for part in parts])
        spread = np.where(spread > 0, spread, np.where(ranges > 0, ranges, 1))
    return centre, spread
