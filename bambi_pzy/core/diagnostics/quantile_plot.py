"""The coordinates of a normal quantile plot, for any kind of response."""

import numpy as np
from scipy.special import ndtri

from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.pilot.latent import uncensored, untruncated


def quantile_residuals(response: Response, mu: Floats, sd: Floats) -> Floats:
    """Return residuals that are standard normal if the noise is normal, after Dunn and Smyth.

    A censored row is spread over the tail beyond its bound, and a truncated row is placed by the
    truncated distribution. For any other row this is ``(y - mu) / sd``.
    """
    residual = (response.y - mu) / sd
    if response.censoring is not None:
        residual = uncensored(residual, response.censoring)
    if response.lower is not None and response.upper is not None:
        residual = untruncated(residual, (response.lower - mu) / sd, (response.upper - mu) / sd)
    return residual


def normal_scores(values: Floats, counts: Floats | None) -> Floats:
    """Return the normal quantile at each value's rank, with each row as often as it is counted."""
    order = np.argsort(values)
    mass = np.ones(len(values)) if counts is None else counts[order]
    edge = mass[mass > 0].min() / 2  # keeps a row that is counted zero times off 0 and 1
    ranks = np.clip(np.cumsum(mass) - mass / 2, edge, mass.sum() - edge)
    scores = np.empty(len(values))
    scores[order] = ndtri(ranks / mass.sum())
    return scores
