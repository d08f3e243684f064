"""The second screen: rows far from a high-breakdown fit.

It keeps wild responses out of the geometry and the pilot. It does not judge them, since an
S-estimate can follow a tight cluster of leverage points.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Integers, Mask
from bambi_pzy.core.numerics.robust import REACH, median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.high_breakdown import high_breakdown_fit


class ResidualScreen(NamedTuple):
    """Which rows are within the fit's margin, and the median size of a residual in the sample."""

    fits: Mask
    typical_residual: float


def screen_residuals(data: Standardised, near: Mask, sample: Integers) -> ResidualScreen:
    """Make an MM-estimate on the ``near`` rows of the ``sample``, and hold every row to it."""
    problem, side = data.problem, data.problem.sides
    rows = sample[near[sample] & (side[sample] == 0)]
    if len(rows) < problem.fewest_rows:
        rows = np.flatnonzero(side == 0)
    matrix, y = data.design(rows), data.y[rows]
    fit = high_breakdown_fit(matrix, y, data.columns, intercept=problem.intercept)

    residual, limit = data.residuals(fit.coefficients), fit.limit
    if problem.censoring is not None:
        residual[side * residual < 0] = 0
    typical = median(np.abs(residual[sample]))
    beyond = np.flatnonzero(~near & (np.abs(residual) > limit))
    residual[beyond] /= np.sqrt(1 + data.hat(fit.design, beyond))
    return ResidualScreen(np.abs(residual) <= limit, typical)


def tame_rows(data: Standardised, screen: ResidualScreen, sample: Integers) -> Integers:
    """Return the ``sample``, less its wild responses if they have captured the fit.

    A tight cluster of them can pass for the main body of the predictors, or be most of it. The
    fit is then far worse than none.
    """
    return sample if screen.typical_residual <= REACH else sample[data.tame[sample]]
