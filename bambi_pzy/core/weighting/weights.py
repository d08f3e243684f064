"""The weights of the rows, by either method."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, by_block, serial_blas
from bambi_pzy.core.robust import MAD_TO_SD, cutoff, weight_law
from bambi_pzy.core.weighting.bulk import measure_leverage
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.leverage import Geometry
from bambi_pzy.core.weighting.pilot import fit_pilot
from bambi_pzy.core.weighting.problem import LARGEST, Problem
from bambi_pzy.core.weighting.quadrant import quadrant_distances
from bambi_pzy.core.weighting.subsample import survey

type Method = Literal["mm", "quadrant"]

KINDS = ("regular", "vertical outlier", "good leverage", "bad leverage")
LOW_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights of the rows and how they came about. Its arrays are read-only.

    Attributes
    ----------
    weights : ndarray of shape (rows,)
        The weights of the likelihood, in (0, 1]. Also available as ``weight``.
    predictive_weight : ndarray of shape (rows,)
        The weights from the predictors alone, for prediction.
    leverage : ndarray of shape (rows,)
        The robust distance of the predictors.
    residual : ndarray of shape (rows,)
        The standardised residual.
    distances : ndarray of shape (rows,)
        The joint distance, ``hypot(leverage, residual)``.
    cutoff : float
        The distance at which weights begin to fall.
    location : ndarray of shape (1 + columns,)
        The robust centre of the response and of each predictor: its median, or its commonest
        value if over 30% of the rows share one.
    k, method
        The settings.
    """

    weights: Floats
    predictive_weight: Floats
    leverage: Floats
    residual: Floats
    distances: Floats
    cutoff: float
    location: Floats
    k: float
    method: Method
    geometry: Geometry = field(repr=False)
    slopes: Floats = field(repr=False)  # the pilot's, where samplers start
    noise: float = field(repr=False)  # the pilot's scale
    group_evidence: Floats = field(repr=False)  # the pilot's
    subsample: Integers = field(repr=False)  # the rows that the pilot began with

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def weight(self) -> Floats:
        """The same as ``weights``, under its name in ``weight_table``."""
        return self.weights

    @property
    def leverage_limit(self) -> float:
        """The leverage beyond which a row is called a leverage point."""
        return max(self.cutoff, self.geometry.limit(0.025))

    @property
    def residual_limit(self) -> float:
        """The size of residual beyond which a row is called an outlier."""
        return (1 + self.k) * (1 if self.method == "mm" else MAD_TO_SD)

    @property
    def kind(self) -> np.ndarray:
        """Each row's kind: regular, vertical outlier, good leverage or bad leverage."""
        outlier = np.abs(self.residual) > self.residual_limit
        return np.array(KINDS, dtype=object)[outlier + 2 * (self.leverage > self.leverage_limit)]

    def for_new_rows(self, X: Floats) -> Floats:
        """Return the predictive weights of rows ``X``, of shape (rows, columns)."""
        predictors = np.asarray(X, dtype=float).reshape(len(X), len(self.location) - 1).T
        return weight_law(self.geometry.distance(predictors), self.cutoff)


def check_settings(k: object, method: object) -> None:
    """Raise a ``ValueError`` unless ``k`` and ``method`` are valid."""
    if isinstance(k, bool) or not isinstance(k, Real) or not 0 < float(k) < math.inf:
        raise ValueError(f"'k' must be a positive, finite number, got {k!r}.")
    if not isinstance(method, str) or method not in ("mm", "quadrant"):
        raise ValueError(f"'method' must be 'mm' or 'quadrant', got {method!r}.")


@serial_blas()
def compute_weights(problem: Problem, k: float, method: Method) -> Weights:
    """Work out the weights of a problem's rows."""
    if problem.counts is not None:
        return _weights_of_repeated_rows(problem, k, method)
    problem.check()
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
    return Weights(
        weights=np.maximum(weights, 1e-200, out=weights),
        predictive_weight=predictive,
        leverage=leverage,
        residual=residual,
        distances=distances,
        cutoff=limit,
        location=np.concatenate([response.centre, geometry.columns.centre]),
        k=k,
        method=method,
        geometry=geometry,
        slopes=pilot.slopes,
        noise=pilot.scale,
        group_evidence=pilot.group_evidence,
        subsample=sample,
    )


def _check_spread(columns: Columns, names: tuple[str, ...]) -> None:
    for name, spread in zip(names, columns.spread, strict=True):
        if abs(spread) < 1 / LARGEST:
            raise ValueError(
                f"Most values of '{name}' differ by under {1 / LARGEST:g}. Rescale it."
            )


def _weights_of_repeated_rows(problem: Problem, k: float, method: Method) -> Weights:
    """Give each row the weight that it has in the table with every row repeated."""
    problem.check_values()
    repeats = problem.repeats()
    repeated = replace(problem, counts=None).take(problem.repeated_rows())
    result = compute_weights(repeated, k, method)

    def per_row(values: Floats, uncounted: Floats) -> Floats:
        return np.where(repeats > 0, values[np.cumsum(repeats) - 1], uncounted)

    # A row counted zero times is in no fit, and so has no residual.
    leverage = result.geometry.distance(problem.predictors)
    predictive = weight_law(leverage, result.cutoff)
    return replace(
        result,
        weights=per_row(result.weights, predictive),
        predictive_weight=predictive,
        leverage=leverage,
        residual=per_row(result.residual, np.zeros(len(repeats))),
        distances=per_row(result.distances, leverage),
        subsample=np.arange(len(repeats)),
    )
