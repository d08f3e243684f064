"""The power that makes a working likelihood's curvature match the variance of its estimate.

With curvature ``H``, a posterior has variance ``1 / (η H)``. Its mean has variance ``V / (H - E)²``,
where ``V`` is the variance of the score and ``E`` the curvature that is lost because weights fall
as residuals grow. The two agree at ``η = (H - E)² / (H V)``. All three are matrices, so each row
counts by its hat value, as it does in the variance of a slope.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.noise import NOISES, Noise
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import weight_law
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.core.weighting.standardised import Standardised

LEAST_POWER = 0.1  # reached only if hardly a residual lies near the fit, as between two modes
# In a small table the posterior's heavy tails widen it enough. So this many rows, and one for each
# coefficient, have a power of 1. It brings coverage at 30 rows from 99% to 97%.
SPARED_ROWS = 10


def find_powers(
    data: Standardised, weights: Weights, sample: Integers, errors: Floats
) -> dict[str, float]:
    """Return the power for each noise.

    Parameters
    ----------
    errors : ndarray of shape (pieces, sample)
        The pilot's errors in scales. If the response is rounded, the first piece has its jitter
        and the others cover its cell.
    """
    censoring = data.problem.censoring
    used = weights.weights[sample] > 0.01  # the others add nothing, and may be very far out
    used &= censoring is None or censoring[sample] == 0
    rows, errors = sample[used], errors[:, used]
    if len(rows) < data.problem.fewest_rows:
        return {noise.name: 1.0 for noise in NOISES.values()}
    matrix = data.design(rows)
    design, n = Regressors(matrix), len(rows)
    # A row with a hat value near 1 has so small a residual that it says little about the noise.
    hat = np.minimum(design.hat(matrix), 1)
    say, spared = hat * (1 - hat) + 1e-12, min((design.rank + SPARED_ROWS) / n, 1)

    powers = {}
    for noise in NOISES.values():
        power = max(_power(noise, weights, rows, errors, say), LEAST_POWER)
        powers[noise.name] = min(spared + (1 - spared) * power, 1.0)
    return powers


def _power(noise: Noise, weights: Weights, rows: Integers, errors: Floats, say: Floats) -> float:
    w, predictive = weights.weights[rows] ** noise.degree, weights.predictive_weight[rows]
    errors = errors - noise.centre(errors[0], w)
    moment = w @ (errors[0] * noise.score(errors[0])) / np.sum(w / predictive**noise.degree)
    sigma = max(moment, 1e-12) ** (1 / noise.degree)
    scores = noise.score(errors / sigma)

    # The kernel's width is n^(-1/5) scales, which is Silverman's rule.
    curvature = say @ (w * noise.curvature(errors[0] / sigma, len(rows) ** -0.2 / sigma))
    lost = sigma * say @ (weight_decay(weights, noise, rows) * np.abs(scores[0]))
    # Even jitter cancels within a level, and acts like noise along a continuous predictor.
    variance = say @ (w**2 * (scores[0] ** 2 + scores.mean(axis=0) ** 2)) / 2
    return float(max(curvature - lost, 0) ** 2 / (curvature * variance + 1e-300))


def weight_decay(weights: Weights, noise: Noise, rows: Integers | slice) -> Floats:
    """Return how much of ``weight ** degree`` each row loses over one scale around its residual."""
    size = np.minimum(np.abs(weights.residual[rows]), 1e6)
    if weights.method != "mm":  # the other method's weights do not follow the fit
        return np.zeros_like(size)
    at, before, after = (
        weight_law(np.abs(size + step), weights.residual_limit) ** (2 * noise.degree)
        for step in (0, -0.5, 0.5)
    )
    return weights.weights[rows] ** noise.degree * (before - after) / at
