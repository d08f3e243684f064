"""The observed response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers


@dataclass(frozen=True)
class Response:
    """Observed values, and whatever modifies their likelihood. Each array has one value a row.

    ``censoring`` is -1 where the true value lies below ``y`` and 1 where it lies above. ``lower``
    and ``upper`` are truncation bounds. ``counts`` multiply the log-likelihood.
    """

    y: Floats
    censoring: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    counts: Floats | None = None

    @property
    def margins(self) -> Floats | None:
        """The truncation bounds less ``y``, with shape (2, rows)."""
        return None if self.lower is None else np.array([self.lower, self.upper]) - self.y

    @property
    def frequencies(self) -> Floats:
        """The counts, or else ones."""
        return np.ones(len(self.y)) if self.counts is None else self.counts

    def take(self, rows: Integers | slice) -> Self:
        """Return the response of some rows."""
        y, *rest = (None if value is None else value[rows] for value in vars(self).values())
        return type(self)(np.asarray(y), *rest)
