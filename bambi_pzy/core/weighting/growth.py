"""How fast the noise grows with leverage: the ``g`` of ``Laplace(sigma / W(d, a, g))``."""

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import weight_law

# At the least, a row 50 sd out still counts 0.7. At the most, the law is twice the paper's.
GROWTHS = np.geomspace(0.02, 2, 21)
BINS = 50  # to a unit of asinh, so each is about 2% wide
FLOOR = -7  # of a log-density: one row in 1,000 is gross, and speaks for no growth
HALF_CHI_SQUARE = 1.92  # nats from the maximum to the end of a 95% likelihood interval


def learn_growth(
    leverage: Floats, size: Floats, counts: Floats, cutoff: float
) -> tuple[float, float]:
    """Return the lower end of its likelihood interval, and its mean under a uniform prior.

    On no evidence they are near 0 and near the paper's 1. The arrays are of the rows beyond the
    ``cutoff``, and ``size`` is that of a residual over the other rows' mean.
    """
    # Rows that are alike in both distance and size act as one, so a large table costs little.
    places = np.rint(BINS * np.arcsinh([leverage, size]))
    base = places[1].max(initial=0) + 1
    which, cells = pd.factorize(places[0] * base + places[1])
    distance, size = np.sinh(np.divide(np.divmod(cells, base), BINS))
    weights = weight_law(distance, cutoff, GROWTHS[:, None])
    values = np.maximum(np.log(weights) - weights * size, FLOOR) @ np.bincount(which, counts)
    values -= values.max()
    least = GROWTHS[np.argmax(values >= -HALF_CHI_SQUARE)]
    return float(least), float(np.average(GROWTHS, weights=GROWTHS * np.exp(values)))
