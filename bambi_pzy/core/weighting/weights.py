"""The weights of the rows, by either method."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.arrays import Floats, by_block
from bambi_pzy.core.linalg import serial_blas
from bambi_pzy.core.robust import REACH
from bambi_pzy.core.weighting.bulk import measure_leverage
from bambi_pzy.core.weighting.column_screen import screen_columns
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.jitter import Jitter, find_jitter
from bambi_pzy.core.weighting.mm import mm_weights
from bambi_pzy.core.weighting.pilot import fit_pilot, within_reach
from bambi_pzy.core.weighting.power import find_powers
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_weights
from bambi_pzy.core.weighting.residual_screen import screen_residuals, tame_rows
from bambi_pzy.core.weighting.result import Weighting, Weights
from bambi_pzy.core.weighting.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.standardised import Standardised
from bambi_pzy.core.weighting.subsample import survey

TRUSTING_ROUNDS = 8  # each can reach over five times as far, so they span six powers of ten
CELL_PIECES = 8  # enough to average a score over the cell of a rounded response


@serial_blas()
def compute_weights(problem: Problem, settings: Settings) -> Weighting:
    """Work out the weights of a problem's rows."""
    if problem.counts is not None:
        return _weights_of_repeated_rows(problem, settings)
    problem.check()
    limits, scale_predictors = None, problem.scale_predictors
    if settings.method == "quadrant":  # the gallery's recipe takes the table as it is
        problem = replace(problem, margins=None)
    elif scale_predictors is not None and not settings.trust_leverage:
        limits = ScaleLimits.of(scale_predictors)
        problem = replace(problem, scale_predictors=limits.apply(scale_predictors))
    columns, sample = survey(problem.predictors, problem.y)
    response = Columns.of(problem.y[None], sample)
    _check_spread(response, (problem.response,))
    _check_spread(columns, problem.names)
    data, given = Standardised.of(problem, columns, response), problem
    if jitter := find_jitter(data, sample):
        problem = replace(problem, y=problem.y + jitter.shifts()[0])
        _, sample = survey(problem.predictors, problem.y)  # equal rows are no longer equal
        response = Columns.of(problem.y[None], sample)
        data = Standardised.of(problem, columns, response)

    # Two screens keep gross errors out of everything that is learnt from the rows.
    screen = screen_columns(problem, columns, sample)
    residuals = screen_residuals(data, screen.near, sample)
    if len(tame := tame_rows(data, residuals, sample)) < len(sample):
        data = Standardised.of(problem, Columns.of(problem.predictors, tame), response)
        screen = screen_columns(problem, data.columns, tame)
        residuals = screen_residuals(data, screen.near, tame)
    core, warnings = sample[screen.near[sample] & residuals.fits[sample]], []
    if len(core) < problem.fewest_rows:
        if 2 * len(core) < len(sample):
            warnings.append(
                f"Only {len(core)} of {len(sample)} rows have no outlying value, which is too few "
                "to judge the others by. The fit cannot be trusted. Drop terms, or mend the data."
            )
        core = sample

    # The pilot is fitted to the rows without leverage, and then to any that it cannot do without.
    leverage = measure_leverage(problem, data.columns, screen, tame, core)
    pilot = fit_pilot(data, leverage.bulk, residuals.fits, sample)
    for _ in range(TRUSTING_ROUNDS if settings.trust_leverage else 1):
        if not (more := within_reach(pilot, screen, trust=settings.trust_leverage)).any():
            break
        leverage = leverage._replace(bulk=leverage.bulk | more)
        pilot = fit_pilot(data, leverage.bulk, more | (np.abs(pilot.residual) <= REACH), sample)
    errors = pilot.error[None, sample]
    if jitter:
        over_cell = (jitter.shifts(CELL_PIECES, sample) - jitter.shifts(1, sample)) / pilot.scale
        errors = np.vstack([errors, errors + over_cell])
    if jitter and problem.is_plain:  # a row is judged by its own response
        pilot = replace(pilot, error=pilot.error - jitter.shifts()[0] / pilot.scale)

    if settings.method == "mm":
        outcome = mm_weights(data, screen, leverage, pilot, sample, settings)
    else:
        outcome = quadrant_weights(given, leverage.geometry, pilot, settings.k)
        response = Columns.of(given.y[None])
    law, distance = outcome.law, outcome.leverage
    rows = Weights(
        weights=np.maximum(outcome.weights, 1e-200, out=outcome.weights),
        predictive_weight=by_block(lambda rows: law.at(distance[rows]), len(distance)),
        leverage=distance,
        residual=outcome.residual,
        distances=outcome.distances,
        cutoff=law.cutoff,
        growth=law.growth,
        location=np.concatenate([response.centre, law.geometry.columns.centre]),
        k=settings.k,
        method=settings.method,
        trust_leverage=settings.trust_leverage,
        _law=law,
        _names=problem.names,
    )
    powers, warnings = find_powers(data, rows, sample, errors), [*warnings, *outcome.warnings]
    columns = law.geometry.columns
    return Weighting(
        rows, settings, law, columns, pilot, sample, powers, jitter, limits, tuple(warnings)
    )


def _check_spread(columns: Columns, names: tuple[str, ...]) -> None:
    for name, spread in zip(names, columns.spread, strict=True):
        if abs(spread) < 1 / LARGEST:
            raise ValueError(
                f"Most values of '{name}' differ by under {1 / LARGEST:g}. Rescale it."
            )


def _weights_of_repeated_rows(problem: Problem, settings: Settings) -> Weighting:
    """Give each row the weight that it has in the table with every row repeated."""
    problem.check_values()
    repeats = problem.repeats()
    repeated = replace(problem, counts=None).take(problem.repeated_rows())
    whole = compute_weights(repeated, settings)
    result = whole.rows

    def per_row(values: Floats, uncounted: Floats | float) -> Floats:
        return np.where(repeats > 0, values[..., np.cumsum(repeats) - 1], uncounted)

    # A row counted zero times is in no fit, and so has no residual.
    leverage = whole.law.geometry.distance(problem.predictors)
    predictive = whole.law.at(leverage)
    rows = replace(
        result,
        weights=per_row(result.weights, predictive),
        predictive_weight=predictive,
        leverage=leverage,
        residual=per_row(result.residual, np.zeros(len(repeats))),
        distances=per_row(result.distances, leverage),
    )
    jitter = whole.jitter and Jitter(*(per_row(values, 0) for values in whole.jitter))
    return replace(whole, rows=rows, subsample=np.arange(len(repeats)), jitter=jitter)
