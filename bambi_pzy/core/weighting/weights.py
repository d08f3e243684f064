"""The weights of the rows, by either method."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.likelihood.noise import NOISES
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, by_block
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.weighting.columns.copies import repeated_record, shares_of
from bambi_pzy.core.weighting.columns.jitter import find_jitter, find_short_scale
from bambi_pzy.core.weighting.columns.polynomials import with_polynomials_derived
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.subsample import survey
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.isolation import isolation_warnings
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.power import find_power
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_weights
from bambi_pzy.core.weighting.result import Outcome, RobustAnalysis, Weights
from bambi_pzy.core.weighting.rule import mm_weights
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.stages import Stages, run_stages


@serial_blas()
def compute_weights(problem: Problem, settings: Settings) -> RobustAnalysis:
    """Work out the weights of a problem's rows."""
    if (counts := problem.counts) is not None:
        # Small counts still hold their effective number of rows (Kish, 1965).
        problem = replace(problem, counts=counts * max(float(counts.sum() / (counts @ counts)), 1))
    problem.check()
    limits, scale_predictors = None, problem.scale_predictors
    if settings.method == "quadrant":  # the gallery's recipe takes the table as it is
        harm, problem = _harm_of_laplace(problem, None), replace(problem, margins=None)
    elif scale_predictors is not None and not settings.trust_leverage:
        limits = ScaleLimits.of(scale_predictors)
        problem = replace(problem, scale_predictors=limits.apply(scale_predictors))

    data, sample = _standardise(problem)
    level, copies, warnings = data.response.centre, sample[:0], []
    if settings.is_adaptive and len(copies := repeated_record(problem, sample)):
        warnings.append(
            f"{len(copies):,} rows repeat one record, first at position {copies[0]}, which no "
            "design explains. Together they count as one row. If each is real, give their "
            "number as a count, as in 'weighted(y, n) ~ x'."
        )
        problem = replace(problem, counts=shares_of(copies, len(problem.y)))
        data, sample = _standardise(problem)
    if settings.method == "mm":
        problem = with_polynomials_derived(problem, data.columns, sample)
        data = replace(data, problem=problem)

    # The pilot is fitted to jittered responses if they are rounded, unless their scale is short.
    jitter = find_jitter(data, sample)
    on_scale = find_short_scale(problem, sample) if jitter and settings.is_adaptive else None
    shifts = jitter.shifts()[0] if jitter and on_scale is None else None
    if shifts is not None:
        data, sample = _standardise(replace(problem, y=problem.y + shifts))
    stages = run_stages(replace(data, on_scale=on_scale), sample, settings)
    if shifts is not None:  # a row is judged by its own response
        error = stages.pilot.error - shifts / (stages.pilot.scale * stages.pilot.scales)
        stages = stages._replace(pilot=replace(stages.pilot, error=error))

    if settings.method == "mm":
        harm, outcome = _harm_of_laplace(problem, on_scale), mm_weights(stages, sample, settings)
        warnings += isolation_warnings(stages, outcome.law.cutoff)
    else:
        outcome = quadrant_weights(problem, stages.leverage.geometry, stages.pilot, settings.k)
        level = Columns.of(problem.y[None]).centre
    usual = "normal" if harm else "laplace"
    noise = NOISES[usual if settings.noise == "auto" else settings.noise]
    outcome.weights[copies] /= max(len(copies), 1) ** (1 / noise.degree)
    rows = _for_users(outcome, level, settings, stages)
    return RobustAnalysis(
        rows=rows,
        settings=settings,
        law=outcome.law,
        columns=outcome.law.geometry.columns,
        pilot=stages.pilot,
        subsample=sample,
        noise=noise,
        harm=harm,
        copies=copies,
        # A power below 1 would shrink the variances of group effects.
        power=1.0 if problem.groups else find_power(stages, rows, sample, jitter, noise),
        jitter=jitter,
        scale_limits=limits,
        warnings=(*stages.warnings, *warnings),
    )


def _harm_of_laplace(problem: Problem, on_scale: Mask | None) -> str | None:
    """Say why ``noise="auto"`` is normal, if it is."""
    if problem.groups:
        return "inflate group variances"
    if problem.is_latent:
        return "flatten slopes"
    return None if on_scale is None else "flatten slopes on so short a scale"


def _standardise(problem: Problem) -> tuple[Standardised, Integers]:
    """Return the problem in robust units, and the rows to learn from."""
    columns, sample = survey(problem.predictors, problem.y, problem.counts)
    response = Columns.of(problem.y[None], sample, problem.counts)
    _check_spread(response, (problem.response,))
    _check_spread(columns, problem.names)
    return Standardised.of(problem, columns, response), sample


def _for_users(outcome: Outcome, level: Floats, settings: Settings, stages: Stages) -> Weights:
    law, distance = outcome.law, outcome.leverage
    return Weights(
        weights=np.maximum(outcome.weights, 1e-200, out=outcome.weights),
        predictive_weight=by_block(lambda rows: law.at(distance[rows]), len(distance)),
        scale=stages.pilot.scales if len(law.relative) else np.broadcast_to(1.0, len(distance)),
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
        _names=stages.data.problem.names,
    )


def _check_spread(columns: Columns, names: tuple[str, ...]) -> None:
    for name, spread in zip(names, columns.spread, strict=True):
        if abs(spread) < 1 / LARGEST:
            raise ValueError(
                f"Most values of '{name}' differ by under {1 / LARGEST:g}. Rescale it."
            )
