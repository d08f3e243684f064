"""The columns of a regression, made orthogonal once for the many weighted fits that follow."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, by_block
from bambi_pzy.core.linalg import gram, squared_norms, weighted_solve, whitening

FEWEST_TO_ABSORB = 12  # levels; fewer are quicker as ordinary columns
UNSEEN = 1e8  # the hat value of a row in a direction that has no data


class Regressors:
    """The span of a ``(columns, rows)`` matrix of any scale and rank.

    The 0/1 columns of its largest factor are absorbed, as in a within-groups regression, so a fit
    takes time linear in the levels. All results are those of the plain matrix.

    Attributes
    ----------
    white : ndarray of shape (any, rows)
        The other columns less their level means, made orthonormal.
    rank : int
    """

    def __init__(self, matrix: Floats) -> None:
        self._absorbed, self._codes = largest_factor(matrix)
        self._others = np.setdiff1d(np.arange(len(matrix)), self._absorbed)
        self._sizes = self._by_level(np.ones(matrix.shape[1]))
        within = matrix[self._others]
        self._means = self._by_level(within) / self._sizes
        if len(self._absorbed):
            before = squared_norms(within.T)
            within -= self._by_row(self._means)
            within[squared_norms(within.T) < 1e-20 * before] = 0  # all that is left is rounding
        self._basis, self._unseen = whitening(within)
        self.white = self._basis @ within
        self.rank = len(self.white) + len(self._absorbed)

    def step(self, curvature: Floats, pull: Floats) -> Floats:
        """Return the change in fitted values ``X (XᵀCX)⁻¹ Xᵀ pull``, with ``C`` the curvatures."""
        dense, levels = self._solve(curvature, self.white @ pull, self._by_level(pull))
        return dense @ self.white + self._by_row(levels) if len(levels) else dense @ self.white

    def solve(self, curvature: Floats, score: Floats) -> Floats:
        """Return the coefficients ``(XᵀCX)⁻¹ score``."""
        return self._unrotate(*self._solve(curvature, *self._rotate(score)))

    def project(self, values: Floats) -> Floats:
        """Return the least squares fit, which rids a sum of large steps of its rounding errors."""
        fitted = self.white @ values @ self.white
        if len(self._absorbed):
            fitted += self._by_row(self._by_level(values) / self._sizes)
        return fitted

    def coefficients(self, fitted: Floats) -> Floats:
        """Return the coefficients that give some fitted values."""
        return self._unrotate(self.white @ fitted, self._by_level(fitted) / self._sizes)

    def hat(self, matrix: Floats) -> Floats:
        """Return ``xᵀ (XᵀX)⁻¹ x`` for each row ``x`` of another ``(columns, rows)`` matrix."""
        return by_block(lambda rows: self._hat(matrix[:, rows]), matrix.shape[1], len(matrix))

    def _hat(self, matrix: Floats) -> Floats:
        levels = matrix[self._absorbed]
        within = matrix[self._others] - self._means @ levels
        seen = squared_norms(self._basis @ within) + (1 / self._sizes) @ levels**2
        return seen + UNSEEN * squared_norms(self._unseen @ within)

    def _solve(self, curvature: Floats, dense: Floats, levels: Floats) -> tuple[Floats, Floats]:
        """Solve the normal equations. The ridge keeps a direction with no weight from moving."""
        if not len(levels):
            return weighted_solve(self.white, curvature, dense), levels
        curvature = curvature + 1e-13 * curvature.mean() + 1e-300
        matrix = gram(self.white, curvature)
        diagonal, cross = self._by_level(curvature), self._by_level(self.white * curvature)
        schur = matrix - cross / diagonal @ cross.T
        solution = np.linalg.solve(schur, dense - cross @ (levels / diagonal))
        return solution, (levels - solution @ cross) / diagonal

    def _rotate(self, score: Floats) -> tuple[Floats, Floats]:
        levels = score[self._absorbed]
        return self._basis @ (score[self._others] - self._means @ levels), levels

    def _unrotate(self, dense: Floats, levels: Floats) -> Floats:
        result = np.empty(len(self._others) + len(self._absorbed))
        result[self._others] = others = dense @ self._basis
        result[self._absorbed] = levels - others @ self._means
        return result

    def _by_level(self, values: Floats) -> Floats:
        """Sum (..., rows) into (..., levels)."""
        count = len(self._absorbed)
        sums = np.zeros((*values.shape[:-1], count))
        for index in np.ndindex(values.shape[:-1]) if count else ():
            sums[index] = np.bincount(self._codes, values[index], count + 1)[:count]
        return sums

    def _by_row(self, effects: Floats) -> Floats:
        """Spread (..., levels) over (..., rows)."""
        return np.append(effects, np.zeros((*effects.shape[:-1], 1)), axis=-1)[..., self._codes]


def largest_factor(matrix: Floats) -> tuple[Integers, Integers]:
    """Return 0/1 columns that share no row, and each row's place among them, or their count."""
    ones: dict[int, Integers] = {}
    for j, column in enumerate(matrix if len(matrix) >= FEWEST_TO_ABSORB else ()):
        rows = (column != 0).nonzero()[0]
        if len(rows) and column[rows[0]] == 1 and (column[rows] == 1).all():
            ones[j] = rows
    chosen: list[int] = []
    codes = np.full(matrix.shape[1], -1)
    for j in sorted(ones, key=lambda j: len(ones[j])):
        if codes[ones[j]].max() < 0:
            codes[ones[j]] = len(chosen)
            chosen.append(j)
    if len(chosen) < FEWEST_TO_ABSORB:
        return np.zeros(0, dtype=np.intp), np.zeros_like(codes)
    return np.array(chosen), np.where(codes < 0, len(chosen), codes)
