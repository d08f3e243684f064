"""The weights of the rows, by either method."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.likelihood.asymmetric import AsymmetricLaplace
from bambi_pzy.core.numerics.arrays import Integers, by_block
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.weighting.columns.copies import repeated_record, shares_of
from bambi_pzy.core.weighting.columns.jitter import find_rounding
from bambi_pzy.core.weighting.columns.polynomials import with_polynomials_derived
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.subsample import survey
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.group_weights import weigh_groups
from bambi_pzy.core.weighting.isolation import isolation_warnings
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.power import find_power
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_weights
from bambi_pzy.core.weighting.quantile.fit import fit_quantile
from bambi_pzy.core.weighting.quantile.support import check_support, too_few_beyond
from bambi_pzy.core.weighting.result import RobustAnalysis, Weights
from bambi_pzy.core.weighting.rule import measure_rows, mm_weights
from bambi_pzy.core.weighting.settings import Settings


@serial_blas()
def compute_weights(problem: Problem, settings: Settings) -> RobustAnalysis:
    """Prepare a table, weight its rows by the chosen method, and adjust the likelihood to them."""
    if (counts := problem.counts) is not None:
        # Small counts still hold their effective number of rows (Kish, 1965).
        problem = replace(problem, counts=counts * max(float(counts.sum() / (counts @ counts)), 1))
    problem.check()
    if settings.quantile:
        check_support(problem)
    harm, limits, warnings = _harm_of_laplace(problem), None, []
    if settings.method == "quadrant":  # the gallery's recipe takes the table as it is
        problem = replace(problem, margins=None)
    elif (of_sigma := problem.scale_predictors) is not None and not settings.trust_leverage:
        limits = ScaleLimits.of(Problem(of_sigma, problem.y, names=()))
        problem = replace(problem, scale_predictors=limits.apply(of_sigma))

    data, sample = _standardise(problem)
    level, copies = data.response.centre, sample[:0]
    if settings.is_adaptive and len(copies := repeated_record(problem, sample)):
        warnings.append(
            f"{len(copies):,} rows repeat one record, first at position {copies[0]}, which no "
            "design explains. Together they count as one row. If each is real, give their "
            "number as a count, as in 'weighted(y, n) ~ x'."
        )
        data, sample = _standardise(replace(problem, counts=shares_of(copies, len(problem.y))))
    if settings.method == "mm":
        data = replace(data, problem=with_polynomials_derived(data.problem, data.columns, sample))

    # The pilot is fitted to jittered responses if they are rounded, unless their scale is short.
    jitter, on_scale = find_rounding(data, sample)
    if settings.quantile and data.response.spiked[0]:  # a robust pilot would follow the spike alone
        on_scale = on_scale | data.credible
    if settings.is_adaptive and on_scale.any():
        harm = harm or "flatten slopes on so short a scale"
        measures = measure_rows(replace(data, on_scale=on_scale), sample, settings)
    elif jitter:
        shifts = jitter.shifts()[0]
        data, sample = _standardise(replace(data.problem, y=problem.y + shifts))
        measures = measure_rows(data, sample, settings)
        measures = measures._replace(pilot=measures.pilot.shifted(-shifts))
    else:
        measures = measure_rows(data, sample, settings)
    if measures.passed < min(problem.fewest_rows, len(sample) / 2):
        warnings.append(
            f"Only {measures.passed} of {len(sample)} rows have no outlying value, which is too "
            "few to judge the others by. The fit cannot be trusted. Drop terms, or mend the data."
        )

    if settings.method == "mm":
        output = mm_weights(measures, sample, settings)
        warnings += isolation_warnings(measures, output.law.cutoff)
    else:
        output = quadrant_weights(problem, measures, settings.k)
        level = Columns.of(problem.y[None]).centre
    (weights, leverage, residual, distances, law), noise = output, settings.noise_given(harm)
    scales, power = measures.pilot.scales, None
    if isinstance(noise, AsymmetricLaplace):
        relative, power = fit_quantile(measures, output, jitter, noise)
        law, scales, harm = replace(law, relative=relative), relative.at(problem.predictors), None
        warnings += too_few_beyond(data.problem, weights, noise.quantile)
    weights[copies] /= max(len(copies), 1) ** (1 / noise.degree)
    rows = Weights(
        weights=np.maximum(weights, 1e-200, out=weights),
        predictive_weight=by_block(lambda rows: law.at(leverage[rows]), len(leverage)),
        scale=scales if len(law.relative) else np.broadcast_to(1.0, len(leverage)),
        leverage=leverage,
        residual=residual,
        distances=distances,
        cutoff=law.cutoff,
        growth=law.growth,
        location=np.concatenate([level, law.geometry.columns.centre]),
        k=settings.k,
        method=settings.method,
        trust_leverage=settings.trust_leverage,
        _law=law,
        _names=problem.names,
    )
    return RobustAnalysis(
        rows=rows,
        groups=weigh_groups(measures.data, measures.pilot.groups.deviations, settings),
        settings=settings,
        columns=law.geometry.columns,
        pilot=measures.pilot,
        subsample=sample,
        harm=harm,
        copies=copies,
        power=power or find_power(measures, rows, sample, jitter, noise),
        jitter=jitter,
        scale_limits=limits,
        warnings=tuple(warnings),
    )


def _harm_of_laplace(problem: Problem) -> str | None:
    """Say why ``noise="auto"`` is normal for a kind of model, if it is."""
    if problem.groups:
        return "inflate group variances"
    return "flatten slopes" if problem.is_latent else None


def _standardise(problem: Problem) -> tuple[Standardised, Integers]:
    """Return the problem in robust units, and the rows to learn from."""
    columns, sample = survey(problem.predictors, problem.y, problem.counts)
    response = Columns.of(problem.y[None], sample, problem.counts)
    _check_spread(response, (problem.response,))
    _check_spread(columns, problem.names)
    return Standardised.of(problem, columns, response), sample


def _check_spread(columns: Columns, names: tuple[str, ...]) -> None:
    for name, spread in zip(names, columns.spread, strict=True):
        if abs(spread) < 1 / LARGEST:
            raise ValueError(
                f"Most values of '{name}' differ by under {1 / LARGEST:g}. Rescale it."
            )
