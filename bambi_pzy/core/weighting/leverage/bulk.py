"""The bulk: the rows without leverage, on which the pilot is fitted."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import at_most, cutoff, last_before_gap
from bambi_pzy.core.weighting.columns.standardised import Standardised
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


def measure_leverage(problem: Problem, screen: ColumnScreen, core: Integers) -> Leverage:
    """Measure every row against the ``core``: the rows of the sample that passed both screens."""
    geometry = screen.geometry.with_robust_shape(screen.variables, core)
    distance = geometry.distance(screen.variables)
    # A small sample has few rows to spare, and its cutoff is noisy.
    limit = cutoff(distance[core], 2) * (1 + 3 / len(core))
    if geometry.columns.spiked.any():
        limit = max(limit, 2.0)  # rows on the spike have distance 0, and may be most of them
    bulk = screen.near & at_most(distance, limit)
    for codes in problem.factors:
        bulk &= _ordinary_in_group(screen.variables[geometry.columns.continuous], codes)
    if np.count_nonzero(bulk[core]) < problem.fewest_rows:
        bulk[core] = True

    edge = max(distance[bulk].max(), geometry.limit(0.025))
    far = screen.near & (distance > edge)
    if np.count_nonzero(far) >= NO_MINORITY * np.count_nonzero(screen.near):
        bulk |= screen.near
    last = last_before_gap(distance[far], edge, screen.count(core, problem.frequencies))
    apart = (screen.beyond_gap > 0) | far & (distance > last)
    return Leverage(geometry, distance, bulk, apart & ~bulk)


def with_plain_shape(
    leverage: Leverage, data: Standardised, sample: Integers, ordinary: Integers
) -> Leverage:
    """Measure a design that has derived columns anew, by the plain covariance of some rows.

    Such columns lie along a curve. Its tightest half is nearly straight, and would make the rest
    look remote. So the variables behind them have decided which rows are ordinary.

    Parameters
    ----------
    leverage : Leverage
        It is returned as it is if no column is derived.
    data : Standardised
    sample, ordinary : ndarray
        The positions of the rows that give each column's spread, and their covariance.
    """
    predictors = data.problem.predictors
    if data.problem.derived is None:
        return leverage
    geometry = Geometry.uncorrelated(predictors[:, sample], data.columns)
    geometry = geometry.with_plain_shape(predictors[:, ordinary])
    apart = leverage.apart & geometry.measured.any()
    return Leverage(geometry, geometry.distance(predictors), leverage.bulk, apart)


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
