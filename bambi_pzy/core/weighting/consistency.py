"""The consistency factor, which keeps ``sigma`` a mean absolute residual under normal noise.

A normal fit estimates a standard deviation. ``√(2/π)`` of that is the mean absolute residual only
if the noise is normal, and the weights cut its tails besides. A gap of 1% is enough to decide LOO
between two fits of a large table, since an outlier scores about ``-|residual| / sigma``.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.noise import SIGMA_TO_SD, Laplace, Normal
from bambi_pzy.core.weighting.result import Weights

LIMITS = 0.5, 2.0  # reached only if most rows lie exactly on the fit


def find_consistency(
    weights: Weights, errors: Floats, jitter: Floats, censoring: Floats | None, sample: Integers
) -> float:
    """Return the ``sigma`` that Laplace noise would find in some errors, over normal noise's.

    Parameters
    ----------
    errors, jitter : ndarray of shape (rows,)
        The pilot's errors with the jitter, as Laplace noise is fitted, and the jitter alone.
    sample : ndarray
        The rows that give the centres. An error in those is of second order.
    """
    w = weights.weights if censoring is None else weights.weights * (censoring == 0)
    if not (w[sample] ** 2).any():
        return 1.0
    shares = w / weights.predictive_weight
    absolute = w @ np.abs(errors - Laplace().centre(errors[sample], w[sample])) / shares.sum()
    centred = w * (errors - Normal().centre(errors[sample], w[sample] ** 2))
    variance = (centred @ centred - w**2 @ jitter**2) / (shares @ shares)
    return float(np.clip(SIGMA_TO_SD * absolute / np.sqrt(max(variance, 1e-300)), *LIMITS))
