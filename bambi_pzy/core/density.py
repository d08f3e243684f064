"""The Laplace distribution of a row, for arrays of shape (draws, rows).

They are stored with each row's draws together, as Bambi's are: summaries run along the draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bambi_pzy.core.arrays import Floats, Integers, blocks

FEWEST_DRAWS_TO_SMOOTH = 25


@dataclass(frozen=True)
class Response:
    """Observed values, and whatever modifies their likelihood. Each array has one value a row.

    ``censoring`` is -1 where the true value lies below ``y`` and 1 where it lies above. ``lower``
    and ``upper`` are truncation bounds. ``counts`` multiply the log-likelihood.
    """

    y: Floats
    censoring: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    counts: Floats | None = None

    def take(self, rows: Integers) -> Self:
        """Return the response of some rows."""
        values = (getattr(self, field.name) for field in fields(self))
        y, *rest = (None if value is None else value[rows] for value in values)
        return type(self)(np.asarray(y), *rest)

    def log_likelihood(self, mu: Floats, sigma: Floats, weights: Floats) -> Floats:
        """Score each row under ``Laplace(mu, sigma / weights)``. ``sigma`` may have one column."""
        result, log_sigma = np.empty(mu.shape, order="F"), np.log(sigma)
        for rows in _row_blocks(mu):
            centre, rate = mu[:, rows], np.divide(weights[rows], _of_rows(sigma, rows), order="F")
            constant = np.subtract(np.log(weights[rows] / 2), _of_rows(log_sigma, rows), order="F")
            if self.lower is not None and self.upper is not None:
                centre, below, above = _truncate(centre, rate, self.lower[rows], self.upper[rows])
                constant = constant - np.log(below + above)
            error = (self.y[rows] - centre) * rate
            value = np.subtract(constant, np.abs(error), out=result[:, rows])
            if self.censoring is not None:
                side = self.censoring[rows]
                np.copyto(value, _log_tail(error * side), where=side != 0)
            if self.counts is not None:
                value *= self.counts[rows]
        return result

    def fair_log_likelihood(
        self, mu: Floats, sigma: Floats, weights: Floats, predictive_weights: Floats
    ) -> Floats:
        """Return the fitted log-likelihood, shifted so that PSIS-LOO gives the predictive score.

        A weight that has seen its own response makes the fitted likelihood too generous as a
        score, yet leave-one-out importance ratios must come from it. A constant for each row
        leaves the ratios as they are and sets the score right.
        """
        fitted = self.log_likelihood(mu, sigma, weights)
        differing = np.flatnonzero(weights != predictive_weights)
        for block in blocks(len(differing), 256):
            rows = differing[block]
            scale = _of_rows(sigma, rows)
            honest = self.take(rows).log_likelihood(mu[:, rows], scale, predictive_weights[rows])
            own = fitted[:, rows]
            ratios = _log_importance_weights(own.T).T
            fitted[:, rows] += logsumexp(ratios + honest, axis=0) - logsumexp(ratios + own, axis=0)
        return nudge_constant_rows(fitted)


def nudge_constant_rows(log_likelihood: Floats) -> Floats:
    """Change one draw by rounding in rows that never vary, such as those counted zero times.

    ArviZ's importance sampling raises an error on such rows. The array is changed in place.
    """
    some = log_likelihood[:: max(len(log_likelihood) // 8, 1)]
    flat = (some == log_likelihood[-1]).all(axis=0)
    log_likelihood[0, flat] -= np.maximum(np.abs(np.spacing(log_likelihood[0, flat])), 1e-12)
    return log_likelihood


def draw_responses(
    rng: np.random.Generator,
    mu: Floats,
    sigma: Floats,
    weights: Floats,
    bounds: tuple[float, float] | None = None,
) -> Floats:
    """Draw from ``Laplace(mu, sigma / weights)``, within ``bounds`` if given."""
    result = np.empty(mu.shape, order="F")
    for rows in _row_blocks(mu):
        centre, scale = mu[:, rows], np.divide(_of_rows(sigma, rows), weights[rows], order="F")
        if bounds is None:
            noise = rng.standard_exponential(centre.T.shape).T
            noise -= rng.standard_exponential(centre.T.shape).T
        else:
            centre, below, above = _truncate(centre, 1 / scale, *bounds)
            mass = rng.uniform(-below, above)
            noise = -np.sign(mass) * np.log1p(-2 * np.abs(mass))
        np.add(centre, noise * scale, out=result[:, rows])
    return result


def _row_blocks(mu: Floats) -> Iterator[slice]:
    return blocks(mu.shape[1], max(32768 // len(mu), 1))


def _of_rows(values: Floats, rows: slice | Integers) -> Floats:
    return values if values.shape[1] == 1 else values[:, rows]


def _truncate(
    mu: Floats, rate: Floats, lower: Floats | float, upper: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Return a centre within the bounds, and the mass kept on each side of it.

    Exponential tails have no memory, so moving ``mu`` up to a bound changes nothing.
    """
    centre = np.clip(mu, lower, upper)
    return centre, -np.expm1((lower - centre) * rate) / 2, -np.expm1((centre - upper) * rate) / 2


def _log_tail(error: Floats) -> Floats:
    """Return the log chance that a standard Laplace variable exceeds ``error``."""
    return np.where(error > 0, -error - np.log(2), np.log1p(-np.exp(-np.abs(error)) / 2))


def _log_importance_weights(log_likelihood: Floats) -> Floats:
    """Return leave-one-out log weights for (rows, draws), smoothed wherever they vary."""
    ratios = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    varied = np.count_nonzero(ratios > -1e-9, axis=1) < min(ratios.shape[1] // 5, 45)
    if varied.any() and ratios.shape[1] >= FEWEST_DRAWS_TO_SMOOTH:
        ratios[varied] = array_stats.psislw(log_likelihood[varied])[0]
    return ratios
