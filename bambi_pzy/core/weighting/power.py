"""The power that makes a working likelihood's curvature match the variance of its estimate.

With curvature ``H``, a posterior has covariance ``(η H)⁻¹``. Its mean has ``A⁻¹ V A⁻¹``, where
``V`` is the score's variance, and ``A`` is ``H`` less what is lost as weights fall where residuals
grow. The power ``η`` makes the two equal, with each term averaged over the rows.
"""

import numpy as np

from bambi_pzy.core.likelihood.noise import Noise
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.robust import weight_law
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.jitter import Jitter
from bambi_pzy.core.weighting.pilot.rounds import Pilot
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.core.weighting.rule import RowMeasures
from bambi_pzy.core.weighting.settings import Settings

CELL_PIECES = 8  # enough to average a score over the cell of a rounded response
LEAST_WEIGHT = 0.01  # rows with less add nothing, and may be very far out
LEAST_POWER = 0.1  # reached only if hardly a residual lies near the fit, as between two modes
# In a small table a Laplace posterior's heavy tails widen it. So this many rows, and one for
# each coefficient, have a power of 1. It brings coverage at 30 rows from 99% to 96%. But they are
# never over half of the rows, or a table of 12 would cover 90%.
UNTEMPERED_ROWS = 10
MOST_HAT = 5  # times the mean hat value, so that two rows in a rare level do not set the power


def find_power(
    measures: RowMeasures, weights: Weights, sample: Integers, jitter: Jitter | None, noise: Noise
) -> float:
    """Return the power.

    Parameters
    ----------
    measures : RowMeasures
    weights : Weights
    sample : ndarray
        The positions of the rows to learn from.
    jitter : Jitter or None
    noise : Noise
        The one that is to be fitted.
    """
    data, pilot = measures.data, measures.pilot
    rows = sample[(weights.weights[sample] > LEAST_WEIGHT) & (data.problem.sides[sample] == 0)]
    is_tobit = data.problem.sides.any() and not noise.has_kink
    # A power below 1 would shrink the variances of group effects.
    if data.problem.groups or is_tobit or len(rows) < data.problem.fewest_rows:
        return 1.0
    errors = cell_errors(pilot, rows, jitter if noise.has_kink else None).clip(-1e3, 1e3)

    # Each row's terms, where sigma is 1. On a short scale no weight follows the fit.
    w, predictive = weights.weights[rows] ** noise.degree, weights.predictive_weight[rows]
    errors = errors - noise.centre(errors[0], w)
    moment = w @ (errors[0] * noise.score(errors[0])) / np.sum(w / predictive**noise.degree)
    sigma = max(moment, 1e-12) ** (1 / noise.degree)
    scores, rule = noise.score(errors / sigma), Settings(weights.k, weights.method)
    decay = weight_decay(w, weights.residual[rows], rule, noise) * (not data.is_short)
    terms = [
        # The kernel's width is n^(-1/5) scales, as in Silverman's rule.
        w * noise.curvature(errors[0] / sigma, len(rows) ** -0.2 / sigma),
        sigma * decay * np.abs(scores[0]),
        # Even jitter cancels within a level, and acts like noise along a continuous predictor.
        w**2 * (scores[0] ** 2 + scores.mean(axis=0) ** 2) / 2,
    ]

    # Rows count by their hat values. One near 1 leaves too small a residual to tell the noise.
    matrix, n = data.design(rows), len(rows)
    design = Regressors(matrix)
    hat = np.minimum(design.hat(matrix), 1)
    shares = np.minimum(hat * (1 - hat), MOST_HAT * design.rank / n) + 1e-12
    curvature, lost, variance = np.maximum(np.average(terms, axis=1, weights=shares), 1e-12)
    power = max(curvature - lost, 0) ** 2 / (curvature * variance)
    untempered = noise.has_kink * untempered_share(design.rank, n)
    return float(np.clip(untempered + (1 - untempered) * power, LEAST_POWER, 1))


def untempered_share(coefficients: int, rows: float) -> float:
    """Return the share of the rows that have a power of 1 under a loss with a kink."""
    return min((coefficients + UNTEMPERED_ROWS) / rows, 0.5)


def cell_errors(pilot: Pilot, rows: Integers, jitter: Jitter | None) -> Floats:
    """Return some rows' errors as (pieces, rows): with their own jitter, then across the cell."""
    if not jitter:
        return pilot.error[None, rows]
    own, sds = jitter.take(rows), pilot.scale * pilot.scales[rows]
    return pilot.error[rows] + np.vstack([own.shifts(), own.shifts(CELL_PIECES)]) / sds


def weight_decay(raised: Floats, residual: Floats, rule: Settings, noise: Noise) -> Floats:
    """Return how much of ``raised = weight ** degree`` is lost over one scale around a residual.

    Parameters
    ----------
    raised, residual : ndarray of shape (rows,)
    rule : Settings
        Those that gave the weights.
    noise : Noise
    """
    size = np.minimum(np.abs(residual), 1e6)
    if rule.method != "mm" or rule.quantile:  # the weights do not then follow the fit
        return np.zeros_like(size)
    at, before, after = (
        weight_law(np.abs(size + step), 1 + rule.k) ** (2 * noise.degree) for step in (0, -0.5, 0.5)
    )
    return np.minimum(raised / at, 1) * (before - after)
