"""The 0/1 columns of large factors, held sparse so that a fit takes time linear in the levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from bambi_pzy.core.numerics.arrays import (
    Floats,
    Integers,
    Mask,
    Matrix,
    block_rows,
    blocks,
    dense,
    suits_sparse,
)
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.regression.conjugate_gradients import solve_normal_equations

FEWEST_TO_ABSORB = 12  # levels; fewer are quicker as ordinary columns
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
        # Smallest first finds a large factor anywhere. It mixes two of like size, so the first and
        # the last factor are tried too.
        given, sizes = np.arange(len(positions)), np.diff(ones.indptr)
        orders = sizes.argsort(kind="stable"), given, given[::-1].copy()
        factor = max((_disjoint(ones, order) for order in orders), key=len)
        crossed = np.setdiff1d(given, factor)
        if len(factor) < FEWEST_TO_ABSORB:
            return None
        is_sparse = suits_sparse(sizes[crossed] / matrix.shape[1])
        chosen = np.append(factor, crossed) if is_sparse else factor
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
        # Arbitrary coefficients come back from their fitted values only if the rank is full. One
        # probe would miss a dependence once in a few thousand tables.
        probes = np.random.default_rng(0).normal(size=(2, len(filled))) * filled
        weights, sums = np.ones(self.ones.shape[1]), probes @ self.ones @ self.by_row
        if np.allclose([self._solve(weights, own, filled) for own in sums], probes, 0, 1e-5):
            return filled
        return np.append(filled[: self.levels], self._elimination[1].diagonal() ** 2 > NEGLIGIBLE)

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
        if not self.are_crossed:
            return hat
        means, lower = self._elimination
        if len(hat) < len(lower) / 2:  # too few rows to repay an inverse
            within = dense(crossed - means.T @ factor)
            within = solve_triangular(lower, within, lower=True, check_finite=False)
            return hat + squared_norms(within)
        factor, crossed = sparse.csr_array(factor.T), sparse.csr_array(crossed.T)
        of_levels, of_crossed = self._inverse_root
        for rows in blocks(len(hat), block_rows(len(lower))):
            hat[rows] += squared_norms((crossed[rows] @ of_crossed - factor[rows] @ of_levels).T)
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
    def _elimination(self) -> tuple[sparse.csr_array, Floats]:
        """Return the crossed columns' means by level, and the Cholesky factor of what is left.

        This is the one step whose cost is cubic in the crossed columns.
        """
        factor, crossed = self.ones[: self.levels], self.ones[self.levels :]
        shared = factor @ crossed.T
        means = sparse.diags_array(1 / self.sizes[: self.levels]) @ shared
        schur = (crossed @ crossed.T - shared.T @ means).toarray(order="F")
        schur[np.diag_indices_from(schur)] += RIDGE * (1 + self.sizes[self.levels :] / 1000)
        return means, lapack.dpotrf(schur, lower=True, overwrite_a=True)[0]

    @cached_property
    def _inverse_root(self) -> tuple[Floats, Floats]:
        """Return that factor's inverse times each level's means, and the inverse itself."""
        means, lower = self._elimination
        root = lapack.dtrtri(lower, lower=True)[0].T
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


def _disjoint(ones: sparse.csr_array, order: Integers) -> Integers:
    """Return the columns, in order, that have rows and share none with an earlier one of these."""
    chosen, taken = (np.zeros(size, dtype=bool) for size in ones.shape)
    _choose_disjoint(ones.indptr, ones.indices, order, taken, chosen)
    return order[chosen[order]]


@kernel
def _choose_disjoint(
    starts: Integers, rows: Integers, order: Integers, taken: Mask, chosen: Mask
) -> None:
    for j in order:
        own = rows[starts[j] : starts[j + 1]]
        chosen[j] = len(own) > 0
        for i in own:
            chosen[j] &= not taken[i]
        for i in own:
            taken[i] |= chosen[j]
