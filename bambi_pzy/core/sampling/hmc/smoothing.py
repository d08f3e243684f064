"""A quick stand-in for the gradient of the sum of absolute residuals, with ramps for its jumps.

It only steers proposals, so its errors cost speed and never exactness. Within the shortlist's
limit it tends to the true gradient as the bandwidth shrinks. docs/method.md has the equations.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Singles
from bambi_pzy.core.numerics.compilation import inline_kernel
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.sampling.hmc.shortlist import GRID, Shortlist, fill_gaps, linear_term

# Kinks within a quarter of a standard deviation act as one. No path goes beyond six.
BANDS = np.arange(0, 6, 0.25)


class Smoothing(NamedTuple):
    """The shape of each listed row's ramp."""

    inverse_jump: Singles  # one over the jump in the log-likelihood's slope around the row's kink
    inverse_sd: Singles  # one over the posterior sd of the row's gap
    largest_sd: float


def inverse_jumps(shortlist: Shortlist, sigma: float) -> Singles:
    """Return one over the log-likelihood's jump in slope around each listed row's kink.

    Tied responses put many kinks in one place. A ramp of the usual width over their joint jump
    would be so steep as to need tiny steps, so it is stretched past the kink by this factor.
    """
    length = shortlist.length / sigma
    jump = length.copy()
    for start, stop in pairwise(np.unique(np.searchsorted(shortlist.reach, BANDS))):
        band = shortlist.direction[start:stop]
        together = band.T * length[start:stop] @ band
        jump[start:stop] = np.einsum("ij,ij->i", band @ together, band)
    return (1 / np.maximum(jump, 1e-6)).astype(np.float32)


def smoothing_for(shortlist: Shortlist, inverse_jump: Singles, axes: Floats) -> Smoothing:
    """Scale the ramps to a posterior in which ``u`` has the covariance ``axes @ axes.T``."""
    sd = np.sqrt(squared_norms(axes.T @ shortlist.direction.T))
    sd[shortlist.length == 0] = 1  # the rows that pad a batch have no direction
    return Smoothing(inverse_jump, (1 / sd).astype(np.float32), float(sd.max(initial=1e-300)))


@inline_kernel
def smoothed_sum(
    shortlist: Shortlist,
    smoothing: Smoothing,
    u: Floats,
    bandwidth: float,
    gradient: Floats,
    gap: Singles,
) -> float:
    """Return roughly the sum, and fill in a gradient with a ramp at each kink.

    A ramp starts ``bandwidth`` posterior standard deviations before its kink. Rows that are
    unlikely to have changed sign are left out. ``gap`` is scratch.
    """
    p, coarse, length = len(shortlist.slope), shortlist.coarse_direction, shortlist.coarse_length
    inverse_jump, inverse_sd = smoothing.inverse_jump, smoothing.inverse_sd
    total, radius = linear_term(shortlist, u, gradient)

    # Along any one direction, u has typically gone radius / sqrt(p). Short steps need a more
    # accurate gradient, so a small bandwidth looks further.
    likely = radius * min((1.8 + 0.15 / bandwidth / bandwidth) / np.sqrt(p), 1)
    near = fill_gaps(shortlist, u, likely + bandwidth * smoothing.largest_sd, gap)
    zero, one = np.float32(0), np.float32(1)
    inverse_bandwidth, past = np.float32(1 / bandwidth), zero
    for i in range(near):
        past -= length[i] * min(gap[i], zero)
    for i in range(near):
        rate = inverse_bandwidth * inverse_sd[i]
        ramp = max(one - gap[i] * rate, zero) * min(inverse_jump[i] * rate, one)
        gap[i] = length[i] * min(ramp, one + one)
    for j in range(0, p, 3):
        a = b = c = zero
        for i in range(near):
            a += coarse[j, i] * gap[i]
            b += coarse[j + 1, i] * gap[i]
            c += coarse[j + 2, i] * gap[i]
        gradient[j] += shortlist.longest / GRID * a
        gradient[min(j + 1, p - 1)] += shortlist.longest / GRID * b
        gradient[min(j + 2, p - 1)] += shortlist.longest / GRID * c
    return total + 2 * shortlist.longest * np.float64(past)
