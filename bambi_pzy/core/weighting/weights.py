"""The weights of the rows, by either method."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.arrays import Floats, by_block
from bambi_pzy.core.linalg import serial_blas
from bambi_pzy.core.robust import cutoff, weight_law
from bambi_pzy.core.weighting.bulk import measure_leverage
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.pilot import fit_pilot
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_distances
from bambi_pzy.core.weighting.result import Weighting, Weights
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.subsample import survey


@serial_blas()
def compute_weights(problem: Problem, settings: Settings) -> Weighting:
    """Work out the weights of a problem's rows."""
    if problem.counts is not None:
        return _weights_of_repeated_rows(problem, settings)
    problem.check()
    k, method = settings.k, settings.method
    predictors, n = problem.predictors, len(problem.y)
    if problem.is_plain:
        columns, sample = survey(predictors, problem.y)
    else:
        columns, sample = Columns.of(predictors), np.arange(n)
    response = Columns.of(problem.y[None], sample)
    _check_spread(response, (problem.response,))
    _check_spread(columns, problem.names)

    geometry, leverage, bulk = measure_leverage(problem, columns, sample)
    pilot = fit_pilot(problem, columns, response, bulk, sample)

    if method == "mm":
        residual = pilot.residual
        distances = by_block(lambda rows: np.sqrt(leverage[rows] ** 2 + residual[rows] ** 2), n)
        limit = cutoff(distances, k)
        predictive = by_block(lambda rows: weight_law(leverage[rows], limit), n)
        weights = by_block(
            lambda rows: predictive[rows] * weight_law(residual[rows], 1 + k) ** 2, n
        )
    else:
        geometry, leverage, distances, residual = quadrant_distances(problem, geometry, pilot)
        response = Columns.of(problem.y[None])
        limit = cutoff(distances, k)
        predictive, weights = weight_law(leverage, limit), weight_law(distances, limit)
    law = PredictiveLaw(geometry, limit)
    result = Weights(
        weights=np.maximum(weights, 1e-200, out=weights),
        predictive_weight=predictive,
        leverage=leverage,
        residual=residual,
        distances=distances,
        cutoff=limit,
        location=np.concatenate([response.centre, geometry.columns.centre]),
        k=k,
        method=method,
        trust_leverage=settings.trust_leverage,
        _law=law,
        _names=problem.names,
    )
    return Weighting(result, settings, law, geometry.columns, pilot, sample)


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

    def per_row(values: Floats, uncounted: Floats) -> Floats:
        return np.where(repeats > 0, values[np.cumsum(repeats) - 1], uncounted)

    # A row counted zero times is in no fit, and so has no residual.
    leverage = whole.law.geometry.distance(problem.predictors)
    predictive = weight_law(leverage, result.cutoff)
    rows = replace(
        result,
        weights=per_row(result.weights, predictive),
        predictive_weight=predictive,
        leverage=leverage,
        residual=per_row(result.residual, np.zeros(len(repeats))),
        distances=per_row(result.distances, leverage),
    )
    return replace(whole, rows=rows, subsample=np.arange(len(repeats)))
