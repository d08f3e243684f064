"""The normal errors that censoring hides and that truncation distorts.

Errors and bounds are measured from the fit, in its scales.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bambi_pzy.core.likelihood.noise import normal_log_mass
from bambi_pzy.core.likelihood.rounding import GOLDEN
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import FITS
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised


def tobit(design: Regressors, y: Floats, side: Floats, relative: Floats) -> tuple[Floats, float]:
    """Return the fitted values and the sd of a normal regression with censoring on each ``side``.

    The likelihood is concave in ``1 / sd`` and ``fitted / sd`` (Olsen, 1978), so Newton's method
    needs no more than least squares to start from.
    """
    cut, freedom = side != 0, max(int(np.sum(side == 0)) - design.rank, 1)
    fitted = design.step(relative**-2, y / relative**2)
    sd = np.sqrt(np.sum(((y - fitted) / relative) ** 2) / freedom)
    for _ in range(30 if cut.any() and sd > 1e-9 else 0):
        error = (y - fitted) / sd / relative
        bound = (side * error).clip(-30, 30)
        hazard = np.exp(-(bound**2) / 2 - log_ndtr(-bound)) / np.sqrt(2 * np.pi)
        score = np.where(cut, side * hazard, error) / relative
        curvature = (np.where(cut, hazard * (hazard - bound), 1) + 1e-8) / relative**2

        # The step in 1 / sd, with the coefficients eliminated.
        free, along = design.step(curvature, score), design.step(curvature, curvature * y)
        step = freedom * sd - y @ (score - curvature * free)
        step /= freedom * sd**2 + (curvature * y) @ (y - along)
        step = max(step, -0.5 / sd)
        previous, new = fitted, 1 / (1 / sd + step)
        fitted, sd = new * (fitted / sd + free + step * along), new
        if np.mean((fitted - previous) ** 2) < 1e-6 * sd**2:
            break
    return fitted, float(sd)


def latent_errors(data: Standardised, observed: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return how far each row is at odds with a fit, and a stand-in for its normal error.

    ``observed`` holds the errors of the responses as given, and ``noise`` each row's scale.
    """
    problem, side = data.problem, data.problem.sides
    if problem.margins is not None:
        error = latent = untruncated(observed, *observed + problem.margins / data.unit / noise)
    else:
        latent = np.where(side == 0, observed, side * beyond(side * observed))
        # A censored row is at odds with a fit only if that lies on the wrong side of its bound.
        error = np.where(side * observed < 0, 0, observed)
    return error, latent


def beyond(bound: Floats) -> Floats:
    """Spread standard normal values over the range above each bound, evenly and repeatably."""
    rank = np.argsort(np.argsort(bound))
    quantile = 0.01 + 0.98 * (rank * GOLDEN % 1)
    near = np.minimum(bound, 10)  # farther out, the tail lies at the bound
    return bound - near - ndtri_exp(log_ndtr(-near) + np.log(quantile))


def untruncated(error: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the standard normal values with the quantiles that ``error`` has between bounds."""
    total = normal_log_mass(lower, upper)
    below, above = normal_log_mass(lower, error) - total, normal_log_mass(error, upper) - total
    size = ndtri_exp(np.minimum(np.minimum(below, above), np.log(0.5)))
    values = np.where(below < above, size, -size)
    # Lying on a bound does not make a row an outlier.
    return np.clip(values, np.minimum(error, -FITS), np.maximum(error, FITS))
