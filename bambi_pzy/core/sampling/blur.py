"""A quick stand-in for the gradient of the sum of absolute residuals, with ramps for its jumps.

It only steers proposals, so its errors cost speed and never exactness. Within the screen's
limit it tends to the true gradient as the blur shrinks.
"""

from itertools import pairwise

import numpy as np

from bambi_pzy.core.arrays import Floats, Singles, inline_kernel
from bambi_pzy.core.sampling.screen import GRID, Screen, fill_gaps, linear_term

BANDS = np.arange(0, 6, 0.25)  # of reach; the kinks within one band act together


def softness_of(screen: Screen, sigma: float) -> Singles:
    """Return, for each listed row, one over the log-likelihood's jump in slope around its kink.

    Tied responses can pile kinks into a wall far steeper than the posterior is wide. A ramp of
    the usual width would still take tiny steps, so it is drawn out into the wall by this factor.
    """
    length = screen.length / sigma
    jump = length.copy()
    for start, stop in pairwise(np.unique(np.searchsorted(screen.reach, BANDS))):
        band = screen.direction[start:stop]
        together = band.T * length[start:stop] @ band
        jump[start:stop] = np.einsum("ij,ij->i", band @ together, band)
    return (1 / np.maximum(jump, 1e-6)).astype(np.float32)


@inline_kernel
def blurred_sum(
    screen: Screen, softness: Singles, u: Floats, blur: float, gradient: Floats, gap: Singles
) -> float:
    """Return roughly the sum, and fill in a gradient whose ramps start ``blur`` before each kink.

    Rows that are unlikely to have changed sign are left out. ``gap`` is scratch.
    """
    p, coarse, length = len(screen.slope), screen.coarse_direction, screen.coarse_length
    total, radius = linear_term(screen, u, gradient)

    # Along any one direction, u has typically gone radius / sqrt(p).
    likely = radius * min((1.8 + 0.15 / blur / blur) / np.sqrt(p), 1)
    near = fill_gaps(screen, u, likely + blur, gap)
    zero, one = np.float32(0), np.float32(1)
    sharpness, past = np.float32(1 / blur), zero
    for i in range(near):
        past -= length[i] * min(gap[i], zero)
    for i in range(near):
        ramp = max(one - gap[i] * sharpness, zero) * min(softness[i] * sharpness, one)
        gap[i] = length[i] * min(ramp, one + one)
    for j in range(0, p, 3):
        a = b = c = zero
        for i in range(near):
            a += coarse[j, i] * gap[i]
            b += coarse[j + 1, i] * gap[i]
            c += coarse[j + 2, i] * gap[i]
        gradient[j] += screen.longest / GRID * a
        gradient[min(j + 1, p - 1)] += screen.longest / GRID * b
        gradient[min(j + 2, p - 1)] += screen.longest / GRID * c
    return total + 2 * screen.longest * np.float64(past)
