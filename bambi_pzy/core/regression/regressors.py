"""The columns of a regression, made orthogonal once for the many weighted fits that follow."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Mask, Matrix, by_block, dense
from bambi_pzy.core.numerics.linalg import gram, squared_norms, whitening
from bambi_pzy.core.regression.conjugate_gradients import solve_normal_equations
from bambi_pzy.core.regression.indicators import Indicators

UNSEEN = 1e8  # the hat value of a row in a direction that has no data
WIDE = 24  # columns, from which BLAS multiplies them faster than our kernel


class Regressors:
    """The span of a ``(columns, rows)`` matrix of any scale and rank.

    The 0/1 columns of large factors are absorbed, as in a within-groups regression. All results are
    those of the plain matrix.

    Attributes
    ----------
    white : ndarray of shape (any, rows)
        The other columns less their fit on those, made orthonormal.
    """

    def __init__(self, matrix: Matrix) -> None:
        self._levels = levels = Indicators.of(matrix)
        self._absorbed = levels.positions if levels else np.zeros(0, np.intp)
        self._others = np.setdiff1d(np.arange(matrix.shape[0]), self._absorbed)
        within = dense(matrix[self._others])
        self._means = np.zeros((len(within), 0))
        if levels:
            before = squared_norms(within.T)
            self._means = levels.sweep(within)
            within[squared_norms(within.T) < 1e-20 * before] = 0  # all that is left is rounding
        self._basis, self._unseen = whitening(within)
        self.white = self._basis @ within

    @cached_property
    def rank(self) -> int:
        """The dimension of the span."""
        return len(self.white) + (int(self._levels.independent.sum()) if self._levels else 0)

    def step(self, curvature: Floats, pull: Floats) -> Floats:
        """Return the change in fitted values ``X (XᵀCX)⁻¹ Xᵀ pull``, with ``C`` the curvatures."""
        levels = self._levels
        slopes, effects = self._solve(
            curvature, self.white @ pull, levels.ones @ pull if levels else pull[:0]
        )
        return slopes @ self.white + levels.by_row @ effects if levels else slopes @ self.white

    def solve(self, curvature: Floats, score: Floats) -> Floats:
        """Return the coefficients ``(XᵀCX)⁻¹ score``."""
        return self._unrotate(*self._solve(curvature, *self._rotate(score)))

    def project(self, values: Floats) -> Floats:
        """Return the least squares fit, which rids a sum of large steps of its rounding errors."""
        fitted = self.white @ values @ self.white
        if self._levels:
            fitted += self._levels.by_row @ self._levels.fit(values)
        return fitted

    def coefficients(self, fitted: Floats) -> Floats:
        """Return the coefficients that give some fitted values."""
        effects = self._levels.fit(fitted) if self._levels else fitted[:0]
        return self._unrotate(self.white @ fitted, effects)

    def fitted_exactly(self) -> Mask:
        """Flag the rows with a hat value of 1: no response leaves them a residual."""
        # Two arbitrary responses are far quicker than the hat values of crossed factors.
        probes = np.random.default_rng(0).normal(size=(2, self.white.shape[1]))
        return np.hypot(*(probe - self.project(probe) for probe in probes)) < 1e-7

    def hat(self, matrix: Matrix) -> Floats:
        """Return ``xᵀ (XᵀX)⁻¹ x`` for each row ``x`` of another ``(columns, rows)`` matrix."""
        width = len(self._others) if sparse.issparse(matrix) else len(matrix)
        return by_block(lambda rows: self._hat(matrix[:, rows]), matrix.shape[1], width)

    def _hat(self, matrix: Matrix) -> Floats:
        levels = matrix[self._absorbed]
        within = dense(matrix[self._others]) - self._means @ levels
        hat = squared_norms(self._basis @ within) + UNSEEN * squared_norms(self._unseen @ within)
        return hat + self._levels.hat(levels) if self._levels else hat

    def _solve(self, curvature: Floats, slopes: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Solve the normal equations. The ridge keeps a direction with no weight from moving."""
        curvature = curvature + (1e-13 * curvature.sum() / len(curvature) + 1e-300)
        if not (levels := self._levels):
            return np.linalg.solve(self._gram(curvature), slopes), effects
        if levels.are_crossed:
            free = np.append(levels.independent[levels.levels :], np.ones(len(slopes), dtype=bool))
            right = np.append(effects, slopes)
            both = solve_normal_equations(levels.codes, self._beside, curvature, right, free)
            return both[len(effects) :], both[: len(effects)]
        diagonal, cross = levels.ones @ curvature, (levels.ones @ (self.white * curvature).T).T
        schur = self._gram(curvature) - cross / diagonal @ cross.T
        solution = np.linalg.solve(schur, slopes - cross @ (effects / diagonal))
        return solution, (effects - solution @ cross) / diagonal

    def _gram(self, curvature: Floats) -> Floats:
        if len(self.white) < WIDE:
            return gram(self.white, curvature)
        scaled = self.white * np.sqrt(curvature)
        return scaled @ scaled.T

    @cached_property
    def _beside(self) -> sparse.csr_array:
        """The crossed and the white columns, as one sparse ``(rows, columns)``."""
        assert self._levels
        return sparse.hstack([self._levels.crossed, sparse.csr_array(self.white.T)], format="csr")

    def _rotate(self, score: Floats) -> tuple[Floats, Floats]:
        effects = score[self._absorbed]
        return self._basis @ (score[self._others] - self._means @ effects), effects

    def _unrotate(self, slopes: Floats, effects: Floats) -> Floats:
        result = np.empty(len(self._others) + len(self._absorbed))
        result[self._others] = others = slopes @ self._basis
        result[self._absorbed] = effects - others @ self._means
        return result
