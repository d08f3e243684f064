"""The log-likelihood of training rows, as leave-one-out needs it."""

import numpy as np
from arviz_stats.base import array_stats

from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.noise import row_blocks
from bambi_pzy.core.likelihood.rounding import GOLDEN
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.prediction.predictive import Predictive

FEWEST_DRAWS_TO_SMOOTH = 25  # Pareto smoothing needs five in the tail
TAME_RANGE = 1.0  # nats between a row's draws; smoothing then moves its score by under 0.001
TIE_BREAK = 1e-12  # of a value's size: thousands of distinct floats, and no visible change


def fair_log_density(likelihood: Likelihood, predictive: Predictive) -> Floats:
    """Return the fitted log-density, shifted so that PSIS-LOO gives the predictive score.

    The fitted likelihood has seen its own response, and may be no density at all, so it is no
    fair score. Yet leave-one-out importance ratios must come from it. A constant for each row
    leaves the ratios as they are and sets the score right.
    """
    fitted = likelihood.log_density(predictive.mu, predictive.sigma)
    honest = predictive.log_density(likelihood.response)
    # Smoothing is slow. Without a power, few rows need a constant, and all of those get it.
    is_few = likelihood.power is None and likelihood.noise.has_kink
    tame = (
        np.where(likelihood.weights == likelihood.predictive_weights, np.inf, 0)
        if is_few
        else np.full(len(likelihood.weights), TAME_RANGE)
    )
    shift = -predictive.optimism(likelihood.response)
    for rows in row_blocks(fitted):
        ratios = _log_importance_weights(fitted[:, rows].T, tame[rows]).T
        shift[rows] += _log_total(ratios + honest[:, rows]) - _log_total(ratios + fitted[:, rows])
    fitted += shift
    return without_ties(fitted)


def without_ties(log_likelihood: Floats) -> Floats:
    """Make the draws of each row differ by rounding, in place, so that any choice of them does.

    ArviZ's importance sampling raises an error on a row that does not vary, as one does not that is
    counted zero times or has no weight.
    """
    ramp = TIE_BREAK * (np.arange(len(log_likelihood)) * GOLDEN % 1)
    for rows in row_blocks(log_likelihood):
        log_likelihood[:, rows] -= np.outer(1 + np.abs(log_likelihood[0, rows]), ramp).T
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
