"""The weights of the rows, by either method."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, by_block
from bambi_pzy.core.linalg import serial_blas
from bambi_pzy.core.noise import NOISES, Noise
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.jitter import Jitter, find_jitter
from bambi_pzy.core.weighting.mm import mm_weights
from bambi_pzy.core.weighting.polynomials import with_polynomials_derived
from bambi_pzy.core.weighting.power import find_power
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_weights
from bambi_pzy.core.weighting.result import Outcome, Weighting, Weights
from bambi_pzy.core.weighting.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.stages import run_stages
from bambi_pzy.core.weighting.standardised import Standardised
from bambi_pzy.core.weighting.subsample import survey

CELL_PIECES = 8  # enough to average a score over the cell of a rounded response


@serial_blas()
def compute_weights(problem: Problem, settings: Settings) -> Weighting:
    """Work out the weights of a problem's rows."""
    if problem.counts is not None:
        return _weights_of_repeated_rows(problem, settings)
    problem.check()
    noise = _choose_noise(settings, problem)
    limits, scale_predictors = None, problem.scale_predictors
    if settings.method == "quadrant":  # the gallery's recipe takes the table as it is
        problem = replace(problem, margins=None)
    elif scale_predictors is not None and not settings.trust_leverage:
        limits = ScaleLimits.of(scale_predictors)
        problem = replace(problem, scale_predictors=limits.apply(scale_predictors))

    data, sample = _standardise(problem)
    level = data.response.centre
    if settings.method == "mm":
        problem = with_polynomials_derived(problem, data.columns, sample)
        data = replace(data, problem=problem)

    # The pilot is fitted to jittered responses if they are rounded.
    if jitter := find_jitter(data, sample):
        data, sample = _standardise(replace(problem, y=problem.y + jitter.shifts()[0]))
    data, screen, leverage, pilot, warnings = run_stages(
        data, sample, trust=settings.trust_leverage
    )
    errors = pilot.error[None, sample]
    if jitter:
        over_cell = (jitter.shifts(CELL_PIECES, sample) - jitter.shifts(1, sample)) / pilot.scale
        errors = np.vstack([errors, errors + over_cell])
    if jitter and problem.is_plain:  # a row is judged by its own response
        pilot = replace(pilot, error=pilot.error - jitter.shifts()[0] / pilot.scale)

    if settings.method == "mm":
        outcome = mm_weights(data, screen, leverage, pilot, sample, settings)
    else:
        outcome = quadrant_weights(problem, leverage.geometry, pilot, settings.k)
        level = Columns.of(problem.y[None]).centre
    rows, law = _for_users(outcome, level, settings, problem.names), outcome.law
    # A power below 1 would shrink the variances of group effects.
    power = 1.0 if problem.groups else find_power(data, rows, sample, errors, noise)
    return Weighting(
        rows=rows,
        settings=settings,
        law=law,
        columns=law.geometry.columns,
        pilot=pilot,
        subsample=sample,
        noise=noise,
        power=power,
        jitter=jitter,
        scale_limits=limits,
        warnings=warnings + outcome.warnings,
    )


def _choose_noise(settings: Settings, problem: Problem) -> Noise:
    """Resolve ``"auto"``. Laplace noise turns its misfit into group variance or flat slopes."""
    usual = "normal" if problem.groups or problem.margins is not None else "laplace"
    return NOISES[usual if settings.noise == "auto" else settings.noise]


def _standardise(problem: Problem) -> tuple[Standardised, Integers]:
    """Return the problem in robust units, and the rows to learn from."""
    columns, sample = survey(problem.predictors, problem.y)
    response = Columns.of(problem.y[None], sample)
    _check_spread(response, (problem.response,))
    _check_spread(columns, problem.names)
    return Standardised.of(problem, columns, response), sample


def _for_users(
    outcome: Outcome, level: Floats, settings: Settings, names: tuple[str, ...]
) -> Weights:
    law, distance = outcome.law, outcome.leverage
    return Weights(
        weights=np.maximum(outcome.weights, 1e-200, out=outcome.weights),
        predictive_weight=by_block(lambda rows: law.at(distance[rows]), len(distance)),
        leverage=distance,
        residual=outcome.residual,
        distances=outcome.distances,
        cutoff=law.cutoff,
        growth=law.growth,
        location=np.concatenate([level, law.geometry.columns.centre]),
        k=settings.k,
        method=settings.method,
        trust_leverage=settings.trust_leverage,
        _law=law,
        _names=names,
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
