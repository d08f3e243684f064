"""The posterior's mode and a normal approximation about it, which set the sampler's axes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from bambi_pzy.core.arrays import Floats, gram, kernel, subtract_fit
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
    design, y, basis = regression.design, regression.residual, regression.basis
    p, n = design.shape
    step, loss = np.zeros(p), SmoothAbsolute(n)
    residual = np.empty(n)
    total = subtract_fit(y, step, design, residual)
    for iteration in range(60):
        log_sigma, log_sigma_sd = _log_sigma_mode(*regression.sigma_prior, n, total)
        sigma = np.exp(log_sigma)
        loss.move_to(residual, np.sqrt(sigma * total * p) / n)

        coefficients = regression.start + basis @ step
        tightness = np.sqrt(prior_precision(regression.priors, coefficients))
        prior_root = tightness[:, None] * basis
        strain = tightness * (coefficients - regression.priors[:, LOCATION])
        root = _covariance_root(gram(design, loss.curvature) / sigma, prior_root)
        move = (design @ loss.slope / sigma - strain @ prior_root) @ root

        # Smoothing can cost about a nat a coefficient. A step that loses more has overshot.
        allowed = total / sigma + strain @ strain / 2 + 2 * p
        for share in (*0.25 ** np.arange(20), 0.0):
            change = share * root @ move
            total = subtract_fit(y, step + change, design, residual)
            new_strain = min(math.hypot(*strain + prior_root @ change), 1e150)
            if total / sigma + new_strain**2 / 2 <= allowed:
                break
        step += change
        if iteration >= 2 and math.hypot(*move) < math.sqrt(p) / 2:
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
