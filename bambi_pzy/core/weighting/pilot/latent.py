"""The normal errors that censoring hides and that truncation distorts.

Errors and bounds are measured from the fit, in its scales.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bambi_pzy.core.likelihood.noise import normal_log_mass
from bambi_pzy.core.likelihood.rounding import GOLDEN
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import TAIL, WILD
from bambi_pzy.core.regression.estimators import EXACT
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.constants import MOST_STEPS


def tobit(design: Regressors, y: Floats, side: Floats, relative: Floats) -> tuple[Floats, float]:
    """Return the fitted values and the sd of a censored normal regression.

    The likelihood is concave in ``1 / sd`` and ``fitted / sd`` (Olsen, 1978), so Newton's method
    needs no more than least squares to start from.

    Parameters
    ----------
    design : Regressors
    y : ndarray of shape (rows,)
    side : ndarray of shape (rows,)
        -1 where the true response lies below ``y``, 1 where it lies above, and otherwise 0.
    relative : ndarray of shape (rows,)
        What each row's sd is multiplied by.
    """
    cut, freedom = side != 0, max(int(np.sum(side == 0)) - design.rank, 1)
    fitted = design.step(relative**-2, y / relative**2)
    sd = np.sqrt(np.sum(((y - fitted) / relative) ** 2) / freedom)
    for _ in range(MOST_STEPS if cut.any() and sd > EXACT else 0):
        error = (y - fitted) / sd / relative
        bound = (side * error).clip(-WILD, WILD)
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
    margins, side = data.problem.margins, data.problem.sides
    if margins is None:
        # A censored row is at odds with a fit only if that lies on the wrong side of its bound.
        return np.where(side * observed < 0, 0, observed), uncensored(observed, side)
    error = untruncated(observed, *observed + margins / data.unit / noise)
    return error, error


def uncensored(error: Floats, side: Floats) -> Floats:
    """Spread the censored errors over the normal tails beyond them, evenly and repeatably."""
    rows, result = np.flatnonzero(side), error.copy()
    rows = rows[np.argsort(side[rows] * error[rows])]
    bound, quantile = side[rows] * error[rows], 0.01 + 0.98 * (np.arange(len(rows)) * GOLDEN % 1)
    near = np.minimum(bound, 10)  # farther out, the tail lies at the bound
    result[rows] = side[rows] * (bound - near - ndtri_exp(log_ndtr(-near) + np.log(quantile)))
    return result


def untruncated(error: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the standard normal values with the quantiles that ``error`` has between bounds."""
    total = normal_log_mass(lower, upper)
    below, above = normal_log_mass(lower, error) - total, normal_log_mass(error, upper) - total
    size = ndtri_exp(np.minimum(np.minimum(below, above), np.log(0.5)))
    values = np.where(below < above, size, -size)
    # Lying on a bound does not make a row an outlier.
    return np.clip(values, np.minimum(error, -TAIL), np.maximum(error, TAIL))
