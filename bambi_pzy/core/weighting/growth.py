"""How fast the noise grows with leverage: the ``g`` of ``Laplace(sigma / W(d, a, g))``."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.arrays import Floats, Mask
from bambi_pzy.core.robust import weight_law

# At the least, a row 50 sd out still counts 0.7. At the most, the law is twice the paper's.
GROWTHS = np.geomspace(0.02, 2, 21)
CLIP = 4.0  # scales under the paper's law; a wilder residual says no more about the growth
HALF_CHI_SQUARE = 1.92  # nats from the maximum to the end of a 95% likelihood interval


@dataclass(frozen=True)
class GrowthLikelihood:
    """The log-likelihood of each of ``GROWTHS`` less its maximum, with sigma profiled out."""

    values: Floats

    @classmethod
    def of(cls, leverage: Floats, error: Floats, rows: Mask, cutoff: float) -> Self:
        """Evaluate it for some ``rows`` of the residuals ``error``, given in scales."""
        beyond = leverage > cutoff * (1 + 1e-9)
        far = np.flatnonzero(rows & beyond)
        distance = leverage[far]
        sizes = np.minimum(np.abs(error[far]), CLIP / weight_law(distance, cutoff))
        total = np.abs(error).clip(max=CLIP) @ (rows & ~beyond) + 1e-300

        # Rows within 2% of one distance act as one, so the grid costs nothing in a large table.
        bins = (50 * np.log(distance / (cutoff or 1)).clip(0)).astype(np.intp)
        counts = np.bincount(bins)
        used = counts > 0
        distance, sizes = (np.bincount(bins, values)[used] for values in (distance, sizes))
        weights = weight_law(distance / counts[used], cutoff, GROWTHS[:, None])
        n = np.count_nonzero(rows)
        values = np.log(weights) @ counts[used] - n * np.log(total + weights @ sizes)
        return cls(values - values.max())

    @property
    def mean(self) -> float:
        """The posterior mean under a uniform prior, which is near the paper's 1 on no evidence."""
        mass = np.exp(self.values) * GROWTHS
        return float(mass @ GROWTHS / mass.sum())

    @property
    def least(self) -> float:
        """The lower end of the 95% likelihood interval."""
        return float(GROWTHS[np.argmax(self.values >= -HALF_CHI_SQUARE)])
