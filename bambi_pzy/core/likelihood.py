"""The likelihood that a model is fitted by, and the distribution that it predicts with.

``mu`` and ``sigma`` have shape (draws, rows). ``sigma`` may have one column, for all rows.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from arviz_stats.base import array_stats

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.doubt import DoubtfulTerm, as_noise
from bambi_pzy.core.noise import Laplace, Noise, of_rows, row_blocks
from bambi_pzy.core.response import Response

PREDICTIVE_NOISE = Laplace()  # the same for every model, so that LOO can compare any two
FEWEST_DRAWS_TO_SMOOTH = 25  # Pareto smoothing needs five in the tail
TAME_RANGE = 1.0  # nats between a row's draws; smoothing then moves its score by under 0.001


class Loss(NamedTuple):
    """The form ``-total_count log(sigma) - Σ weights · loss((y - mu[rows]) / sigma)``."""

    rows: Integers | slice
    y: Floats
    weights: Floats
    total_count: float


@dataclass(frozen=True)
class Likelihood:
    """Rows that are fitted as ``noise(mu, sigma / weights)``, or by its adjusted form.

    Adjusted, a row's density is ``noise(mu, sigma / predictive weight)`` at its jittered response,
    raised to ``power · (weight / predictive weight) ** degree``. Its pull on ``mu`` is as before,
    but a row that is set aside no longer counts towards ``sigma``.

    Attributes
    ----------
    response : Response
    weights : ndarray of shape (rows,)
        They have seen the response, so they must never reach a prediction or a score.
    predictive_weights : ndarray of shape (rows,)
        The weights from the predictors alone.
    noise : Noise
    power : float or None
        None if the likelihood is not adjusted.
    jitter : ndarray of shape (pieces, rows) or None
        Shifts of a rounded response. A row's log-density is the mean over its pieces.
    consistency : float
        What ``sigma`` is further divided by, so that it means the same under either noise.
    """

    response: Response
    weights: Floats
    predictive_weights: Floats
    noise: Noise = PREDICTIVE_NOISE
    power: float | None = None
    jitter: Floats | None = None
    consistency: float = 1.0

    @classmethod
    def of_new_rows(cls, response: Response, predictive_weights: Floats) -> Self:
        """Return the predictive distribution of rows that no fit has seen."""
        return cls(response, predictive_weights, predictive_weights)

    def predictive(self) -> Self:
        """Return the predictive distribution of these rows."""
        return self.of_new_rows(self.response, self.predictive_weights)

    def take(self, rows: Integers | slice) -> Self:
        """Return the likelihood of some rows."""
        return replace(
            self,
            response=self.response.take(rows),
            weights=self.weights[rows],
            predictive_weights=self.predictive_weights[rows],
            jitter=None if self.jitter is None else self.jitter[:, rows],
        )

    def describe(self) -> str:
        """Say in one line what is fitted."""
        power = "not adjusted" if self.power is None else f"power = {self.power:.2f}"
        ties = "" if self.jitter is None else ", ties spread over their cells"
        return f"{self.noise.name} noise, {power}{ties}"

    @property
    def scale_weights(self) -> Floats:
        """What ``sigma`` is divided by in each row's density."""
        return self.weights if self.power is None else self.consistency * self.predictive_weights

    @property
    def exponents(self) -> Floats:
        """What each row's density is raised to, its count as a weighted response included."""
        shares = self.weights / (self.weights if self.power is None else self.predictive_weights)
        exponents = shares**self.noise.degree * (self.power or 1)
        return exponents if self.response.counts is None else exponents * self.response.counts

    @property
    def shifts(self) -> Floats:
        """The jitter, or one piece of zeros."""
        return np.zeros((1, 1)) if self.jitter is None else self.jitter

    def loss(self, y: Floats) -> Loss:
        """Return the form that our samplers take, for the response less any offset."""
        weights, pieces = self.exponents, len(self.shifts)
        count = float(weights.sum())
        weights *= self.scale_weights**self.noise.degree
        if pieces == 1:
            return Loss(
                slice(None), y if self.jitter is None else y + self.jitter[0], weights, count
            )
        rows = np.tile(np.arange(len(y)), pieces)
        return Loss(rows, (y + self.shifts).ravel(), weights[rows] / pieces, count)

    def log_density(self, mu: Floats, sigma: Floats) -> Floats:
        """Return what each row contributes to the log-posterior."""
        response = self.response
        if self.power is not None:
            response = replace(response, counts=self.exponents / len(self.shifts))
        pieces = (
            self.noise.log_density(replace(response, y=y), mu, sigma, self.scale_weights)
            for y in response.y + self.shifts
        )
        return reduce(operator.iadd, pieces)

    def held_out_log_density(
        self,
        rows: Integers | slice,
        mu: Floats,
        sigma: Floats,
        doubtful: Sequence[DoubtfulTerm],
        log_ratios: Floats | None = None,
    ) -> Floats:
        """Return the predictive log-density of some rows, with doubtful terms counted as noise.

        The draws must not have seen those rows, or else ``log_ratios`` must leave each one out.
        """
        held, terms = self.take(rows).predictive(), [term.take(rows) for term in doubtful]
        parameters = of_rows(mu, rows), of_rows(sigma, rows)
        return held.log_density(*as_noise(*parameters, held.weights, terms, log_ratios))

    def fair_log_density(
        self, mu: Floats, sigma: Floats, doubtful: Sequence[DoubtfulTerm] = ()
    ) -> Floats:
        """Return the log-density, shifted so that PSIS-LOO gives the predictive score.

        The fitted likelihood has seen its own response, and may be no density at all, so it is no
        fair score. Yet leave-one-out importance ratios must come from it. A constant for each row
        leaves the ratios as they are and sets the score right.
        """
        fitted = self.log_density(mu, sigma)
        # Smoothing is slow. Without a power, few rows need a constant, and all of those get it.
        is_few = self.power is None and self.noise.degree == 1
        tame = (
            np.where(self.weights == self.predictive_weights, np.inf, 0)
            if is_few
            else np.full(len(self.weights), TAME_RANGE)
        )
        for rows in row_blocks(mu):
            own = fitted[:, rows]
            ratios = _log_importance_weights(own.T, tame[rows]).T
            honest = self.held_out_log_density(rows, mu, sigma, doubtful, ratios)
            own += _log_total(ratios + honest) - _log_total(ratios + own)
        return nudge_constant_rows(fitted)


