"""Warning of isolated rows that could be right, and hold most of a column's information."""

from collections.abc import Iterator

import numpy as np

from bambi_pzy.core.numerics.arrays import blocks
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import FITS
from bambi_pzy.core.weighting.rule import RowMeasures


def isolation_warnings(measures: RowMeasures, cutoff: float) -> Iterator[str]:
    """Name each such column. Rows within the ``cutoff`` have kept their weight."""
    data, screen, (geometry, distance, *_), pilot, _ = measures
    problem = data.problem
    rows, n = np.flatnonzero(pilot.isolated & (distance > cutoff)), len(distance)
    # A row could be right if it fits, or repeats a value beyond the pilot's reach. But any far row
    # fits a curve, so with derived columns that is no sign.
    plausible = (np.abs(pilot.residual[rows]) <= FITS) & (problem.derived is None)
    plausible |= screen.coded[rows] & (pilot.hat[rows] > 1)
    if not plausible.any():
        return
    column, _ = geometry.farthest(problem.predictors[:, rows])
    totals = np.bincount(column, problem.frequencies[rows])
    counts = np.bincount(column, problem.frequencies[rows] * plausible)
    # A few stray rows, or a cluster that is mostly wrong, are the everyday case.
    columns = np.flatnonzero((counts >= min(5, n / 10)) & (2 * counts >= totals))
    if not len(columns):
        return
    others = sum(
        geometry.deviations(problem.predictors[:, block]) ** 2 @ ~pilot.isolated[block]
        for block in blocks(n)
    )
    for j, i in zip(columns, np.cumsum(geometry.measured)[columns] - 1, strict=True):
        values = problem.predictors[:, rows[plausible & (column == j)]]
        if (squared_norms(geometry.deviations(values).T) > others)[i]:
            span = " to ".join(dict.fromkeys(f"{f(values[j]):g}" for f in (np.min, np.max)))
            yield (
                f"{counts[j]:.0f} rows lie far from the others in '{problem.names[j]}' (at {span}) "
                "and hold most of its information. The other rows cannot check them, so they "
                "have little weight. If these values are codes for missing, make them NaN. If "
                "they are by design, as doses are, use PZY(trust_leverage=True)."
            )
