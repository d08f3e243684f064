"""The bulk: the rows without leverage, on which the pilot is fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import at_most, cutoff, gap_ratio, last_before_gap, median
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.column_screen import ColumnScreen
from bambi_pzy.core.weighting.leverage.geometry import Geometry
from bambi_pzy.core.weighting.problem import Problem

NO_MINORITY = 0.48  # so many far rows, within every main body, are a second population
SMALLEST_GROUP = 5  # rows it takes for a group's median to say where its predictors lie


class Leverage(NamedTuple):
    """The geometry of the predictors, each row's distance in it, and which rows are the bulk.

    ``apart`` flags the rows beyond a gap, in one variable or in their distance.
    """

    geometry: Geometry
    distance: Floats
    bulk: Mask
    apart: Mask


def measure_leverage(
    problem: Problem, columns: Columns, screen: ColumnScreen, sample: Integers, core: Integers
) -> Leverage:
    """Measure every row against the ``core``: the rows of the sample that passed both screens."""
    geometry = screen.geometry.with_robust_shape(screen.variables, core)
    leverage = geometry.distance(screen.variables)
    bulk = _find_bulk(problem, geometry.columns, screen, leverage, core)
    # Distances are noisy in a small table, so far rows must start farther out there.
    edge = max(leverage[bulk].max(), geometry.limit(0.025) * (1 + 10 / screen.independent))
    far = screen.near & (leverage > edge)
    if np.count_nonzero(far) >= NO_MINORITY * np.count_nonzero(screen.near):
        bulk |= screen.near
    last = _last_before_gap(
        screen, geometry, leverage[far], edge, sample[bulk[sample]], len(sample)
    )
    apart = ((screen.beyond_gap > 0) | far & (leverage > last)) & ~bulk
    if problem.derived is None:
        return Leverage(geometry, leverage, bulk, apart)

    # Derived columns lie along a curve. Its tightest half is nearly straight, and would make the
    # rest look remote. So the variables behind them decide which rows are ordinary.
    bulk |= screen.near & at_most(leverage, geometry.limit(0.01))
    geometry = plain_geometry(problem, columns, sample, core[bulk[core]])
    distance = geometry.distance(problem.predictors)
    return Leverage(geometry, distance, bulk, apart & ~bulk & geometry.measured.any())


def plain_geometry(
    problem: Problem, columns: Columns, sample: Integers, rows: Integers
) -> Geometry:
    """Return a geometry with the plain covariance of some ``rows`` of the ``sample``."""
    geometry = Geometry.uncorrelated(problem.predictors[:, sample], columns)
    return geometry.with_plain_shape(problem.predictors[:, rows])


def _last_before_gap(
    screen: ColumnScreen, geometry: Geometry, far: Floats, edge: float, rows: Integers, n: int
) -> float:
    """Find a gap among the ``far`` distances, against the steps among the bulk's ``rows``."""
    if (last := last_before_gap(far, edge, gap_ratio(n))) >= far.max(initial=0):
        return last
    deviations = geometry.deviations(screen.variables[:, rows])
    axes = geometry.whitener @ deviations[geometry.columns.continuous[geometry.measured]]
    return last_before_gap(far, edge, gap_ratio(n), np.diff(np.sort(axes)).max(initial=0))


def _find_bulk(
    problem: Problem, columns: Columns, screen: ColumnScreen, leverage: Floats, core: Integers
) -> Mask:
    """Choose the rows whose leverage is ordinary, and the closer half of every level."""
    n, coefficients = len(core), problem.common + problem.intercept
    # A small sample has few rows to spare, and its cutoff is noisy.
    limit = cutoff(leverage[core], 2) * (1 + 3 / n)
    if columns.spiked.any():
        limit = max(limit, 2.0)  # rows on the spike have distance 0, and may be most of them
    bulk = at_most(leverage, limit) & screen.near
    fewest = min(max((n + coefficients) // 2, coefficients + 1), n - 1)
    if np.count_nonzero(bulk[core]) <= fewest:
        bulk[core] = at_most(leverage[core], np.partition(leverage[core], fewest)[fewest])

    eligible = screen.beyond_gap == 0
    wanting = [
        level
        for level in (rows & eligible for rows in _levels(screen.variables, columns))
        if 2 * np.count_nonzero(bulk & level) < np.count_nonzero(level) - 1
    ]
    for level in wanting:
        bulk |= level & at_most(leverage, min(median(leverage[level]), 1000 * limit))

    for codes in problem.factors:
        bulk &= _ordinary_in_group(screen.variables[columns.continuous], codes)
    return bulk


def _levels(variables: Floats, columns: Columns) -> Iterator[Mask]:
    """Yield the rows on and off each tied column's commonest value, and those on all of them."""
    tied, on_all = np.flatnonzero(~columns.continuous), np.ones(variables.shape[1], dtype=bool)
    for j in tied:
        on = variables[j] == columns.centre[j]
        on_all &= on
        yield from (on, ~on)
    if len(tied):
        yield on_all


def _ordinary_in_group(predictors: Floats, codes: Integers) -> Mask:
    """Flag rows near their own group: the spread between groups can hide leverage within one."""
    ordinary = np.ones(len(codes), dtype=bool)
    large = np.bincount(codes)[codes] >= SMALLEST_GROUP
    if large.any() and len(predictors):
        frame = pd.DataFrame(predictors[:, large].T)
        deviations = (frame - frame.groupby(codes[large]).transform("median")).to_numpy().T
        spread = np.median(np.abs(deviations), axis=1)
        distance = np.sqrt(squared_norms(deviations[spread > 0] / spread[spread > 0, None]))
        ordinary[large] = at_most(distance, cutoff(distance, 4))
    return ordinary