def nudge_constant_rows(log_likelihood: Floats) -> Floats:
    """Change one draw by rounding in rows that never vary, such as those counted zero times.

    ArviZ's importance sampling raises an error on such rows. The array is changed in place.
    """
    some = log_likelihood[:: max(len(log_likelihood) // 8, 1)]
    flat = (some == log_likelihood[-1]).all(axis=0)
    log_likelihood[0, flat] -= np.maximum(np.abs(np.spacing(log_likelihood[0, flat])), 1e-12)
    return log_likelihood


def _log_importance_weights(log_likelihood: Floats, tame: Floats) -> Floats:
    """Return leave-one-out log weights for (rows, draws), smoothed if they span over ``tame``."""
    ratios = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    wide = np.flatnonzero(ratios.min(axis=1) < -tame)
    # Smoothing needs a tail without ties, which a row that is certain in many draws lacks.
    wide = wide[np.count_nonzero(ratios[wide] > -1e-9, axis=1) < min(ratios.shape[1] // 5, 45)]
    if len(wide) and ratios.shape[1] >= FEWEST_DRAWS_TO_SMOOTH:
        ratios[wide] = array_stats.psislw(log_likelihood[wide])[0]
    return ratios


def _log_total(values: Floats) -> Floats:
    """Return the log-sum-exp over the draws, in place and so several times faster than SciPy."""
    top = values.max(axis=0)
    values -= top
    return top + np.log(np.exp(values, out=values).sum(axis=0))
