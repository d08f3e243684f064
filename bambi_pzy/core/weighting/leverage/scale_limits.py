"""Stand-ins for remote values among the predictors of log sigma.

No weight can bound the pull of such a value, since the scale is exponential in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.constants import FEWEST_TIED
from bambi_pzy.core.weighting.leverage.column_screen import screen_columns
from bambi_pzy.core.weighting.problem import Problem


@dataclass(frozen=True)
class ScaleLimits:
    """Both arrays have shape (2, columns), for the lower and the upper side.

    Attributes
    ----------
    limits : ndarray
        The middle of the gap before the remote values, or infinite if there are none.
    stand_ins : ndarray
        What replaces a value beyond: the centre for a code, and else the last value before the gap.
    """

    limits: Floats
    stand_ins: Floats

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Find the limits of a problem's predictors, by the screen that those of ``mu`` get."""
        predictors, columns = problem.predictors, Columns.of(problem.predictors)
        screen = screen_columns(problem, columns, np.arange(len(problem.y)))
        limits, stand_ins = np.full((2, 2, len(predictors)), [[-np.inf], [np.inf]])
        for (j, remote), (i, side) in product(screen.remote.items(), enumerate((-1, 1))):
            values = side * predictors[j]
            edge = np.delete(values, remote).max()
            if (far := values > edge).any():
                limits[i, j] = side * (edge + values[far].min()) / 2
                stand_ins[i, j] = columns.centre[j] if screen.coded[far].any() else side * edge
        return cls(limits, stand_ins)

    def apply(self, predictors: Floats) -> Floats:
        """Return ``(columns, rows)`` with the stand-ins in place."""
        (lower, upper), (below, above) = self.limits[..., None], self.stand_ins[..., None]
        return np.where(predictors < lower, below, np.where(predictors > upper, above, predictors))

    def warnings(self, predictors: Floats, names: tuple[str, ...]) -> Iterator[str]:
        """Name the columns that have more than a stray value replaced."""
        counts = np.count_nonzero(self.apply(predictors) != predictors, axis=1)
        for name, count in zip(names, counts, strict=True):
            if count >= FEWEST_TIED:
                yield (
                    f"{count} values of '{name}' lie far from the others, so the formula of sigma "
                    "takes ordinary ones in their place. If they are codes for missing, make them "
                    "NaN. If they are by design, use PZY(trust_leverage=True)."
                )
