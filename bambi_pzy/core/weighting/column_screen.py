"""The first screen: rows that stand out in one variable.

A distance over all columns hardly notices a shift in one of a hundred. Nor is there always a clean
half of the rows to measure it from, when each column has its own few bad values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Mask, blocks, take_rows
from bambi_pzy.core.robust import REACH, inner_range, last_before_gap
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.leverage import Geometry
from bambi_pzy.core.weighting.problem import Problem

# Log-normal tails seldom leave so wide a gap with more than a row or two beyond it, and a code at
# 9 sd leaves one beyond a million normal values.
GAP = 1.7
FEWEST_TIED = 3  # two equal values far out can be chance, in rounded data


@dataclass(frozen=True)
class ColumnScreen:
    """The variables behind the design, and the rows that stand out in them.

    Attributes
    ----------
    variables : ndarray of shape (variables, rows)
        The predictors, with derived columns replaced by what they are made from.
    geometry : Geometry
        That of the variables, ignoring correlation.
    near : ndarray of shape (rows,)
        The rows within the main body of every variable.
    beyond_gap : ndarray of shape (rows,)
        How many sd a row lies out in a variable where a gap sets it apart; otherwise 0.
    tied : ndarray of shape (rows,)
        The rows that share their value beyond such a gap, as codes for "missing" and doses do.
    in_tail : ndarray of shape (rows,)
        The rows outside the main body of some variable, with no gap before them.
    """

    variables: Floats
    geometry: Geometry
    near: Mask
    beyond_gap: Floats
    tied: Mask
    in_tail: Mask


@dataclass(frozen=True)
class _MainBodies:
    """Each variable's lower and upper bounds, and its outermost values within them.

    Both have shape (2, measured variables, 1), in the units of ``Geometry.deviations``.
    """

    bounds: Floats
    edges: Floats

    @classmethod
    def of(cls, geometry: Geometry, variables: Floats) -> Self:
        columns, measured = geometry.columns, np.flatnonzero(geometry.measured)
        bounds, edges = np.zeros((2, 2, len(measured), 1))
        for i, (j, values) in enumerate(zip(measured, geometry.deviations(variables), strict=True)):
            values = values[variables[j] != columns.centre[j]] if columns.spiked[j] else values
            bounds[:, i, 0] = low, high = inner_range(values)
            inside = values[(values >= low) & (values <= high)]
            edges[:, i, 0] = inside.min(initial=-1), inside.max(initial=1)
        return cls(bounds, edges)

    def outside(self, deviations: Floats) -> Mask:
        return (deviations < self.bounds[0]) | (deviations > self.bounds[1])

    def beyond_gap(self, deviations: Floats) -> Mask:
        outside, apart = self.outside(deviations), np.zeros(deviations.shape, dtype=bool)
        for i in np.flatnonzero(outside.any(axis=1)):
            for edge in self.edges[:, i, 0]:
                distances = np.sign(edge) * deviations[i]
                apart[i] |= distances > last_before_gap(distances, abs(edge), GAP)
        return apart & outside


def screen_columns(problem: Problem, columns: Columns, sample: Integers) -> ColumnScreen:
    """Find each variable's main body, within the levels of factors, from the rows in ``sample``."""
    variables, n = problem.predictors, len(problem.y)
    if problem.derived is not None and problem.sources is not None:
        variables = np.vstack([variables[~problem.derived], problem.sources])
        columns = Columns.of(variables, sample)
    sampled = take_rows(variables, sample)
    geometry = Geometry.uncorrelated(sampled, columns)
    bodies, near = _MainBodies.of(geometry, sampled), np.empty(n, dtype=bool)
    for rows in blocks(n):
        near[rows] = ~bodies.outside(geometry.deviations(variables[:, rows])).any(axis=0)

    far, beyond_gap, (tied, in_tail) = np.flatnonzero(~near), np.zeros(n), np.zeros((2, n), bool)
    deviations = geometry.deviations(variables[:, far])
    apart, sds = bodies.beyond_gap(deviations), np.ptp(bodies.bounds, axis=0) / (2 * REACH)
    beyond_gap[far] = (np.abs(deviations) / sds * apart).max(axis=0, initial=0)
    in_tail[far] = (bodies.outside(deviations) & ~apart).any(axis=0)
    for j, flags in zip(np.flatnonzero(geometry.measured), apart, strict=True):
        _, which, counts = np.unique(
            variables[j, far[flags]], return_inverse=True, return_counts=True
        )
        tied[far[flags]] |= counts[which] >= FEWEST_TIED
    return ColumnScreen(variables, geometry, near, beyond_gap, tied, in_tail)


def remote_values(predictors: Floats, columns: Columns) -> Mask:
    """Flag the values of ``(columns, rows)`` that lie beyond a gap."""
    geometry, remote = Geometry.uncorrelated(predictors, columns), np.zeros(predictors.shape, bool)
    deviations = geometry.deviations(predictors)
    remote[geometry.measured] = _MainBodies.of(geometry, predictors).beyond_gap(deviations)
    return remote
