"""The predictive weight of any row, from its predictors alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.robust import weight_law
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.leverage import Geometry


@dataclass(frozen=True)
class PredictiveLaw:
    """A geometry, and the law ``W(d, a, g)`` of the distances in it.

    Attributes
    ----------
    cutoff, growth : float
        The ``a`` and ``g`` of the law.
    boundary, far_growth : float
        The distance at which the isolated rows begin, and the least ``g`` from there on. With a
        growth of their own, codes and typing errors do not widen the other rows' predictions.
    """

    geometry: Geometry
    cutoff: float
    growth: float
    boundary: float = np.inf
    far_growth: float = 0.0

    def weights(self, predictors: Floats) -> Floats:
        """Return the predictive weight of each row of ``(columns, rows)``."""
        return self.at(self.geometry.distance(predictors))

    def at(self, leverage: Floats, least_growth: Floats | float = 0.0) -> Floats:
        """Return the law's value for rows with a given leverage."""
        growth = np.maximum(self.growth, self.far_growth * (leverage >= self.boundary))
        return weight_law(leverage, self.cutoff, np.maximum(growth, least_growth))

    def to_arrays(self) -> dict[str, Floats]:
        """Return the law as arrays of floats, of up to two dimensions, which may be empty."""
        parts = vars(self.geometry.columns) | vars(self.geometry) | vars(self)
        del parts["columns"], parts["geometry"]
        return {name: np.array(part, dtype=float) for name, part in parts.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        """Undo ``to_arrays``."""
        centre, spread, share = (arrays[name] for name in ("centre", "spread", "share"))
        columns = Columns(centre, spread, share, arrays["indicator"] > 0, arrays["spiked"] > 0)
        geometry = Geometry(columns, arrays["sweep"], arrays["scale"], arrays["whitener"])
        numbers = ("cutoff", "growth", "boundary", "far_growth")
        return cls(geometry, *(float(arrays[name]) for name in numbers))
