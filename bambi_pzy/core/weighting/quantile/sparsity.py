"""The sparsity: one over the noise's density at a quantile, which sets that quantile's variance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bambi_pzy.core.numerics.arrays import Floats, Matrix
from bambi_pzy.core.weighting.pilot.scale_fit import Sizes

# On the scale of normal scores a wider window adds little bias, and it steadies the estimate.
WIDENING = 1.5


def normal_density(score: float) -> float:
    """Return the standard normal density."""
    return float(np.exp(-score * score / 2) / np.sqrt(2 * np.pi))


def bandwidth(quantile: float, rows: float) -> float:
    """Return that of Hall and Sheather (1988) for 95% intervals, widened, in normal scores."""
    score = ndtri(quantile)
    cube = 1.5 * ndtri(0.975) ** 2 / (rows * normal_density(score) * (2 * score**2 + 1))
    return WIDENING * float(np.cbrt(cube))


def quantile_slope(errors: Floats, weights: Floats, quantile: float, width: float) -> float:
    """Return the slope of the errors' normal quantile plot at a quantile.

    Over the normal density there, it is the sparsity. Unlike Siddiqui's difference quotient on the
    scale of shares, it has no bias under normal noise, and its window cannot pass 0 or 1.

    Parameters
    ----------
    errors, weights : ndarray of shape (rows,)
    quantile : float
    width : float
        Half of the window, in normal scores. The window moves inwards if the rows end within it.
    """
    order = np.argsort(errors)
    mass = weights[order] / weights.sum()
    scores = ndtri(np.cumsum(mass) - mass / 2)
    width = min(width, np.ptp(scores) / 2)
    middle = np.clip(ndtri(quantile), scores[0] + width, scores[-1] - width)
    low, high = np.interp([middle - width, middle + width], scores, errors[order])
    return float((high - low) / (2 * width))


@dataclass(frozen=True)
class Closeness(Sizes):
    """How an error about a quantile, in bandwidths, speaks of its row's sparsity.

    The mean of a kernel is proportional to the density (Powell, 1991), so to one over the scale.
    """

    stride: float = 1.0  # a kernel's score can be far steeper than a size's, and would overshoot

    def excess(self, error: Floats) -> tuple[Floats, Floats]:
        """Return each row's score for its log scale. All rows count alike."""
        kernel = np.exp(-np.square(error.clip(-30, 30)) / 2)
        return 1 - kernel / kernel.mean(), np.ones(len(error))

    def centred(self, error: Floats, levels: Matrix) -> Floats:
        """Return the errors as they are: their centre is the quantile."""
        return error
