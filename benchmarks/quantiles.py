"""Quantile regression beside quantreg's `rq` and Bambi's `asymmetriclaplace`."""

import numpy as np
from common import as_frame
from scipy import stats

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
NOISES = {
    "Gaussian": stats.norm(),
    "t(3)": stats.t(3),
    "log-normal": stats.lognorm(1),
    "fanning": stats.norm(),
}
