"""The default method: a factor for leverage, times a factor for the pilot's residual."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Mask, by_block
from bambi_pzy.core.regression import least_squares
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import REACH, cutoff, weight_law
from bambi_pzy.core.weighting.bulk import Leverage
from bambi_pzy.core.weighting.column_screen import GAP, ColumnScreen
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

    trust = settings.trust_leverage
    isolation = Isolation.of(problem, screen, leverage, pilot, np.inf if trust else standard)
    isolated, others = isolation.rows, np.ones(n, dtype=bool)
    others[isolated] = False
    allowance = np.sqrt(1 + pilot.hat[isolated]).clip(max=MOST_ALLOWANCE)
    residual[isolated] = pilot.error[isolated] / allowance
    joint[isolated] = np.hypot(distance[isolated], residual[isolated])
    # Where extrapolation explains an error, the posterior's own spread already predicts it.
    explained = others.copy()
    explained[isolated] = np.abs(residual[isolated]) <= REACH

    def growth_of(errors: Floats, rows: Mask) -> GrowthLikelihood:
        return GrowthLikelihood.of(distance, errors, rows, standard)

    law = PredictiveLaw(leverage.geometry, limit, 0 if trust else growth_of(residual, others).mean)
    if len(isolated):
        boundary = distance[isolated].min() / GAP**0.5  # the middle of the gap
        rows = (distance >= boundary) | (distance <= standard)
        far_growth = growth_of(np.where(explained, residual, pilot.error), rows).least
        law = replace(law, boundary=boundary, far_growth=far_growth)

    def weigh(rows: slice) -> Floats:
        fit = weight_law(residual[rows], 1 + k) ** 2
        # Only a row that fits gains from a small growth. The others soon have the paper's 1.
        return fit * law.at(distance[rows], 1 - fit**2 * others[rows])

    weights, beyond = by_block(weigh, n), distance[isolated] > limit
    weights[isolated[beyond]] = np.minimum(weights[isolated], isolation.ceiling)[beyond]

    # The fit is wary of far rows until they prove good. Predictions widen only once they prove bad.
    if not trust:
        errors = _errors_of_weighted_fit(data, pilot, weights, others & (weights > 0.05), sample)
        errors[isolated] = residual[isolated]
        # Isolated rows that fit can speak against a growth, but never for one.
        samples = (others, explained) if explained[isolated].any() else (others,)
        least = min(growth_of(errors, rows).least for rows in samples)
        law = replace(law, growth=min(law.growth, least))
    warnings = tuple(isolation.warnings(problem, leverage)) if beyond.any() else ()
    return Outcome(weights, distance, residual, joint, law, warnings)


def _errors_of_weighted_fit(
    data: Standardised, pilot: Pilot, weights: Floats, pulling: Mask, sample: Integers
) -> Floats:
    """Return roughly the errors that predictions will have, once far rows have had their say."""
    rows = sample[pulling[sample]]
    if len(rows) < data.problem.fewest_rows:
        return pilot.error.copy()
    design = Regressors(data.design(rows))
    shift = least_squares(design, pilot.error[rows], np.zeros(len(rows)), weights[rows] ** 2)
    return data.residuals(design.coefficients(shift), pilot.error)
