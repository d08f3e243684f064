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
    """A geometry, the distance at which weights begin to fall, and how fast they fall."""

    geometry: Geometry
    cutoff: float
    growth: float

    def weights(self, predictors: Floats) -> Floats:
        """Return the predictive weight of each row of ``(columns, rows)``."""
        return self.at(self.geometry.distance(predictors))

    def at(self, leverage: Floats) -> Floats:
        """Return the predictive weights of rows with a given leverage."""
        return weight_law(leverage, self.cutoff, self.growth)

    def to_arrays(self) -> dict[str, Floats]:
        """Return the law as arrays of floats, of up to two dimensions, which may be empty."""
        parts = (
            vars(self.geometry.columns)
            | vars(self.geometry)
            | {"cutoff": self.cutoff, "growth": self.growth}
        )
        return {
            name: np.array(part, dtype=float) for name, part in parts.items() if name != "columns"
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        """Undo ``to_arrays``."""
        numbers = (arrays[name] for name in ("centre", "spread", "share"))
        centre, spread, share = numbers
        columns = Columns(centre, spread, share, arrays["indicator"] > 0, arrays["spiked"] > 0)
        geometry = Geometry(columns, arrays["sweep"], arrays["scale"], arrays["whitener"])
        return cls(geometry, float(arrays["cutoff"]), float(arrays["growth"]))
