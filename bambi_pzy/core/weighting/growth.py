"""How fast the noise grows with leverage: the ``g`` of ``Laplace(sigma / W(d, a, g))``."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import FITS, weight_law

# At the least, a row 50 sd out still counts 0.7. At the most, the law is twice the paper's.
GROWTHS = np.geomspace(0.02, 2, 21)
BINS = 50  # to a unit of asinh, so each is about 2% wide
FLOOR = -7  # of a log-density: one row in 1,000 is gross, and speaks for no growth


def learn_growth(leverage: Floats, sizes: Floats, counts: Floats, cutoff: float) -> float:
    """Return the lower end of its 95% likelihood interval. On no evidence that is near 0.

    Parameters
    ----------
    leverage, sizes : ndarray of shape (rows,)
        Each row's distance, and the size of its standardised residual.
    counts : ndarray of shape (rows,)
        How much each row counts.
    cutoff : float
        The ``a`` of the law. The rows within it give ``sigma``.
    """
    near, far = counts * (leverage <= cutoff), np.flatnonzero((leverage > cutoff) & (counts > 0))
    sigma = sizes.clip(max=FITS) @ near / (near.sum() + 1e-9) + 1e-9
    # Rows that are alike in both distance and size act as one, so a large table costs little.
    places = np.rint(BINS * np.arcsinh([leverage[far], sizes[far] / sigma]))
    base = places[1].max(initial=0) + 1
    which, cells = pd.factorize(places[0] * base + places[1])
    distance, size = np.sinh(np.divide(np.divmod(cells, base), BINS))
    weights = weight_law(distance, cutoff, GROWTHS[:, None])
    values = np.maximum(np.log(weights) - weights * size, FLOOR) @ np.bincount(which, counts[far])
    return float(GROWTHS[np.argmax(2 * (values.max() - values) <= chdtri(1, 0.05))])
