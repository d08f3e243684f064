"""The relative scale ``c(x)``: how noisy good rows are here, beside those of a typical place."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from bambi_pzy.core.numerics.arrays import BLOCK_ROWS, Floats, by_block
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.robust import TAIL

SCORES = np.linspace(-TAIL, TAIL, 21)  # of the knots; beyond the last, the scale stays as it is
MOST_RATIO = 100  # of c to 1, either way, so that a level without noise has finite weight


@dataclass(frozen=True)
class RelativeScale:
    """``log c = level + Σ slope · score(direction · x)``. A saved fit holds these arrays.

    Attributes
    ----------
    directions : ndarray of shape (indexes, columns)
    knots, scores : ndarray of shape (indexes, knots)
        Quantiles of each index, and their normal scores, between which it is interpolated.
    slopes : ndarray of shape (indexes,)
    level : ndarray of shape ()
    """

    directions: Floats
    knots: Floats
    scores: Floats
    slopes: Floats
    level: Floats

    @classmethod
    def constant(cls, columns: int) -> Self:
        """Return the scale that is 1 everywhere."""
        knots = np.zeros((0, len(SCORES)))
        return cls(np.zeros((0, columns)), knots, knots, np.zeros(0), np.zeros(()))

    def __len__(self) -> int:
        return len(self.slopes)

    def features(self, predictors: Floats) -> Floats:
        """Return the normal scores of ``(columns, rows)``, as (indexes, rows)."""
        scores = [
            *map(interpolate, self.directions @ predictors, self.knots, self.scores, strict=True)
        ]
        return np.reshape(scores, (len(self), predictors.shape[1]))

    def at(self, predictors: Floats) -> Floats:
        """Return ``c`` for each row of ``(columns, rows)``, to be read only."""
        n = predictors.shape[1]
        if not len(self):
            return np.broadcast_to(1.0, n)
        logs = by_block(lambda rows: self.slopes @ self.features(predictors[:, rows]), n)
        return np.exp(logs + self.level).clip(1 / MOST_RATIO, MOST_RATIO)

    def with_index(self, direction: Floats, predictors: Floats) -> Self:
        """Add an index with a slope of 0, ranked among the rows ``predictors``."""
        knots, scores = knots_and_scores(direction @ predictors)
        return replace(
            self,
            directions=np.vstack([self.directions, direction]),
            knots=np.vstack([self.knots, knots]),
            scores=np.vstack([self.scores, scores]),
            slopes=np.append(self.slopes, 0),
        )

    def times(self, other: Self) -> Self:
        """Return the product of two scales."""
        names = ("directions", "knots", "scores", "slopes")
        parts = {name: np.concatenate([vars(self)[name], vars(other)[name]]) for name in names}
        return replace(self, **parts, level=np.array(self.level + other.level))

    def describe(self, predictors: Floats, names: tuple[str, ...]) -> str:
        """Say along what the scale varies, and how much among some rows."""
        along = dict.fromkeys(
            repr(names[direction.argmax()].partition("[")[0])
            if np.isin(direction, (0, 1)).all()
            else "the fitted value"
            for direction in self.directions
        )
        values = self.at(predictors)
        return f"{values.min():.2g} to {values.max():.2g} times sigma, along {', '.join(along)}"


def interpolate(values: Floats, knots: Floats, scores: Floats) -> Floats:
    """Return ``np.interp`` of the values, as a sum of ramps, which needs no search."""
    result, widths = np.full(len(values), scores[0]), np.diff(knots)
    _add_ramps(values, knots.copy(), widths, np.diff(scores) / (widths + 1e-300), result)
    return result


@kernel
def _add_ramps(
    values: Floats, starts: Floats, widths: Floats, slopes: Floats, result: Floats
) -> None:
    """Add ``Σ slope · clip(value - start, 0, width)`` to the ``result`` of each value."""
    for block in range(0, len(values), BLOCK_ROWS):
        given, total = values[block : block + BLOCK_ROWS], result[block : block + BLOCK_ROWS]
        for k in range(len(widths)):
            start, width, slope = starts[k], widths[k], slopes[k]
            for i in range(len(given)):
                total[i] += slope * min(max(given[i] - start, 0.0), width)


def knots_and_scores(values: Floats) -> tuple[Floats, Floats]:
    """Return quantiles from the least value to the greatest. Tied ones share their mean score."""
    places = np.concatenate([[0], ndtr(SCORES[1:-1]), [1]]) * (len(values) - 1)
    below, ordered = places.astype(np.intp), np.sort(values)
    knots = ordered[below] + places % 1 * (ordered.take(below + 1, mode="clip") - ordered[below])
    runs = np.append(0, np.diff(knots) > 1e-9 * (knots[-1] - knots[0])).cumsum()
    return knots, (np.bincount(runs, SCORES) / np.bincount(runs))[runs]
