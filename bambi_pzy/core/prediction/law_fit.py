"""Fitting the error law to a fit's scaled residuals, by the mode of its posterior.

The residuals are first counted on a grid, so the search costs the same for any number of rows.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.prediction.error_law import ErrorLaw

# Normal priors of the five numbers of `ErrorLaw.of`. A small table gets nearly normal errors whose
# mean size is sigma: nu is about 22, and 2 errors in 1,000 are gross.
PRIOR_MEAN = np.array([0.0, 0.15, 0.0, 3.0, -5.5])
PRIOR_SD = np.array([0.5, 0.3, 0.15, 1.3, 1.5])

# The grid is even in asinh(error). Its spacing adds 0.04% to a variance, and its end lies where
# only a gross error can.
SPACING, HALF_GRID = 0.05, 300
GRID = np.sinh(SPACING * np.arange(-HALF_GRID, HALF_GRID + 1))
BOUNDS = np.concatenate([[-np.inf], GRID[1:-1], [np.inf]])

STEP = 1e-3  # of the finite differences
TOLERANCE = 0.005  # nats that a further Newton step would gain
MOST_EVALUATIONS = 100  # about six are usual
_AXES, _PAIRS = np.eye(5), np.array([*combinations(range(5), 2)]).T
_STENCIL = STEP * np.vstack([np.zeros(5), _AXES, -_AXES, _AXES[_PAIRS].sum(axis=0)])


class Tally:
    """Weighted counts of errors on the grid, and of intervals between its points."""

    def __init__(self) -> None:
        self.errors = np.zeros(len(GRID) + 1)
        self.intervals: list[tuple[Integers, Floats]] = []

    @staticmethod
    def _place(errors: Floats) -> Floats:
        return np.clip(np.arcsinh(errors) / SPACING + HALF_GRID, 0, 2 * HALF_GRID).ravel()

    def add_errors(self, errors: Floats, counts: Floats) -> None:
        """Share each of (draws, rows) between its two neighbours on the grid."""
        place = self._place(errors)
        below, counts = place.astype(np.intp), np.broadcast_to(counts, errors.shape).ravel()
        upper = counts * (place - below)
        self.errors[:-1] += np.bincount(below, counts - upper, len(GRID))
        self.errors[1:] += np.bincount(below, upper, len(GRID))

    def add_intervals(self, lower: Floats, upper: Floats, counts: Floats) -> None:
        """Count intervals of shape (draws, rows). A negative count divides by their chance."""
        first = np.rint(self._place(lower)).astype(np.intp).clip(max=len(GRID) - 2)
        last = np.maximum(np.rint(self._place(upper)).astype(np.intp), first + 1)
        counts = np.broadcast_to(counts, lower.shape).ravel()
        self.intervals.append((first * len(GRID) + last, counts))

    def log_likelihood(self) -> Callable[[ErrorLaw], Floats]:
        """Return the log-likelihood, as a function of laws with parameters of shape (laws, 1)."""
        used = np.flatnonzero(self.errors)
        errors, counts = GRID[used], self.errors[used]
        if not self.intervals:
            return lambda laws: laws.log_pdf(errors) @ counts
        codes, masses = map(np.concatenate, zip(*self.intervals, strict=True))
        codes, which = np.unique(codes, return_inverse=True)
        bounds, masses = BOUNDS[np.array(np.divmod(codes, len(GRID)))], np.bincount(which, masses)
        return lambda laws: laws.log_pdf(errors) @ counts + laws.log_chance(*bounds) @ masses


class LawFit(NamedTuple):
    """The five ``numbers`` of an error law, and how uncertain its shape is.

    ``shape_axes`` has shape (3, 5). Its rows are steps of one posterior sd in the skew, nu and the
    gross share, along which the mode and the scale follow.
    """

    numbers: Floats
    shape_axes: Floats


def fit_law(tally: Tally, quantile: float | None = None) -> LawFit:
    """Find the posterior mode by Newton's method, with steps halved until they go uphill.

    With a ``quantile``, it is the best law that has exactly that share of ordinary errors below 0.
    """
    log_likelihood = tally.log_likelihood()

    def log_posterior(points: Floats) -> Floats:
        prior = np.square((points - PRIOR_MEAN) / PRIOR_SD).sum(axis=1) / 2
        return log_likelihood(ErrorLaw.of(_pinned(points, quantile).T[..., None])) - prior

    numbers, step, best, curvature = PRIOR_MEAN, np.zeros(5), -np.inf, np.diag(PRIOR_SD**-2)
    for _ in range(MOST_EVALUATIONS):
        values = log_posterior(numbers + step + _STENCIL)
        if not values[0] > best:
            step = step / 2
            if np.abs(step).max() < STEP:
                break
            continue
        numbers, best = numbers + step, values[0]
        slope, curvature = _derivatives(values)
        step = np.linalg.solve(curvature, slope)
        if step @ slope / 2 < TOLERANCE:
            break
        step /= max(np.abs(step).max(), 1)  # a parabola is no guide beyond that
    axes = np.linalg.inv(np.linalg.cholesky(curvature))[2:]
    if quantile:
        points = _pinned(numbers + STEP * np.vstack([np.zeros(5), axes]), quantile)
        numbers, axes = points[0], (points[1:] - points[0]) / STEP
    return LawFit(numbers, axes)


def _pinned(points: Floats, quantile: float | None) -> Floats:
    """Move the modes of (laws, 5) so that a quantile, if one is given, lies at 0."""
    if quantile is None:
        return points
    return points - np.outer(ErrorLaw.of(points.T).quantile(np.array(quantile)), _AXES[0])


def _derivatives(values: Floats) -> tuple[Floats, Floats]:
    """Return the gradient and the negative Hessian, made positive, from values on the stencil."""
    ahead, behind, across = np.split(values[1:] - values[0], [5, 10])
    hessian = np.diag(ahead + behind)
    hessian[*_PAIRS] = hessian[*_PAIRS[::-1]] = across - ahead[_PAIRS].sum(axis=0)
    sizes, axes = np.linalg.eigh(hessian / STEP**2)
    sizes = np.maximum(np.abs(sizes), PRIOR_SD.max() ** -2)
    return (ahead - behind) / (2 * STEP), axes * sizes @ axes.T
