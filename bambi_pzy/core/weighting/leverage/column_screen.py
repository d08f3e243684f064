"""The first screen: rows that stand out in one variable.

A distance over all columns hardly notices a shift in one of a hundred. Nor is there always a clean
half of the rows to measure it from, when each column has its own few bad values.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, blocks, take_rows
from bambi_pzy.core.numerics.robust import FITS
from bambi_pzy.core.weighting.columns.codes import MainBody, remote_and_coded
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.geometry import Geometry
from bambi_pzy.core.weighting.problem import Problem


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
        How many sd a row lies out in a variable where it is remote; otherwise 0.
    coded : ndarray of shape (rows,)
        The rows that share a remote value, as codes for "missing" and doses do.
    in_tail : ndarray of shape (rows,)
        The rows outside the main body of some variable, but not remote in it.
    remote : dict
        For each variable that has values outside its main body, the rows of the remote ones.
    units : ndarray of shape (rows,) or None
        The fewest groups within which a variable is constant. They are then the independent units.
    """

    variables: Floats
    geometry: Geometry
    near: Mask
    beyond_gap: Floats
    coded: Mask
    in_tail: Mask
    remote: dict[int, Integers]
    units: Integers | None

    def count(self, rows: Integers | slice, counts: Floats) -> float:
        """Return the number of independent units among some rows of a table with ``counts``."""
        return float(counts[rows].sum() if self.units is None else len(pd.unique(self.units[rows])))


def screen_columns(problem: Problem, columns: Columns, sample: Integers) -> ColumnScreen:
    """Find each variable's main body, within the levels of factors, from the rows in ``sample``.

    A variable that is constant within groups has one value for each group, not for each row.
    """
    variables, n = problem.predictors, len(problem.y)
    if problem.derived is not None and problem.sources is not None:
        variables = np.vstack([variables[~problem.derived], problem.sources])
        columns = Columns.of(variables, sample, problem.counts)
    sampled = take_rows(variables, sample)
    geometry = Geometry.uncorrelated(sampled, columns)
    measured, bodies = np.flatnonzero(geometry.measured).tolist(), []
    units = {j: codes for codes in problem.factors for j in measured if _is_by(variables[j], codes)}
    for j, values in zip(measured, geometry.deviations(sampled), strict=True):
        used = (sampled[j] != columns.centre[j]) | ~columns.spiked[j]
        if j in units:
            used &= ~pd.Index(units[j][sample]).duplicated()
        bodies.append(MainBody.of(values[used]))

    low, high = np.reshape([body[:2] for body in bodies], (-1, 2)).T[..., None]
    near = np.empty(n, dtype=bool)
    for block in blocks(n):
        deviations = geometry.deviations(variables[:, block])
        near[block] = ((deviations >= low) & (deviations <= high)).all(axis=0)

    far, beyond_gap, (coded, in_tail) = np.flatnonzero(~near), np.zeros(n), np.zeros((2, n), bool)
    deviations, remote = geometry.deviations(take_rows(variables, far)), {}
    outside, observations = (deviations < low) | (deviations > high), problem.frequencies.sum()
    for i in np.flatnonzero(outside.any(axis=1)):
        j, body, rows, own = measured[i], bodies[i], far[outside[i]], deviations[i, outside[i]]
        counts, total = problem.frequencies[rows], float(observations)
        if j in units:
            counts, total = 1.0 * ~pd.Index(units[j][rows]).duplicated(), np.inf
        is_remote, is_code = remote_and_coded(body, own, variables[j, rows], counts, total)
        sds = np.abs(own) * is_remote * 2 * FITS / (body.high - body.low)
        beyond_gap[rows], remote[j] = np.maximum(beyond_gap[rows], sds), rows[is_remote]
        coded[rows] |= is_code
        in_tail[rows] |= ~is_remote
    coarsest = min(units.values(), key=np.max, default=None)
    return ColumnScreen(variables, geometry, near, beyond_gap, coded, in_tail, remote, coarsest)


def _is_by(values: Floats, codes: Integers) -> bool:
    """Say whether values are constant within the groups of a factor."""
    first = np.empty(codes.max() + 1)
    first[codes] = values
    return np.array_equal(first[codes], values)
