"""The bulk: the rows without leverage, on which the pilot is fitted."""

import numpy as np
import pandas as pd

from bambi_pzy.core.arrays import Floats, Integers, Mask
from bambi_pzy.core.linalg import squared_norms
from bambi_pzy.core.robust import at_most, cutoff, median
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.leverage import Geometry
from bambi_pzy.core.weighting.problem import SPARE_ROWS, Problem

SMALLEST_GROUP = 5


def measure_leverage(
    problem: Problem, columns: Columns, sample: Integers
) -> tuple[Geometry, Floats, Mask]:
    """Return the geometry learnt from the ``sample``, every row's leverage, and the bulk."""
    predictors = problem.predictors
    if problem.derived is None or problem.sources is None:
        geometry = Geometry.fit(predictors[:, sample], columns)
        leverage = geometry.distance(predictors)
        return geometry, leverage, _find_bulk(problem, columns, leverage)

    # Derived columns lie along a curve. Its tightest half is nearly straight, and would make the
    # rest look remote. So the variables behind them decide which rows are ordinary.
    base = np.vstack([predictors[~problem.derived], problem.sources])
    inner = Geometry.fit(base[:, sample], Columns.of(base, sample))
    distance = inner.distance(base)
    ordinary = at_most(distance, max(inner.limit(0.01), cutoff(distance, 2)))
    geometry = Geometry.fit_to_rows(predictors[:, sample], columns, ordinary[sample])
    leverage = geometry.distance(predictors)
    return geometry, leverage, _find_bulk(problem, columns, leverage) | ordinary


def _find_bulk(problem: Problem, columns: Columns, leverage: Floats) -> Mask:
    """Choose the rows whose leverage is ordinary, and the closer half of every level."""
    n = len(leverage)
    coefficients = problem.common + problem.intercept
    # A small sample has few rows to spare, and its cutoff is noisy.
    limit = cutoff(leverage, 2) * (1 + 3 / n)
    if columns.spiked.any():
        limit = max(limit, 2.0)  # rows on the spike have distance 0, and may be most of them
    fewest = min(max((n + coefficients) // 2, coefficients + SPARE_ROWS - 2), n - 1)
    bulk = at_most(leverage, limit)
    if np.count_nonzero(bulk) <= fewest:
        bulk = at_most(leverage, np.partition(leverage, fewest)[fewest])

    tied = ~columns.continuous
    away = problem.predictors[tied] != columns.centre[tied, None]
    for level in (*away, *~away, ~away.any(axis=0)) if tied.any() else ():
        if 2 * np.count_nonzero(bulk & level) < np.count_nonzero(level) - 1:
            bulk |= level & at_most(leverage, min(median(leverage[level]), 1000 * limit))

    for codes in {group.codes.tobytes(): group.codes for group in problem.groups}.values():
        bulk &= _ordinary_in_group(problem.predictors[columns.continuous], codes)
    return bulk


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
