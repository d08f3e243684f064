"""A problem's common part in robust units, and the residuals of fits to some of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, Matrix, by_block, take_rows
from bambi_pzy.core.numerics.robust import at_most
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.summary import Columns, sparse_standardised
from bambi_pzy.core.weighting.problem import Problem

CREDIBLE = 6  # spreads from the centre; 95% of log-normal values lie within


@dataclass(frozen=True)
class Standardised:
    """The response and the common columns, each divided by its spread.

    They are centred too if there is an intercept, which then comes first among the columns. A large
    table's design is made a block at a time, and held whole only if it is sparse.

    ``on_scale`` flags the responses that lie within a short scale, if they have one.
    """

    problem: Problem
    columns: Columns
    response: Columns
    y: Floats
    on_scale: Mask | np.bool_ = np.False_

    @classmethod
    def of(cls, problem: Problem, columns: Columns, response: Columns) -> Self:
        """Standardise by the summaries of the predictors and of the response."""
        y = (problem.y - response.centre[0] * problem.intercept) / abs(response.spread[0])
        return cls(problem, columns, response, y)

    @property
    def unit(self) -> float:
        """The response's spread, in its own units."""
        return abs(self.response.spread[0])

    @property
    def is_short(self) -> bool:
        """Whether the response has a short scale, as ratings and small counts do."""
        return bool(self.on_scale.any())

    @property
    def credible(self) -> Mask:
        """Which responses are of a size that the others make credible, whatever the predictors."""
        return at_most(np.abs(self.problem.y - self.response.centre[0]) / self.unit, CREDIBLE)

    @cached_property
    def _sparse(self) -> sparse.csc_array:
        common, intercept = slice(self.problem.common), self.problem.intercept
        values, centre = self.problem.predictors[common], self.columns.centre[common] * intercept
        spread = self.columns.spread[common]
        return sparse_standardised(values, centre, spread, constant=intercept).tocsc()

    def design(self, rows: slice | Integers) -> Matrix:
        """Return some rows of the design, as ``(coefficients, rows)``."""
        if self.columns.are_sparse:
            return self._sparse[:, rows]
        intercept, common = int(self.problem.intercept), slice(self.problem.common)
        values = take_rows(self.problem.predictors[common], rows)
        result = np.empty((intercept + len(values), values.shape[1]))
        result[:intercept] = 1
        np.subtract(values, self.columns.centre[common, None] * intercept, out=result[intercept:])
        result[intercept:] /= self.columns.spread[common, None]
        return result

    def slopes(self, coefficients: Floats) -> Floats:
        """Return the slopes among some coefficients, in the data's units."""
        spread = self.columns.spread[: self.problem.common]
        return coefficients[int(self.problem.intercept) :] * self.unit / spread

    def residuals(self, coefficients: Floats, y: Floats) -> Floats:
        """Return every row's residual, for the standardised responses ``y``."""
        intercept = int(self.problem.intercept)
        if self.columns.are_sparse:
            return y - coefficients @ self._sparse
        predictors = self.problem.predictors[: self.problem.common]
        centre = self.columns.centre[: len(predictors), None] * intercept
        level, slopes = coefficients[:intercept].sum(), self.slopes(coefficients) / self.unit

        def of_block(rows: slice) -> Floats:
            return y[rows] - level - slopes @ (predictors[:, rows] - centre)

        return by_block(of_block, len(y), len(coefficients))

    def hat(self, fitted_to: Regressors, rows: Integers) -> Floats:
        """Return the hat values of some rows against those that a fit was made to."""
        return by_block(lambda block: fitted_to.hat(self.design(rows[block])), len(rows))
