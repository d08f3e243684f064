"""The predictive weight and the relative scale of any row, from its predictors alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.robust import weight_law
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.geometry import Geometry
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale


@dataclass(frozen=True)
class PredictiveLaw:
    """A geometry, and the law ``W(d, a, g)`` of the distances in it.

    Attributes
    ----------
    cutoff, growth : float
        The ``a`` and ``g`` of the law.
    relative : RelativeScale
    boundary, far_growth : float
        Only saved fits of formats 2 and 3 have these: a distance, and the least ``g`` beyond it.
    """

    geometry: Geometry
    cutoff: float
    growth: float
    relative: RelativeScale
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
        if len(self.relative):
            parts |= {f"relative_{name}": part for name, part in vars(self.relative).items()}
        del parts["columns"], parts["geometry"], parts["relative"]
        return {name: np.array(part, dtype=float) for name, part in parts.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        """Undo ``to_arrays``."""
        centre, spread, share = (arrays[name] for name in ("centre", "spread", "share"))
        columns = Columns(centre, spread, share, arrays["indicator"] > 0, arrays["spiked"] > 0)
        geometry = Geometry(columns, arrays["sweep"], arrays["scale"], arrays["whitener"])
        none = vars(RelativeScale.constant(len(centre)))
        relative = RelativeScale(*(arrays.get(f"relative_{name}", none[name]) for name in none))
        numbers = ("cutoff", "growth", "boundary", "far_growth")
        return cls(geometry, relative=relative, **{name: float(arrays[name]) for name in numbers})

    def reordered(self, order: Integers) -> Self:
        """Return the law of the predictors ``[order]``."""
        relative = replace(self.relative, directions=self.relative.directions[:, order])
        return replace(self, geometry=self.geometry.reordered(order), relative=relative)
