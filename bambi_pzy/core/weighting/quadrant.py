"""The quadrant method: distances under the correlation of signs, as in the PyMC gallery."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, take_rows
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import MAD_TO_SD, cutoff, median
from bambi_pzy.core.weighting.columns.subsample import copies_of
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.geometry import Geometry, levels_of, sweep_out
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.rule import MethodOutput, RowMeasures


def quadrant_weights(problem: Problem, measures: RowMeasures, k: float) -> MethodOutput:
    """Weight each row by the paper's law of its joint distance."""
    # The measures may be of jittered responses, and the recipe takes those that were given.
    measures = measures._replace(data=replace(measures.data, problem=problem))
    copies = copies_of(problem.predictors, problem.y, problem.counts)
    rows = np.repeat(np.arange(len(copies)), copies)
    geometry, leverage, distances, residual = _distances(measures, rows)
    law = PredictiveLaw(geometry, cutoff(distances[rows], k), 1.0, measures.pilot.relative)
    return MethodOutput(law.at(distances), leverage, residual, distances, law)


def _distances(measures: RowMeasures, rows: Integers) -> tuple[Geometry, Floats, Floats, Floats]:
    """Return the geometry of some rows, and every row's two distances and residual."""
    problem, pilot, geometry = measures.data.problem, measures.pilot, measures.leverage.geometry
    if problem.derived is not None:
        # The signs of powers, splines and products miss the directions in which rows stand out,
        # so the default method's distances are used, in MADs.
        geometry = replace(geometry, scale=geometry.scale / MAD_TO_SD)
        leverage, residual = geometry.distance(problem.predictors), MAD_TO_SD * pilot.residual
        return geometry, leverage, np.hypot(leverage, residual), residual

    columns = Columns.of(problem.predictors, rows, problem.counts)
    geometry = Geometry.uncorrelated(take_rows(problem.predictors, rows), columns)
    cloud = (
        MAD_TO_SD * geometry.deviations(problem.predictors)[columns.continuous[geometry.measured]]
    )
    joint = np.vstack([_response(measures, columns, rows), cloud])
    correlation = _sign_correlation(np.where(np.abs(joint) < 1e-12, 0, joint)[:, rows])
    inner, outer = _inverse_root(correlation[1:, 1:]), _inverse_root(correlation)
    geometry = replace(geometry, whitener=MAD_TO_SD * inner)

    leverage = geometry.distance(problem.predictors)
    excess = squared_norms(outer @ joint) - squared_norms(inner @ cloud)
    excess[(problem.sides != 0) & (pilot.residual == 0)] = 0
    side = np.sign(joint[0] - correlation[0, 1:] @ inner.T @ inner @ cloud)
    # The excess can be negative only when the signs are collinear.
    distances = np.sqrt(np.maximum(leverage**2 + excess, 0))
    return geometry, leverage, distances, side * np.sqrt(np.maximum(excess, 0))


def _response(measures: RowMeasures, columns: Columns, rows: Integers) -> Floats:
    """Return the response in raw MADs, less the part that continuous predictors cannot see."""
    problem, pilot = measures.data.problem, measures.pilot
    centred = (problem.predictors - columns.centre[:, None])[: problem.common]
    y = problem.y if problem.is_plain else pilot.slopes @ centred + pilot.scale * pilot.residual
    y = y - (pilot.slopes * ~columns.continuous[: problem.common]) @ centred
    y -= median(y[rows])
    mad = median(np.abs(y[rows]))
    y /= mad if mad > 1e-6 * pilot.scale else pilot.scale
    levels = levels_of(problem.predictors, columns)
    if levels.shape[0] > 1:
        (sweep,), (scale,) = sweep_out(levels[:, rows], y[None, rows])
        y = MAD_TO_SD * (y - sweep @ levels) / scale
    return y


def _sign_correlation(centred: Floats) -> Floats:
    """Return the Pearson correlation of the signs of median-centred columns."""
    signs = np.sign(centred)
    signs -= signs.mean(axis=1, keepdims=True)
    norms = np.sqrt(squared_norms(signs.T))
    signs /= np.where(norms > 0, norms, 1)[:, None]
    correlation = signs @ signs.T
    np.fill_diagonal(correlation, 1)
    return correlation


def _inverse_root(matrix: Floats) -> Floats:
    """Return ``W`` such that ``W.T @ W`` is the pseudo-inverse of a correlation matrix."""
    values, vectors = np.linalg.eigh(matrix)
    seen = values > 1e-12
    return vectors[:, seen].T / np.sqrt(values[seen, None])
