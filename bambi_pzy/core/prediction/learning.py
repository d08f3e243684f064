"""Learning the errors of a fit from its residuals."""

from dataclasses import replace

import numpy as np

from bambi_pzy.core.likelihood.linear import Coefficients
from bambi_pzy.core.likelihood.noise import BLOCK_VALUES
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats, blocks
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.prediction.error_law import ErrorLaw
from bambi_pzy.core.prediction.law_fit import Tally, fit_law
from bambi_pzy.core.prediction.predictive import Learnt, Predictive
from bambi_pzy.core.weighting.adjustment import jitter_of
from bambi_pzy.core.weighting.columns.copies import shares_of
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import RobustAnalysis

# Residuals at posterior draws have the spread of true errors, where those at the mean run small.
# So many residuals, from up to so many pairs of draws, leave a score no Monte Carlo noise to see.
ENOUGH_RESIDUALS, MOST_PAIRS = 8000, 32
FAR_SHARE = 0.005  # of normally distributed rows count as far
BAND_RATIO = 2  # between the leverages at the two ends of a band
PRIOR_ROWS = np.array([1.0, 0.25, 0.05])  # ordinary, misrecorded and gross ones, in each band
EM_STEPS = 15
MOST_FAR_ROWS = 20_000  # give a large band's shares to the second digit


@serial_blas()
def learn_errors(
    problem: Problem, weighting: RobustAnalysis, coefficients: Coefficients, sigma: Floats
) -> Learnt | None:
    """Learn the error law from the near rows, and then the shares of the far rows' explanations.

    Parameters
    ----------
    problem, weighting : Problem, RobustAnalysis
        The rows that were fitted, and their weights.
    coefficients : Coefficients
        The posterior draws.
    sigma : ndarray of shape (rows,) or (1,)
        The posterior's geometric mean. Predictions add its spread, so the law must not hold it.

    Returns
    -------
    Learnt or None
        None for the published model, whose errors are Laplace.
    """
    if not weighting.settings.adjust:
        return None
    n, rows, response = len(problem.y), problem.rows, problem.observed
    leverage, weights = (
        weighting.rows.leverage,
        weighting.rows.predictive_weight / weighting.rows.scale,
    )
    if len(weighting.copies):
        response = replace(response, counts=shares_of(weighting.copies, n))
    pairs = int(np.clip(ENOUGH_RESIDUALS // (2 * n), 1, MOST_PAIRS))
    # A quantile's draws vary far more than its fit shrinks the residuals, and would blur the law.
    quantile = weighting.settings.quantile
    few = coefficients.mean if quantile else coefficients.map(lambda own: _antithetic(own, pairs))
    sigma, geometry = np.broadcast_to(sigma, n), weighting.law.geometry
    limit = max(weighting.law.cutoff, geometry.limit(FAR_SHARE))
    is_far = leverage > limit

    # A rounded response is spread over its cells, or the law would shrink onto its values.
    jitter, tally = jitter_of(response, weighting), Tally()
    shifts = np.broadcast_to(0.0, (1, n)) if jitter is None else jitter
    for block in blocks(n, max(BLOCK_VALUES // (2 * pairs), 1)):
        mu, rate, own = (
            few.at(rows.take(block)),
            weights[block] / sigma[block],
            response.take(block),
        )
        counts = own.frequencies * ~is_far[block] / (len(mu) * len(shifts))
        for shift in shifts[:, block]:
            _count(tally, replace(own, y=own.y + shift, counts=counts), mu, rate)
    fit = fit_law(tally, quantile)

    count = int(np.log(max(leverage.max() / limit, 1)) / np.log(BAND_RATIO)) + 2
    prior = PRIOR_ROWS + np.array([0, 0, ErrorLaw.of(fit.numbers).gross])  # as near rows have
    edges = limit * float(BAND_RATIO) ** np.arange(count)
    learnt = Learnt(*fit, edges, np.tile(prior[:, None], count))
    if not len(far := np.flatnonzero(is_far)):
        return learnt
    stride = -(-len(far) // MOST_FAR_ROWS)
    far = far[np.argsort(leverage[far])][stride // 2 :: stride]
    # The fit is less sure of far rows, so they take more draws.
    pairs = int(np.clip(ENOUGH_RESIDUALS // (2 * len(far)), 1, 8 * MOST_PAIRS))
    few = coefficients.map(lambda draws: _antithetic(draws, pairs))
    rows, response = rows.take(far), response.take(far)
    predictive = Predictive(few.at(rows), sigma[None, far], weights[far], learnt)
    predictive = predictive.with_far_rows(rows, few, geometry, leverage[far])
    return replace(learnt, band_counts=_band_counts(predictive, response, stride))


def _antithetic(draws: Floats, pairs: int) -> Floats:
    """Return some evenly spaced draws, and their mirror images about the mean of all."""
    some = draws[np.linspace(0, len(draws) - 1, pairs).astype(int)]
    return np.concatenate([some, 2 * draws.mean(axis=0) - some])


def _count(tally: Tally, response: Response, mu: Floats, rate: Floats) -> None:
    """Add each row's terms of the law's likelihood: a density or a tail, over any truncation."""
    errors, counts, side = (response.y - mu) * rate, response.frequencies, response.censoring
    if side is not None:
        rows = side != 0
        ends = errors[:, rows], np.broadcast_to(side[rows] * np.inf, errors[:, rows].shape)
        tally.add_intervals(np.minimum(*ends), np.maximum(*ends), counts[rows])
        counts = counts * ~rows
    if response.lower is not None and response.upper is not None:
        tally.add_intervals((response.lower - mu) * rate, (response.upper - mu) * rate, -counts)
    tally.add_errors(errors, counts)


def _band_counts(predictive: Predictive, response: Response, stride: int) -> Floats:
    """Share the far rows out among their explanations, band by band, by the EM algorithm.

    Each row stands for ``stride`` rows.
    """
    assert predictive.learnt
    assert predictive.far
    prior, bands = predictive.learnt.band_counts, predictive.far.bands
    densities, counts = predictive.mean_densities(response), prior
    cells = (bands + prior.shape[1] * np.arange(3)[:, None]).ravel()
    for _ in range(EM_STEPS):
        joint = counts.take(bands, axis=1) * densities
        joint *= stride * response.frequencies / joint.sum(axis=0)
        counts = prior + np.bincount(cells, joint.ravel(), prior.size).reshape(prior.shape)
    return counts
