"""The default method: a factor for leverage, times a factor for the pilot's residual."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Mask, by_block
from bambi_pzy.core.regression import least_squares
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import REACH, cutoff, weight_law
from bambi_pzy.core.weighting.bulk import Leverage
from bambi_pzy.core.weighting.column_screen import ColumnScreen
from bambi_pzy.core.weighting.growth import GrowthLikelihood
from bambi_pzy.core.weighting.isolation import Isolation
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.pilot import Pilot
from bambi_pzy.core.weighting.result import Outcome
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.standardised import Standardised

MOST_ALLOWANCE = 10  # for extrapolation: an isolated row 30 scales off is never said to fit


def mm_weights(
    data: Standardised,
    screen: ColumnScreen,
    leverage: Leverage,
    pilot: Pilot,
    sample: Integers,
    settings: Settings,
) -> Outcome:
    """Weight each row by ``W(d, a, g) · W(|z|, 1 + k)²``, up to a ceiling if it is isolated."""
    problem, distance, k = data.problem, leverage.distance, settings.k
    residual, n = pilot.residual.copy(), len(distance)
    joint = by_block(lambda rows: np.sqrt(distance[rows] ** 2 + residual[rows] ** 2), n)
    # The cutoff comes from the ordinary rows, or contamination would raise it.
    ordinary = screen.near & (np.abs(residual) <= REACH)
    typical = joint[ordinary] if ordinary.any() else joint
    limit = cutoff(typical, k)
    # The growth is learnt at the default k, so that a larger k never lowers a weight.
    standard = limit if k == Settings.k else cutoff(typical, Settings.k)

    isolation = Isolation.of(
        problem,
        screen,
        leverage,
        pilot,
        np.inf if settings.trust_leverage else min(limit, standard),
    )
    isolated, error = isolation.rows, residual.copy()
    error[isolated] = pilot.error[isolated]
    growth = 0.0 if settings.trust_leverage else GrowthLikelihood.of(distance, error, standard).mean
    residual[isolated] = error[isolated] / np.sqrt(1 + pilot.hat[isolated]).clip(max=MOST_ALLOWANCE)
    joint[isolated] = np.hypot(distance[isolated], residual[isolated])

    def weigh(rows: slice) -> Floats:
        fit = weight_law(residual[rows], 1 + k) ** 2
        # Only a row that fits gains from a small growth. One that does not has the paper's 1.
        return fit * weight_law(distance[rows], limit, np.maximum(growth, 1 - fit))

    weights = by_block(weigh, n)
    capped = distance[isolated] > limit
    ceiling = np.minimum(isolation.ceiling, weight_law(distance[isolated], limit))
    weights[isolated[capped]] = np.minimum(weights[isolated], ceiling)[capped]

    if growth:
        pulling = weights > 0.05
        pulling[isolated] = False
        error = _errors_of_weighted_fit(data, pilot, weights, pulling, sample)
        growth = min(growth, GrowthLikelihood.of(distance, error, standard).least)
    law = PredictiveLaw(leverage.geometry, limit, growth)
    warnings = tuple(isolation.warnings(problem, leverage)) if capped.any() else ()
    return Outcome(weights, distance, residual, joint, law, warnings)


def _errors_of_weighted_fit(
    data: Standardised, pilot: Pilot, weights: Floats, pulling: Mask, sample: Integers
) -> Floats:
    """Return roughly the errors that predictions will have, once far rows have had their say."""
    rows = sample[pulling[sample]]
    if len(rows) < data.problem.fewest_rows:
        return pilot.error
    design = Regressors(data.design(rows))
    shift = least_squares(design, pilot.error[rows], np.zeros(len(rows)), weights[rows] ** 2)
    return data.residuals(design.coefficients(shift), pilot.error)
