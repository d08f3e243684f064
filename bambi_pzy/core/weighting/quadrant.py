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
from bambi_pzy.core.weighting.leverage.scatter import inverse_root, sign_correlation
from bambi_pzy.core.weighting.pilot.rounds import Pilot
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import Outcome


def quadrant_weights(problem: Problem, geometry: Geometry, pilot: Pilot, k: float) -> Outcome:
    """Weight each row by the paper's law of its joint distance."""
    copies = copies_of(problem.predictors, problem.y, problem.counts)
    rows = np.repeat(np.arange(len(copies)), copies)
    geometry, leverage, distances, residual = _distances(problem, geometry, pilot, rows)
    law = PredictiveLaw(geometry, cutoff(distances[rows], k), 1.0, pilot.relative)
    return Outcome(law.at(distances), leverage, residual, distances, law)


def _distances(
    problem: Problem, geometry: Geometry, pilot: Pilot, rows: Integers
) -> tuple[Geometry, Floats, Floats, Floats]:
    """Return the geometry of some rows, and every row's two distances and residual."""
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
    joint = np.vstack([_response(problem, columns, pilot, rows), cloud])
    correlation = sign_correlation(np.where(np.abs(joint) < 1e-12, 0, joint)[:, rows])
    inner, outer = inverse_root(correlation[1:, 1:]), inverse_root(correlation)
    geometry = replace(geometry, whitener=MAD_TO_SD * inner)

    leverage = geometry.distance(problem.predictors)
    excess = squared_norms(outer @ joint) - squared_norms(inner @ cloud)
    if problem.censoring is not None:
        excess[(problem.censoring != 0) & (pilot.residual == 0)] = 0
    side = np.sign(joint[0] - correlation[0, 1:] @ inner.T @ inner @ cloud)
    # The excess can be negative only when the signs are collinear.
    distances = np.sqrt(np.maximum(leverage**2 + excess, 0))
    return geometry, leverage, distances, side * np.sqrt(np.maximum(excess, 0))


def _response(problem: Problem, columns: Columns, pilot: Pilot, rows: Integers) -> Floats:
    """Return the response in raw MADs, less the part that continuous predictors cannot see."""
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
