"""A linear predictor as arrays: its rows, and the draws of its coefficients."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bambi_pzy.core.likelihood.noise import BLOCK_VALUES
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, blocks


@dataclass(frozen=True)
class GroupEffect:
    """One coefficient that varies by group.

    Attributes
    ----------
    codes, values : ndarray of shape (rows,)
        Each row's level, and the value that its effect multiplies.
    factor : str
        The name of the grouping factor.
    levels : int
        How many it has. Some may have no rows.
    column : int or None
        The position of the values among the predictors, if they are one.
    """

    codes: Integers
    values: Floats
    factor: str
    levels: int
    column: int | None = None

    def take(self, rows: Integers | Mask | slice) -> Self:
        """Return the term for some rows."""
        return replace(self, codes=self.codes[rows], values=self.values[rows])


def by_factor(groups: Iterable[GroupEffect]) -> dict[str, list[int]]:
    """Return the positions of each grouping factor's effects."""
    members: dict[str, list[int]] = {}
    for position, group in enumerate(groups):
        members.setdefault(group.factor, []).append(position)
    return members


@dataclass(frozen=True)
class Rows:
    """All that a linear predictor needs to know of some rows.

    Attributes
    ----------
    predictors : ndarray of shape (columns, rows)
        Those with a common coefficient come first.
    groups : tuple of GroupEffect
    offset : ndarray of shape (rows,) or None
    """

    predictors: Floats
    groups: tuple[GroupEffect, ...] = ()
    offset: Floats | None = None

    def __len__(self) -> int:
        return self.predictors.shape[1]

    def take(self, rows: Integers | slice) -> Self:
        """Return some of the rows."""
        return type(self)(
            self.predictors[:, rows],
            tuple(group.take(rows) for group in self.groups),
            None if self.offset is None else self.offset[rows],
        )

    def with_predictors(self, predictors: Floats) -> Self:
        """Return the rows with other predictors, in their group terms too."""
        groups = tuple(
            group if group.column is None else replace(group, values=predictors[group.column])
            for group in self.groups
        )
        return replace(self, predictors=predictors, groups=groups)


@dataclass(frozen=True)
class Coefficients:
    """Draws of a linear predictor's coefficients.

    Attributes
    ----------
    intercept : ndarray of shape (draws,)
        At zero. All zeros if there is none.
    slopes : ndarray of shape (draws, common columns)
    effects : tuple of ndarray of shape (draws, levels)
        One for each of the rows' group effects.
    """

    intercept: Floats
    slopes: Floats
    effects: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, common: Floats, effects: tuple[Floats, ...], *, intercept: bool) -> Self:
        """Split ``(draws, columns)`` that begin with the intercept, if there is one."""
        level = common[:, 0] if intercept else np.zeros(len(common))
        return cls(level, common[:, int(intercept) :], effects)

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        """Apply a function of the draws, which lie along the first axis, to every array."""
        return type(self)(
            change(self.intercept), change(self.slopes), tuple(map(change, self.effects))
        )

    @property
    def mean(self) -> Self:
        """The posterior mean, as one draw."""
        return self.map(lambda draws: draws.mean(axis=0, keepdims=True))

    def at(self, rows: Rows) -> Floats:
        """Return the linear predictor as (draws, rows), with each row's draws together."""
        values = rows.predictors[: self.slopes.shape[1]].T @ self.slopes.T
        values += self.intercept
        if rows.offset is not None:
            values += rows.offset[:, None]
        for group, effects in zip(rows.groups, self.effects, strict=True):
            # With fewer rows than levels, a transposed copy would cost more than it saves.
            by_level = effects.T if len(rows) < effects.shape[1] else effects.T.copy()
            for block in blocks(len(rows), max(BLOCK_VALUES // len(effects), 1)):
                values[block] += by_level[group.codes[block]] * group.values[block, None]
        return values.T

    def mean_slopes(self, rows: Rows) -> Floats:
        """Return each row's posterior mean slopes, its groups' included, as (columns, rows)."""
        slopes = np.zeros(rows.predictors.shape)
        slopes[: self.slopes.shape[1]] = self.slopes.mean(axis=0)[:, None]
        for group, effects in zip(rows.groups, self.effects, strict=True):
            if group.column is not None:
                slopes[group.column] += effects[:, group.codes].mean(axis=0)
        return slopes
