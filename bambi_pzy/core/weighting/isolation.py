"""Isolated rows: those beyond a gap that the bulk cannot vouch for.

A code for "missing" looks just like a good cluster of leverage points, and a small slope lets it
fit. So such rows may move the fit by under one posterior sd, however many they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from bambi_pzy.core.arrays import Floats, Integers, Mask, blocks
from bambi_pzy.core.linalg import squared_norms
from bambi_pzy.core.robust import last_before_gap, median
from bambi_pzy.core.weighting.bulk import Leverage
from bambi_pzy.core.weighting.column_screen import GAP, ColumnScreen
from bambi_pzy.core.weighting.pilot import Pilot
from bambi_pzy.core.weighting.problem import Problem

CHECKABLE = 0.3  # beyond this hat value, the bulk's own error can hide one of 1.5 sd in a row
LEVEL = 0.01  # the share of good clusters that are isolated by chance
PULL = 0.7  # the most for Σ w √h; the fit's shift in posterior sds is about 1.25 times that


@dataclass(frozen=True)
class Isolation:
    """The isolated rows. Each array has one value for each of them.

    Attributes
    ----------
    rows : ndarray
        Their positions.
    column : ndarray
        The predictor in which the row lies farthest out.
    ceiling : ndarray
        The weight at which the row takes an equal share of the allowed pull.
    plausible : ndarray
        Whether the row could be right: it fits, or repeats a value beyond the pilot's reach.
    """

    rows: Integers
    column: Integers
    ceiling: Floats
    plausible: Mask

    @classmethod
    def of(
        cls, problem: Problem, screen: ColumnScreen, leverage: Leverage, pilot: Pilot, cutoff: float
    ) -> Self:
        """Find the isolated rows among those with leverage beyond ``cutoff``."""
        geometry, distance, bulk = leverage
        # Distances are noisy in a small table, so a gap there must start farther out.
        edge = max(distance[bulk].max(), geometry.limit(0.025) * (1 + 10 / len(bulk)))
        jointly = screen.near & (distance > last_before_gap(distance[screen.near], edge, GAP))
        rows = np.flatnonzero(((screen.beyond_gap > 0) | jointly) & ~bulk)
        column, side = geometry.farthest(problem.predictors[:, rows])
        hat, residual, size = pilot.hat[rows], pilot.residual[rows], np.count_nonzero(bulk)

        # Rows that mostly lie in other tails too are a population of their own, and no code. Only
        # the part of their hat value that the gap makes is held against them.
        _, clusters = np.unique(2 * column + (side > 0), return_inverse=True)
        population = (np.bincount(clusters, 2 * screen.in_tail[rows] - 1) > 0)[clusters]
        coded = screen.tied[rows] & ~population
        own_hat = np.where(population, screen.beyond_gap[rows] ** 2 / size, hat)
        isolated = coded | (own_hat > CHECKABLE + 2 * problem.common / size)

        # Rows that each fit can still be off together, since they share the pilot's error.
        limit = stdtrit(max(size - problem.fewest_rows, 3), 1 - LEVEL / 2)
        for cluster in np.unique(clusters):
            members = clusters == cluster
            variance = np.pi / 2 / members.sum() + median(hat[members] / (1 + hat[members]))
            isolated[members] |= abs(median(residual[members])) > limit * np.sqrt(variance)

        isolated &= distance[rows] > cutoff
        ceiling = PULL / max(int(isolated.sum()), 1) / np.sqrt(hat[isolated] + 1e-300)
        # Any far row fits a curve, so with derived columns that is no sign of being right.
        plausible = (np.abs(residual) <= 3) & (problem.derived is None) | coded & (hat > 1)
        return cls(rows[isolated], column[isolated], ceiling, plausible[isolated])

    def warnings(self, problem: Problem, leverage: Leverage) -> Iterator[str]:
        """Name each column in which isolated rows that could be right hold most of the spread."""
        geometry, n = leverage.geometry, len(problem.y)
        counts = np.bincount(self.column[self.plausible], minlength=len(problem.predictors))
        # A few stray rows, or a cluster that is mostly wrong, are the everyday case.
        totals = np.bincount(self.column, minlength=len(counts))
        columns = np.flatnonzero((counts >= min(5, n / 10)) & (2 * counts >= totals))
        if not len(columns):
            return
        others, total = np.ones(n), np.zeros(len(geometry.scale))
        others[self.rows] = 0
        for rows in blocks(n):
            total += geometry.deviations(problem.predictors[:, rows]) ** 2 @ others[rows]
        for j, i in zip(columns, np.cumsum(geometry.measured)[columns] - 1, strict=True):
            values = problem.predictors[:, self.rows[self.plausible & (self.column == j)]]
            if squared_norms(geometry.deviations(values).T)[i] > total[i]:
                span = " to ".join(dict.fromkeys(f"{f(values[j]):g}" for f in (np.min, np.max)))
                yield (
                    f"{counts[j]} rows lie far from the others in '{problem.names[j]}' (at {span}) "
                    "and hold most of its information. The other rows cannot check them, so they "
                    "have little weight. If these values are codes for missing, make them NaN. If "
                    "they are by design, as doses are, use PZY(trust_leverage=True)."
                )
