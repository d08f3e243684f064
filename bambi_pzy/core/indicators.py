"""The 0/1 columns of large factors, held sparse so that a fit takes time linear in the levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bambi_pzy.core.arrays import Floats, Integers, Mask, Matrix, block_rows, blocks
from bambi_pzy.core.compilation import kernel
from bambi_pzy.core.conjugate_gradients import solve_normal_equations
from bambi_pzy.core.linalg import squared_norms

FEWEST_TO_ABSORB = 12  # levels; fewer are quicker as ordinary columns
FEWEST_CROSSED = 50  # likewise, since these need an iterative solver
# The ridge must outweigh rounding, which grows with a column's rows. It adds at most
# RIDGE · (columns + rows / 1000) to a squared pivot, and the data at least 1 / columns if anything.
RIDGE, NEGLIGIBLE = 1e-10, 1e-5


@dataclass(frozen=True)
class Indicators:
    """Some 0/1 columns of a matrix: a factor whose levels share no row, and any that cross it.

    Attributes
    ----------
    positions : ndarray of shape (columns,)
        In the matrix, with the factor's first.
    ones : sparse array of shape (columns, rows)
    levels : int
        How many of the columns are the factor's.
    """

    positions: Integers
    ones: sparse.csr_array
    levels: int

    @classmethod
    def of(cls, matrix: Matrix) -> Self | None:
        """Find those that are worth setting apart in a ``(columns, rows)`` matrix, if any."""
        if matrix.shape[0] < FEWEST_TO_ABSORB:
            return None
        positions, ones = _zero_one_columns(matrix)
        if len(positions) < FEWEST_TO_ABSORB:
            return None
        sizes, disjoint = np.diff(ones.indptr), np.zeros(len(positions), dtype=bool)
        order, taken = sizes.argsort(kind="stable"), np.zeros(matrix.shape[1], dtype=bool)
        _choose_disjoint(ones.indptr, ones.indices, order, taken, disjoint)
        factor, crossed = order[disjoint[order]], np.flatnonzero(~disjoint)
        if len(factor) < FEWEST_TO_ABSORB:
            return None
        chosen = np.append(factor, crossed) if len(crossed) >= FEWEST_CROSSED else factor
        return cls(positions[chosen], ones[chosen], len(factor))

    @property
    def are_crossed(self) -> bool:
        """Whether there are columns besides the factor's."""
        return self.levels < len(self.positions)

    @cached_property
    def codes(self) -> Integers:
        """Each row's level of the factor, or the number of levels if it has none."""
        codes, factor = np.full(self.ones.shape[1], self.levels), self.ones[: self.levels].tocoo()
        codes[factor.col] = factor.row
        return codes

    @cached_property
    def by_row(self) -> sparse.csr_array:
        """The columns as ``(rows, columns)``."""
        return self.ones.T.tocsr()

    @cached_property
    def crossed(self) -> sparse.csr_array:
        """Those of them that are not the factor's."""
        return self.by_row[:, self.levels :]

    @cached_property
    def sizes(self) -> Floats:
        """The number of ones in each column."""
        return np.diff(self.ones.indptr).astype(float)

    @cached_property
    def independent(self) -> Mask:
        """Which columns lie outside the span of those before them."""
        filled = self.sizes > 0
        if not self.are_crossed:
            return filled
        # Arbitrary coefficients come back from their fitted values only if the rank is full.
        probe, weights = np.cos(np.arange(len(filled))) * filled, np.ones(self.ones.shape[1])
        sums = self.ones @ (self.by_row @ probe)
        if np.abs(self._solve(weights, sums, filled) - probe).max() < 1e-3:
            return filled
        return np.append(filled[: self.levels], self._inverse_root[1].diagonal() ** -2 > NEGLIGIBLE)

    def fit(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Return the least squares coefficients of the rows' values."""
        weights = np.ones(len(values)) if weights is None else weights
        if not self.are_crossed:
            return self.ones @ (weights * values) / (self.ones @ weights + 1e-300)
        coefficients = np.zeros(len(self.positions))
        for _ in range(2):  # the second pass removes the solver's error
            sums = self.ones @ (weights * (values - self.by_row @ coefficients))
            coefficients += self._solve(weights, sums, self.independent)
        return coefficients

    def sweep(self, columns: Floats, weights: Floats | None = None) -> Floats:
        """Take their fits out of ``(columns, rows)``, in place. Return the coefficients."""
        coefficients = np.zeros((len(columns), len(self.positions)))
        for column, own in zip(columns, coefficients, strict=True):
            own[:] = self.fit(column, weights)
            column -= self.by_row @ own
        return coefficients

    def hat(self, columns: Matrix) -> Floats:
        """Return ``zᵀ (ZᵀZ)⁻¹ z`` for other ``(columns, rows)``. It is huge where no data lie."""
        factor, crossed = columns[: self.levels], columns[self.levels :]
        hat = (1 / self.sizes[: self.levels]) @ factor**2
        if self.are_crossed:
            means, root = self._inverse_root
            factor, crossed = sparse.csr_array(factor.T), sparse.csr_array(crossed.T)
            for rows in blocks(len(hat), block_rows(len(root))):
                hat[rows] += squared_norms((crossed[rows] @ root - factor[rows] @ means).T)
        return hat

    def undetermined(self) -> Mask:
        """Flag the columns that are empty, or that depend on others of these."""
        if self.independent.all():
            return ~self.independent
        return self.hat(sparse.eye_array(len(self.positions), format="csr")) > 1 / NEGLIGIBLE

    def _solve(self, weights: Floats, sums: Floats, independent: Mask) -> Floats:
        own = independent[self.levels :]
        return solve_normal_equations(self.codes, self.crossed, weights, sums, own)

    @cached_property
    def _inverse_root(self) -> tuple[Floats, Floats]:
        """Return ``M R`` and ``R``, at a cost that is cubic in the crossed columns.

        ``M`` holds their means by level. ``R`` is upper triangular, and ``R Rᵀ`` is the inverse of
        their Gram matrix once those means are taken out.
        """
        factor, crossed = self.ones[: self.levels], self.ones[self.levels :]
        shared = factor @ crossed.T
        means = sparse.diags_array(1 / self.sizes[: self.levels]) @ shared
        schur = (crossed @ crossed.T - shared.T @ means).toarray(order="F")
        schur[np.diag_indices_from(schur)] += RIDGE * (1 + self.sizes[self.levels :] / 1000)
        lower, _ = lapack.dpotrf(schur, lower=True, overwrite_a=True)
        root = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
        return means @ root, root


def _zero_one_columns(matrix: Matrix) -> tuple[Integers, sparse.csr_array]:
    """Return the positions of the columns that hold only 0 and 1, and those columns."""
    if sparse.issparse(matrix):
        columns = sparse.csr_array(matrix)
        positions = np.flatnonzero((columns * columns != columns).sum(axis=1) == 0)
        return positions, columns[positions]
    ones = {}
    for j, column in enumerate(matrix):
        rows = (column != 0).nonzero()[0]
        if not len(rows) or (column[rows[0]] == 1 and (column[rows] == 1).all()):
            ones[j] = rows
    starts = np.cumsum([0, *map(len, ones.values())])
    parts = np.ones(starts[-1]), np.concatenate([starts[:0], *ones.values()]), starts
    return np.array([*ones], np.intp), sparse.csr_array(parts, (len(ones), matrix.shape[1]))


@kernel
def _choose_disjoint(
    starts: Integers, rows: Integers, order: Integers, taken: Mask, chosen: Mask
) -> None:
    """Choose in turn each column that has rows, none of which an earlier choice has taken."""
    for j in order:
        own = rows[starts[j] : starts[j + 1]]
        chosen[j] = len(own) > 0
        for i in own:
            chosen[j] &= not taken[i]
        for i in own:
            taken[i] |= chosen[j]
