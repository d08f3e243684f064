"""The first screen: rows that stand out in one variable.

A distance over all columns hardly notices a shift in one of a hundred. Nor is there always a clean
half of the rows to measure it from, when each column has its own few bad values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, blocks, take_rows
from bambi_pzy.core.numerics.robust import REACH, gap_ratio, inner_range, last_before_gap
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.geometry import Geometry
from bambi_pzy.core.weighting.problem import Problem

FEWEST_TIED = 3  # two equal values far out can be chance, in rounded data
SPIKE = 0.05  # so many rows on one value outside a main body need no gap to set them apart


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
    groups : ndarray of shape (rows,) or None
        The fewest groups within which a variable is constant. They are then the independent units.
    independent : float
        The number of those groups, or else of observations.
    """

    variables: Floats
    geometry: Geometry
    near: Mask
    beyond_gap: Floats
    tied: Mask
    in_tail: Mask
    groups: Integers | None
    independent: float

    def count(self, rows: Integers, counts: Floats) -> float:
        """Return the number of independent units among some rows."""
        return float(counts.sum() if self.groups is None else len(np.unique(self.groups[rows])))


@dataclass(frozen=True)
class _MainBodies:
    """The main body of each measured variable, in the units of ``Geometry.deviations``.

    Attributes
    ----------
    bounds, edges : ndarray of shape (2, variables, 1)
        Its lower and upper bounds, and its outermost values within them.
    steps : ndarray of shape (variables,)
        The widest step between its values.
    ratio : float
        That of a gap.
    """

    bounds: Floats
    edges: Floats
    steps: Floats
    ratio: float

    @classmethod
    def of(cls, geometry: Geometry, variables: Floats, used: Mask) -> Self:
        columns, measured = geometry.columns, np.flatnonzero(geometry.measured)
        (bounds, edges), steps = np.zeros((2, 2, len(measured), 1)), np.zeros(len(measured))
        for i, (j, values) in enumerate(zip(measured, geometry.deviations(variables), strict=True)):
            values = values[used[j] & ~(columns.spiked[j] & (variables[j] == columns.centre[j]))]
            bounds[:, i, 0] = low, high = inner_range(values)
            inside = np.sort(values[(values >= low) & (values <= high)])
            steps[i] = np.diff(inside).max(initial=0)
            edges[:, i, 0] = inside.min(initial=-1), inside.max(initial=1)
        return cls(bounds, edges, steps, gap_ratio(variables.shape[1]))

    def outside(self, deviations: Floats) -> Mask:
        return (deviations < self.bounds[0]) | (deviations > self.bounds[1])

    def beyond_gap(self, deviations: Floats) -> Mask:
        outside, apart = self.outside(deviations), np.zeros(deviations.shape, dtype=bool)
        for i in np.flatnonzero(outside.any(axis=1)):
            for edge in self.edges[:, i, 0]:
                distances = np.sign(edge) * deviations[i]
                apart[i] |= distances > last_before_gap(
                    distances, abs(edge), self.ratio, self.steps[i]
                )
        return apart & outside


def screen_columns(problem: Problem, columns: Columns, sample: Integers) -> ColumnScreen:
    """Find each variable's main body, within the levels of factors, from the rows in ``sample``.

    A variable that is constant within groups has one value for each group, not for each row.
    """
    variables, n = problem.predictors, len(problem.y)
    if problem.derived is not None and problem.sources is not None:
        variables = np.vstack([variables[~problem.derived], problem.sources])
        columns = Columns.of(variables, sample, problem.counts)
    sampled = take_rows(variables, sample)
    geometry, used = Geometry.uncorrelated(sampled, columns), np.ones(sampled.shape, dtype=bool)
    units = {j: _groups_of(variables[j], problem) for j in np.flatnonzero(geometry.measured)}
    grouped = {j: codes for j, codes in units.items() if codes is not None}
    for j, codes in grouped.items():
        used[j] = ~pd.Index(codes[sample]).duplicated()
    bodies, near = _MainBodies.of(geometry, sampled, used), np.empty(n, dtype=bool)
    for rows in blocks(n):
        near[rows] = ~bodies.outside(geometry.deviations(variables[:, rows])).any(axis=0)

    far, beyond_gap, (tied, in_tail) = np.flatnonzero(~near), np.zeros(n), np.zeros((2, n), bool)
    deviations, total = geometry.deviations(variables[:, far]), problem.frequencies.sum()
    apart, outside = bodies.beyond_gap(deviations), bodies.outside(deviations)
    for i, j in enumerate(units):
        rows, share = far[outside[i]], max(SPIKE, 2 / len(pd.unique(sampled[j, used[j]])))
        if j not in grouped:  # a spike has twice the rows that an even design would give it
            spike = are_tied(variables[j, rows], problem.frequencies[rows], share * total)
            apart[i, outside[i]] |= spike
        rows, counts = far[apart[i]], problem.frequencies[far[apart[i]]]
        if j in grouped:
            counts = 1.0 * ~pd.Index(grouped[j][rows]).duplicated()
        tied[rows] |= are_tied(variables[j, rows], counts)
    sds = np.ptp(bodies.bounds, axis=0) / (2 * REACH)
    beyond_gap[far] = (np.abs(deviations) / sds * apart).max(axis=0, initial=0)
    in_tail[far] = (outside & ~apart).any(axis=0)
    groups = min(grouped.values(), key=lambda codes: len(pd.unique(codes)), default=None)
    independent = problem.frequencies.sum() if groups is None else len(pd.unique(groups))
    return ColumnScreen(variables, geometry, near, beyond_gap, tied, in_tail, groups, independent)


def _groups_of(values: Floats, problem: Problem) -> Integers | None:
    """Return the coarsest factor within whose groups the values are constant, if there is one."""
    for codes in sorted(problem.factors, key=np.max):
        first = np.empty(codes.max() + 1)
        first[codes] = values
        if np.array_equal(first[codes], values):
            return codes
    return None


def are_tied(values: Floats, counts: Floats | None = None, least: float = 0) -> Mask:
    """Flag the values that are repeated as a code is, and at ``least`` so often."""
    which = np.unique(values, return_inverse=True)[1]
    return np.bincount(which, counts)[which] >= max(least, FEWEST_TIED)


def remote_values(predictors: Floats, columns: Columns) -> Mask:
    """Flag the values of ``(columns, rows)`` that lie beyond a gap."""
    geometry, remote = Geometry.uncorrelated(predictors, columns), np.zeros(predictors.shape, bool)
    bodies = _MainBodies.of(geometry, predictors, ~remote)
    remote[geometry.measured] = bodies.beyond_gap(geometry.deviations(predictors))
    return remote
