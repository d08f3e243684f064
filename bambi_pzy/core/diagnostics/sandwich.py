"""The sandwich adjustment of Yang, Wang and He (2016) for a working likelihood."""

import numpy as np

from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.linalg import gram, matrix_power, squared_norms
from bambi_pzy.core.numerics.robust import MAD_TO_SD, median
from bambi_pzy.core.weighting.power import weight_decay
from bambi_pzy.core.weighting.result import LOW_WEIGHT
from bambi_pzy.core.weighting.settings import Settings

LEAST_VARIANCE = 0.1  # as a share of the posterior's; an estimate below it is mostly noise
LEAST_CURVATURE = 0.5  # likewise; one row on the edge of rejection can seem to take all of it


def sandwich_draws(
    draws: Floats,
    columns: Floats,
    y: Floats,
    likelihood: Likelihood,
    sigma: float,
    settings: Settings,
    clusters: Integers | None = None,
) -> Floats:
    """Stretch draws about their mean, from covariance ``S`` to ``S + S (V - H) S``.

    ``V`` is the variance of the likelihood's score and ``H`` its curvature. With flat priors ``H``
    is the inverse of ``S``, which leaves the usual ``S V S``. Whatever else has narrowed the
    posterior, be it a prior or a potential, keeps its effect without having to be known.

    Parameters
    ----------
    draws : ndarray of shape (draws, columns)
    columns : ndarray of shape (columns, rows)
    y : ndarray of shape (rows,)
        The response less any offset.
    clusters : ndarray of shape (rows,), optional
        Codes from 0 up. Rows with the same code may be correlated.
    """
    mean = draws.mean(axis=0)
    white, upper = np.linalg.qr(draws - mean)
    axes = upper @ columns / np.sqrt(len(draws) - 1)  # the posterior is a standard normal on these
    noise, rate = likelihood.noise, likelihood.scale_weights / sigma
    error = (y + likelihood.shifts - mean @ columns) * rate
    width = np.sqrt(squared_norms(axes)) * rate + 1e-300  # the posterior sd of each error

    curvature = likelihood.exponents * rate**2 * noise.curvature(error, width).mean(axis=0)
    scores = likelihood.exponents * rate * noise.score(error)
    counts = likelihood.response.counts
    counts = np.ones(len(y)) if counts is None else np.maximum(counts, 1e-300)
    # A row's own pull shrinks its residual by its hat value (MacKinnon and White, 1985). Under
    # Laplace noise that leaves the size of its score as it is.
    if clusters is None:
        hat = (noise.degree - 1) * curvature * squared_norms(axes) / counts
        variance = gram(axes, (scores**2).mean(axis=0) / counts / (1 - np.minimum(hat, 0.9)) ** 2)
    else:
        totals = np.array([np.bincount(clusters, axis * scores.mean(axis=0)) for axis in axes])
        variance = gram(totals, _cluster_inflation(axes, curvature, clusters, totals))

    # A shift of the fit moves the weights in its own favour, which adds to its variance.
    residual, weights = (y - mean @ columns) / likelihood.scale, likelihood.weights
    ordinary = weights >= LOW_WEIGHT * weights.max()
    scale = (
        MAD_TO_SD * median(np.abs(residual + likelihood.shifts[0] / likelihood.scale)[ordinary])
        + 1e-300
    )
    decay = weight_decay(weights**noise.degree, residual / scale, settings, noise) / scale
    pull = np.abs(noise.score(residual / sigma)) / sigma / likelihood.scale**2
    lost = gram(axes, (likelihood.power or 1) * counts * decay * pull)
    identity = np.eye(len(axes))
    feedback = matrix_power(identity - lost, -1, LEAST_CURVATURE)
    stretch = matrix_power(identity + variance - gram(axes, curvature), 0.5, LEAST_VARIANCE)
    return mean + white @ stretch @ feedback @ upper


def _cluster_inflation(
    axes: Floats, curvature: Floats, clusters: Integers, totals: Floats
) -> Floats:
    """Return ``1 / (1 - h)²`` for each cluster's hat value ``h`` along its own score."""
    directions = totals / (np.sqrt(squared_norms(totals)) + 1e-300)
    along = np.einsum("ji,ji->i", axes, directions[:, clusters])
    hat = np.bincount(clusters, curvature * along**2)
    return (1 - np.minimum(hat, 0.5)) ** -2.0
