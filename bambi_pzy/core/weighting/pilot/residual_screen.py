"""The second screen: rows far from a high-breakdown fit.

It keeps wild responses out of the geometry and the pilot. It does not judge them, since an
S-estimate can follow a tight cluster of leverage points.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Integers, Mask
from bambi_pzy.core.numerics.robust import FITS, median
from bambi_pzy.core.regression.estimators import (
    EXACT,
    bisquare_loss,
    median_regression,
    mm_estimate,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised


def screen_residuals(data: Standardised, near: Mask, sample: Integers) -> tuple[Mask, bool]:
    """Make an MM-estimate on the ``near`` rows of the ``sample``, and hold every row to it.

    Returns
    -------
    fits : ndarray of shape (rows,)
    has_broken_down : bool
        Whether the fit is far worse than none. A tight cluster of wild responses has then passed
        for the main body of the predictors, or is most of it.
    """
    problem, side = data.problem, data.problem.sides
    rows = sample[near[sample] & (side[sample] == 0)]
    if len(rows) < problem.fewest_rows:
        rows = np.flatnonzero(side == 0)
    matrix, y = data.design(rows), data.y[rows]
    design = Regressors(matrix)
    fitted, scale = mm_estimate(design, y)
    limit = FITS * scale * (1 + design.rank / len(rows)) + EXACT

    # An S-estimate can give up a small level. Its median recovers it (Maronna and Yohai, 2000).
    if (indicator := data.columns.indicator[: problem.common]).any():
        levels = Regressors(matrix[np.append(np.ones(int(problem.intercept), bool), indicator)])
        both = fitted, fitted + median_regression(levels, y - fitted)
        fitted = min(both, key=lambda fit: bisquare_loss(y - fit, limit))

    residual = data.residuals(design.coefficients(fitted), data.y)
    sizes = np.abs(residual) * (side * residual >= 0)  # a censored row may lie beyond its bound
    return sizes <= limit, median(sizes[sample]) > FITS
