"""The posterior's mode and a normal approximation about it, which set the sampler's axes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from bambi_pzy.core.arrays import Floats, gram, kernel
from bambi_pzy.core.regression import SmoothAbsolute
from bambi_pzy.core.sampling.priors import LOCATION, Prior, Shape, log_sigma_prior, prior_precision


@dataclass(frozen=True)
class MedianRegression:
    """``residual ~ Laplace(step @ design, sigma)``, with priors on ``start + basis @ step``.

    Attributes
    ----------
    design : ndarray of shape (columns, rows)
    residual : ndarray of shape (rows,)
    priors : ndarray of shape (columns, 4)
    """

    design: Floats
    residual: Floats
    start: Floats
    basis: Floats
    priors: Floats
    sigma_prior: Prior


class Mode(NamedTuple):
    """The mode, with ``root @ root.T`` the approximate covariance of ``step`` about it."""

    step: Floats
    residual: Floats
    root: Floats
    log_sigma: float
    log_sigma_sd: float


def find_mode(regression: MedianRegression) -> Mode:
    """Take Newton steps on the posterior, with the kinks smoothed over about its own width."""
    design, residual, basis = regression.design, regression.residual, regression.basis
    p, n = design.shape
    step, loss = np.zeros(p), SmoothAbsolute(n)
    for iteration in range(60):
        size = np.abs(residual).mean()
        log_sigma, log_sigma_sd = _log_sigma_mode(*regression.sigma_prior, n, n * size)
        sigma = np.exp(log_sigma)
        loss.move_to(residual, np.sqrt(sigma * size * p / n))

        coefficients = regression.start + basis @ step
        precision = prior_precision(regression.priors, coefficients)
        pull = precision * (regression.priors[:, LOCATION] - coefficients)
        root = _covariance_root(
            gram(design, loss.curvature) / sigma, np.sqrt(precision)[:, None] * basis
        )
        move = (design @ loss.slope / sigma + pull @ basis) @ root
        step += root @ move
        residual = regression.residual - step @ design
        if iteration >= 2 and move @ move < 0.25 * p:
            break
    return Mode(step, residual, root, log_sigma, log_sigma_sd)


def _covariance_root(curvature: Floats, prior_root: Floats) -> Floats:
    """Invert the root of the precision, without squaring the gap between data and prior."""
    norms = np.sqrt(curvature.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(curvature / norms / norms[:, None])
    data_root = np.sqrt(np.maximum(values, 1e-15))[:, None] * vectors.T * norms
    return dtrtri(np.linalg.qr(np.vstack([data_root, prior_root]), mode="r"))[0]


@kernel
def _log_sigma_mode(
    form: float, location: float, scale: float, tail: float, n: int, total: float
) -> tuple[float, float]:
    """Return the mode and sd of log sigma given the sum of absolute residuals, by bisection."""
    if form == Shape.CONSTANT.value:
        return np.log(location), 1.0
    low, high = -340.0, 340.0
    for _ in range(48):
        middle = (low + high) / 2
        if (
            total * np.exp(-middle) - n + log_sigma_prior(form, location, scale, tail, middle)[1]
            > 0
        ):
            low = middle
        else:
            high = middle
    before = log_sigma_prior(form, location, scale, tail, low - 1e-4)[1]
    after = log_sigma_prior(form, location, scale, tail, low + 1e-4)[1]
    return low, 1 / np.sqrt(total * np.exp(-low) + (before - after) / 2e-4)
