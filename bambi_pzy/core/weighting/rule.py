"""The default method: a factor for leverage, times a factor for the pilot's residual."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, by_block
from bambi_pzy.core.numerics.robust import REACH, WILD, cutoff, weight_law
from bambi_pzy.core.weighting.growth import GROWTHS, learn_growth
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.result import Outcome
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.stages import Stages

PULL = 0.7  # the most for Σ w √h; the fit's shift in posterior sds is about 1.25 times that


def mm_weights(stages: Stages, sample: Integers, settings: Settings) -> Outcome:
    """Weight each row by ``W(d, a, g) · W(|z|, 1 + k)²``, up to a ceiling if it is isolated."""
    data, screen, (geometry, distance, *_), pilot, _ = stages
    n, fit_limit, isolated = len(distance), 1 + settings.k, np.flatnonzero(pilot.isolated)

    # Extrapolation excuses no wild error in an isolated row, and a short scale has no outliers.
    residual = pilot.residual.copy()
    allowance = np.sqrt(1 + pilot.hat[isolated]).clip(max=WILD / (1 + Settings.k))
    residual[isolated] = pilot.error[isolated] / allowance
    sure = screen.near & (False if data.on_scale is None else data.on_scale)
    np.clip(residual, -fit_limit, fit_limit, out=residual, where=sure)

    # The cutoff comes from the ordinary rows, or contamination would raise it.
    joint = by_block(lambda rows: np.sqrt(distance[rows] ** 2 + pilot.residual[rows] ** 2), n)
    ordinary = sample[screen.near[sample] & (np.abs(pilot.residual[sample]) <= REACH)]
    typical = joint[ordinary if len(ordinary) else sample]
    joint[isolated] = np.hypot(distance[isolated], residual[isolated])

    # The growth is learnt at the default k, so that a larger k never lowers a weight.
    standard, counts = cutoff(typical, Settings.k), data.problem.frequencies
    sizes, near = np.abs(pilot.residual), counts * (distance <= standard)
    sigma = sizes.clip(max=REACH) @ near / (near.sum() + 1e-9) + 1e-9
    far = np.flatnonzero((distance > standard) & ~pilot.isolated)
    least, mean = learn_growth(distance[far], sizes[far] / sigma, counts[far], standard)
    if settings.trust_leverage:
        least = mean = 0
    elif data.on_scale is not None:
        least = GROWTHS[0]
    # The fit is wary of far rows until they prove good. Predictions widen only once they prove bad.
    law = PredictiveLaw(geometry, cutoff(typical, settings.k), least, pilot.relative)

    def weigh(rows: slice) -> Floats:
        fit = weight_law(residual[rows], fit_limit) ** 2
        # Only a row that fits gains from a small growth. The others soon have the paper's 1.
        growth = np.maximum(mean * ~sure[rows], 1 - fit**2 * ~pilot.isolated[rows])
        return fit * law.at(distance[rows], growth)

    weights, count = by_block(weigh, n), max(data.problem.frequencies[isolated].sum(), 1)
    ceiling = np.where(
        distance[isolated] > law.cutoff, PULL / count / np.sqrt(pilot.doubt + 1e-300), 1
    )
    weights[isolated] = np.minimum(weights[isolated], ceiling)
    return Outcome(weights, distance, residual, joint, law)
