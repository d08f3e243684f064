"""The power that makes a working likelihood's curvature match the variance of its estimate.

With curvature ``H``, a posterior has covariance ``(η H)⁻¹``. Its mean has ``A⁻¹ V A⁻¹``, where
``V`` is the score's variance, and ``A`` is ``H`` less what is lost as weights fall where residuals
grow. The power ``η`` gives the two the same trace, on columns that are orthonormal.
"""

import numpy as np

from bambi_pzy.core.likelihood.noise import Noise
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.linalg import gram, matrix_power
from bambi_pzy.core.numerics.robust import weight_law
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.jitter import Jitter
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.stages import Stages

CELL_PIECES = 8  # enough to average a score over the cell of a rounded response
LEAST_POWER = 0.1  # reached only if hardly a residual lies near the fit, as between two modes
# In a small table a Laplace posterior's heavy tails widen it. So this many rows, and one for
# each coefficient, have a power of 1. It brings coverage at 30 rows from 99% to 96%. But they are
# never over half of the rows, or a table of 12 would cover 90%.
SPARED_ROWS = 10
MOST_SAY = 5  # times the mean hat value, so that two rows in a rare level do not set the power
ROWS_FOR_A_MATRIX = 100  # to a coefficient; with fewer, a matrix says less than its mean diagonal


def find_power(
    stages: Stages, weights: Weights, sample: Integers, jitter: Jitter | None, noise: Noise
) -> float:
    """Return the power for a noise."""
    data, pilot = stages.data, stages.pilot
    # Rows of less weight add nothing, and may be very far out.
    rows = sample[(weights.weights[sample] > 0.01) & (data.problem.sides[sample] == 0)]
    if len(rows) < data.problem.fewest_rows or (data.problem.sides.any() and noise.degree == 2):
        return 1.0
    errors = pilot.error[None, rows]
    if jitter and noise.degree == 1:
        # The first piece has the row's own jitter, and the others cover its cell.
        own, sds = jitter.take(rows), pilot.scale * pilot.scales[rows]
        errors = errors + np.vstack([own.shifts(), own.shifts(CELL_PIECES)]) / sds
    errors = errors.clip(-1e3, 1e3)
    matrix = data.design(rows)
    design, n = Regressors(matrix), len(rows)
    # A row with a hat value near 1 has so small a residual that it says little about the noise.
    hat = np.minimum(design.hat(matrix), 1)
    say = np.minimum(hat * (1 - hat), MOST_SAY * design.rank / n) + 1e-12
    # The effective number of rows is small if a few hold a direction alone, as in a rare level.
    detail = 1 / (1 + ROWS_FOR_A_MATRIX * (hat @ hat) / max(design.rank, 1))
    axes = design.white if len(design.white) else np.full((1, n), n**-0.5)

    def over_rows(values: Floats) -> Floats:
        """Return ``Xᵀ diag(values) X``, shrunk towards a multiple of the identity."""
        mean = max(say @ values / say.sum(), 1e-12)
        return detail * gram(axes, values) + (1 - detail) * mean * np.eye(len(axes))

    trimmed = weights.method == "mm" and data.on_scale is None
    curvature, lost, variance = map(over_rows, _row_terms(noise, weights, rows, errors, trimmed))
    bread = matrix_power(curvature - lost, -1, 1e-9)
    power = matrix_power(curvature, -1, 1e-9).trace() / (bread @ variance @ bread).trace()
    spared = min((design.rank + SPARED_ROWS) / n, 0.5) if noise.degree == 1 else 0
    return float(np.clip(spared + (1 - spared) * power, LEAST_POWER, 1))


def _row_terms(
    noise: Noise, weights: Weights, rows: Integers, errors: Floats, trimmed: bool
) -> list[Floats]:
    """Return each row's curvature, lost curvature and score variance, where sigma is 1."""
    w, predictive = weights.weights[rows] ** noise.degree, weights.predictive_weight[rows]
    errors = errors - noise.centre(errors[0], w)
    moment = w @ (errors[0] * noise.score(errors[0])) / np.sum(w / predictive**noise.degree)
    sigma = max(moment, 1e-12) ** (1 / noise.degree)
    scores = noise.score(errors / sigma)
    decay = trimmed * weight_decay(w, weights.residual[rows], Settings(weights.k), noise)
    return [
        # The kernel's width is n^(-1/5) scales, as in Silverman's rule.
        w * noise.curvature(errors[0] / sigma, len(rows) ** -0.2 / sigma),
        sigma * decay * np.abs(scores[0]),
        # Even jitter cancels within a level, and acts like noise along a continuous predictor.
        w**2 * (scores[0] ** 2 + scores.mean(axis=0) ** 2) / 2,
    ]


def weight_decay(raised: Floats, residual: Floats, rule: Settings, noise: Noise) -> Floats:
    """Return how much of ``raised = weight ** degree`` is lost over one scale around a residual."""
    size = np.minimum(np.abs(residual), 1e6)
    if rule.method != "mm":  # the other method's weights do not follow the fit
        return np.zeros_like(size)
    at, before, after = (
        weight_law(np.abs(size + step), 1 + rule.k) ** (2 * noise.degree) for step in (0, -0.5, 0.5)
    )
    return np.minimum(raised / at, 1) * (before - after)
