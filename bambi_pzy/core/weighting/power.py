"""The power that makes a working likelihood's curvature match the variance of its score.

A posterior has variance ``1 / (η H)``, and its mean has ``V / H²``. They agree at ``η = H / V``.
Both are matrices, so each row counts by its hat value, as it does in the variance of a slope.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.noise import NOISES
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import weight_law
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.core.weighting.standardised import Standardised

LEAST_POWER = 0.1  # reached only if hardly a residual lies near the fit, as between two modes


class Powers(NamedTuple):
    """The power for each noise."""

    laplace: float
    normal: float


def find_powers(data: Standardised, weights: Weights, error: Floats, sample: Integers) -> Powers:
    """Estimate the powers from the ``sample`` of the pilot's errors, given in scales."""
    censoring = data.problem.censoring
    rows = sample if censoring is None else sample[censoring[sample] == 0]
    rows = rows[weights.weights[rows] > 0.01]  # the others add nothing, and may be very far out
    if len(rows) < data.problem.fewest_rows:
        return Powers(1.0, 1.0)
    w, error, matrix = weights.weights[rows], error[rows], data.design(rows)
    predictive, design = weights.predictive_weight[rows], Regressors(matrix)
    # A row with a large hat value has so small a residual that it says little about the noise.
    hat = np.minimum(design.hat(matrix), 1)
    say, n, p = hat * (1 - hat) + 1e-12, len(rows), design.rank

    # Laplace: η = 2 sigma f(0), with f the density at the median, by a kernel of width n^(-1/5).
    centred = error - np.quantile(error, 0.5, weights=w, method="inverted_cdf") / 2
    centred += np.quantile(-error, 0.5, weights=w, method="inverted_cdf") / 2
    sigma = w @ np.abs(centred) / np.sum(w / predictive)
    density = NOISES["laplace"].curvature(centred, n**-0.2)
    laplace = sigma * (say @ (w * density)) / (say @ w**2)

    # Normal: an M-estimate's efficiency, since the weights fall as the residuals grow.
    def fit(residual: Floats) -> Floats:
        return weight_law(residual, weights.residual_limit) ** 4

    def score(shift: float) -> Floats:
        return w**2 / fit(error) * fit(error + shift) * (error + shift)

    variance = w**2 @ error**2 / np.sum((w / predictive) ** 2)
    slope = score(0.5) - score(-0.5)
    normal = variance * (say @ slope) ** 2 / (say @ w**2) / (say @ score(0) ** 2 + 1e-300)

    # A fit of p coefficients uses up p of the residuals, and those tell nothing.
    return Powers(
        *np.clip((p + (n - p) * np.array([laplace, normal])) / n, LEAST_POWER, 1).tolist()
    )
