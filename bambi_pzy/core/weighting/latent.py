"""Stand-ins for the normal errors that censoring hides and that truncation distorts.

Errors and bounds are measured from the fit, in its scales.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.noise import normal_log_mass
from bambi_pzy.core.rounding import GOLDEN

AT_A_BOUND = 2.5  # the most that lying on a truncation bound can count against a row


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
    return np.clip(values, np.minimum(error, -AT_A_BOUND), np.maximum(error, AT_A_BOUND))
