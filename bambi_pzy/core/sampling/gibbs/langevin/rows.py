"""Each row's loss and its slopes, for either noise and any kind of response."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.noise import CERTAIN
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.numerics.special import laplace_log_cdf, normal_log_cdf

# A *fit* is an array of shape (5, rows). RATE is one over the row's scale. LOSS is minus its
# log-likelihood, less the part that is linear in log sigma. PULL and STRETCH are the slopes of
# minus the loss, in mu and in log sigma. They only steer steps, so the pull may be smoothed.
RESIDUAL, RATE, LOSS, PULL, STRETCH = range(5)


class Rows(NamedTuple):
    """The form of each row's likelihood.

    The first rows have a density, and the last have the mass of an interval: a censored row in
    place of its density, and a truncated row beside it, with a negative exponent.
    """

    has_kink: bool
    exponents: Floats  # (rows with a density,)
    steepness: Floats  # (rows,): of the ramp that stands in for the jump in a kink's pull
    mass_exponents: Floats  # (rows with a mass,)
    lower: Floats  # (rows with a mass,): the interval's finite ends, less the response
    upper: Floats
    tilt: float  # the noise's, which only rows with a density can have


@kernel
def score_rows(rows: Rows, fit: Floats, start: int, end: int) -> None:
    """Complete ``fit[:, start:end]`` from its residuals and rates."""
    residual, rate = fit[RESIDUAL, start:end], fit[RATE, start:end]
    loss, pull, stretch = fit[LOSS, start:end], fit[PULL, start:end], fit[STRETCH, start:end]
    exponents, steepness = rows.exponents[start:end], rows.steepness[start:end]
    tilt = rows.tilt
    for i in range(len(exponents)):
        z = residual[i] * rate[i]
        score = min(max(z * steepness[i], -1.0), 1.0) + tilt if rows.has_kink else z
        size = exponents[i] * (abs(z) + tilt * z if rows.has_kink else z * z)
        pull[i], stretch[i] = exponents[i] * score * rate[i], size
        loss[i] = size if rows.has_kink else size / 2
    for i in range(len(exponents), len(loss)):
        loss[i] = pull[i] = stretch[i] = 0

    first = fit.shape[1] - len(rows.lower) - start
    for i in range(max(first, 0), len(loss)):
        own, k = np.uintp(i), np.uintp(i - first)
        lower = (residual[own] + rows.lower[k]) * rate[own]
        upper = (residual[own] + rows.upper[k]) * rate[own]
        value, by_shift, by_scale = _log_mass(rows.has_kink, lower, upper)
        loss[own] -= rows.mass_exponents[k] * value
        pull[own] -= rows.mass_exponents[k] * by_shift * rate[own]
        stretch[own] -= rows.mass_exponents[k] * by_scale


@inline_kernel
def _log_mass(has_kink: bool, lower: float, upper: float) -> tuple[float, float, float]:
    """Return an interval's log mass, and its slopes as both ends shift and as both are scaled."""
    # The interval is mirrored into the lower tail, where the difference keeps its precision.
    sign, near, far = (-1.0, -lower, -upper) if lower + upper > 0 else (1.0, upper, lower)
    value, slope = laplace_log_cdf(near) if has_kink else normal_log_cdf(near)
    if far < min(near, 0.0) - CERTAIN:  # the far end cuts off nothing
        return value, sign * slope, near * slope
    far_value, far_slope = laplace_log_cdf(far) if has_kink else normal_log_cdf(far)
    kept = max(-np.expm1(far_value - value), 1e-300)
    slope, far_slope = slope / kept, far_slope * (1 - kept) / kept
    return value + np.log(kept), sign * (slope - far_slope), near * slope - far * far_slope
