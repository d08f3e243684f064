"""The likelihood that a model is fitted by, and the distribution that it predicts with.

``mu`` and ``sigma`` have shape (draws, rows). ``sigma`` may have one column, for all rows.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from bambi_pzy.core.arrays import Floats, Integers, blocks
from bambi_pzy.core.noise import Laplace, of_rows
from bambi_pzy.core.response import Response

PREDICTIVE_NOISE = Laplace()  # the same for every model, so that LOO can compare any two
FEWEST_DRAWS_TO_SMOOTH = 25  # Pareto smoothing needs five in the tail


@dataclass(frozen=True)
class Likelihood:
    """Rows that are fitted as ``noise(mu, sigma / weights)``.

    Attributes
    ----------
    response : Response
    weights : ndarray of shape (rows,)
        They have seen the response, so they must never reach a prediction or a score.
    predictive_weights : ndarray of shape (rows,)
        The weights from the predictors alone.
    """

    response: Response
    weights: Floats
    predictive_weights: Floats
    noise: Laplace = PREDICTIVE_NOISE

    @classmethod
    def of_new_rows(cls, response: Response, predictive_weights: Floats) -> Self:
        """Return the predictive distribution of rows that no fit has seen."""
        return cls(response, predictive_weights, predictive_weights)

    def predictive(self) -> Self:
        """Return the predictive distribution of these rows."""
        return self.of_new_rows(self.response, self.predictive_weights)

    def take(self, rows: Integers) -> Self:
        """Return the likelihood of some rows."""
        return replace(
            self,
            response=self.response.take(rows),
            weights=self.weights[rows],
            predictive_weights=self.predictive_weights[rows],
        )

    def log_density(self, mu: Floats, sigma: Floats) -> Floats:
        """Return what each row contributes to the log-posterior."""
        return self.noise.log_density(self.response, mu, sigma, self.weights)

    def graph_arguments(self, mu: Any, sigma: Any) -> dict[str, Any]:
        """Return the arguments of PyMC's distribution of the noise, from the graph's tensors."""
        return self.noise.graph_arguments(self.response, mu, sigma / self.weights)

    def score_variance(self, sigma: float) -> Floats:
        """Return the variance of each row's score, the slope of its log-density in ``mu``."""
        variance, counts = self.noise.score_variance(sigma / self.weights), self.response.counts
        return variance if counts is None else variance * counts

    def fair_log_density(self, mu: Floats, sigma: Floats) -> Floats:
        """Return the log-density, shifted so that PSIS-LOO gives the predictive score.

        A weight that has seen its own response makes the fitted likelihood too generous as a
        score, yet leave-one-out importance ratios must come from it. A constant for each row
        leaves the ratios as they are and sets the score right.
        """
        fitted = self.log_density(mu, sigma)
        differing = np.flatnonzero(self.weights != self.predictive_weights)
        for block in blocks(len(differing), 256):
            rows = differing[block]
            honest = self.take(rows).predictive().log_density(mu[:, rows], of_rows(sigma, rows))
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


def _log_importance_weights(log_likelihood: Floats) -> Floats:
    """Return leave-one-out log weights for (rows, draws), smoothed wherever they vary."""
    ratios = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    varied = np.count_nonzero(ratios > -1e-9, axis=1) < min(ratios.shape[1] // 5, 45)
    if varied.any() and ratios.shape[1] >= FEWEST_DRAWS_TO_SMOOTH:
        ratios[varied] = array_stats.psislw(log_likelihood[varied])[0]
    return ratios
