"""The default rule, ``method="mm"``, in the steps of docs/method.md."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, by_block
from bambi_pzy.core.numerics.robust import FITS, WILD, cutoff, weight_law
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.growth import GROWTHS, learn_growth
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.bulk import Leverage, measure_leverage, with_plain_shape
from bambi_pzy.core.weighting.leverage.column_screen import ColumnScreen, screen_columns
from bambi_pzy.core.weighting.pilot.far_rows import FarRows
from bambi_pzy.core.weighting.pilot.residual_screen import screen_residuals
from bambi_pzy.core.weighting.pilot.rounds import Pilot, fit_pilot
from bambi_pzy.core.weighting.quantile.tails import within_tails
from bambi_pzy.core.weighting.settings import Settings

PULL = 0.7  # the most for Σ w √h; the fit's shift in posterior sds is about 1.25 times that


class RowMeasures(NamedTuple):
    """How far out each row lies, and how many rows of the sample passed both screens."""

    data: Standardised
    screen: ColumnScreen
    leverage: Leverage
    pilot: Pilot
    passed: int


class MethodOutput(NamedTuple):
    """What either method makes of the measures. The arrays are those of ``Weights``."""

    weights: Floats
    leverage: Floats
    residual: Floats
    distances: Floats
    law: PredictiveLaw


def measure_rows(data: Standardised, sample: Integers, settings: Settings) -> RowMeasures:
    """Learn from the rows in ``sample``, and give every row a leverage and a residual."""
    problem, rows = data.problem, sample

    # 1, 2. Two screens keep gross errors out of everything that is learnt.
    screen = screen_columns(problem, data.columns, rows)
    fits, has_broken_down = screen_residuals(data, screen.near, rows)
    if has_broken_down:
        rows = sample[data.credible[sample]]
        data = replace(data, columns=Columns.of(problem.predictors, rows, problem.counts))
        screen = screen_columns(problem, data.columns, rows)
        fits, _ = screen_residuals(data, screen.near, rows)
    passed = sample[screen.near[sample] & fits[sample]]

    # 3. Leverage is the distance from the rows that passed both.
    core = passed if len(passed) >= problem.fewest_rows else sample
    leverage = measure_leverage(problem, screen, core)
    leverage = with_plain_shape(leverage, data, rows, core[leverage.bulk[core]])

    # 4, 5. The pilot is fitted to the bulk, and then to the far rows that it vouches for.
    far = FarRows.of(data, screen, leverage, trust=settings.trust_leverage)
    pilot = fit_pilot(data, far, fits, sample, learn=settings.is_adaptive)
    # A curve's distances explode just beyond the rows that they were learnt from.
    joined = sample[pilot.bulk[sample] & ~leverage.bulk[sample]]
    leverage = with_plain_shape(leverage, data, rows, np.append(core[leverage.bulk[core]], joined))
    return RowMeasures(data, screen, leverage, pilot, len(passed))


def mm_weights(measures: RowMeasures, sample: Integers, settings: Settings) -> MethodOutput:
    """Weight each row by ``W(d, a, g) · W(|z|, 1 + k)²``, up to a ceiling if it is isolated."""
    data, screen, (geometry, distance, bulk, _), pilot, _ = measures
    n, fit_limit, isolated = len(distance), 1 + settings.k, np.flatnonzero(pilot.isolated)

    # Extrapolation excuses no wild error in an isolated row, and a short scale has no outliers.
    residual, counts = pilot.residual.copy(), data.problem.frequencies
    allowance = np.sqrt(1 + pilot.hat[isolated]).clip(max=WILD / (1 + Settings.k))
    residual[isolated] = pilot.error[isolated] / allowance
    spared, pull = screen.near & data.on_scale, PULL
    if q := settings.quantile:  # nor have the noise's own tails, where a quantile may lie
        spared = spared | within_tails(pilot, bulk, counts)
        pull *= min(q / (1 - q), (1 - q) / q) ** 0.5  # a row beyond it pulls so much harder
    np.clip(residual, -fit_limit, fit_limit, out=residual, where=spared)

    # 6. The cutoff comes from the near rows that fit, or contamination would raise it.
    sizes = np.abs(pilot.residual)
    joint = by_block(lambda rows: np.sqrt(distance[rows] ** 2 + sizes[rows] ** 2), n)
    ordinary = sample[screen.near[sample] & (sizes[sample] <= FITS)]
    typical = joint[ordinary if len(ordinary) else sample]
    joint[isolated] = np.hypot(distance[isolated], residual[isolated])

    # 7. The growth is learnt at the default k, so that a larger k never lowers a weight.
    growth = 0.0 if settings.trust_leverage else GROWTHS[0]
    if not (settings.trust_leverage or data.is_short):
        standard = cutoff(typical, Settings.k)
        growth = learn_growth(distance, sizes, counts * ~pilot.isolated, standard)
    law = PredictiveLaw(geometry, cutoff(typical, settings.k), float(growth), pilot.relative)

    # 8. Only a row that fits gains from a small growth. The others soon have the paper's 1.
    def weigh(rows: slice) -> Floats:
        fit = weight_law(residual[rows], fit_limit) ** 2
        return fit * law.at(distance[rows], 1 - fit**2 * ~pilot.isolated[rows])

    # 9. Isolated rows share a bounded pull.
    weights = by_block(weigh, n)
    ceiling = pull / max(counts[isolated].sum(), 1) / np.sqrt(pilot.variance + 1e-300)
    ceiling[distance[isolated] <= law.cutoff] = 1
    weights[isolated] = np.minimum(weights[isolated], ceiling)
    return MethodOutput(weights, distance, residual, joint, law)
