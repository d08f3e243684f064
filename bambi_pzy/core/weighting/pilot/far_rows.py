"""Which far rows the pilot vouches for, and which are isolated.

A code for "missing" looks just like a good cluster of leverage points, and a small slope lets it
fit. So rows beyond a gap are isolated, unless the bulk can check them or has foretold them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.robust import GAP, TAIL, WILD, median, reach, weighted_median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.constants import FEWEST_ROWS, SLIGHT
from bambi_pzy.core.weighting.leverage.bulk import Leverage
from bambi_pzy.core.weighting.leverage.column_screen import ColumnScreen
from bambi_pzy.core.weighting.leverage.far_values import impute_far_values
from bambi_pzy.core.weighting.pilot.fits import Known, Location

CHECKABLE = 0.3  # beyond this hat value, the bulk's own error can hide one of 1.5 sd in a row


@dataclass(frozen=True)
class FarRows:
    """The rows outside the bulk.

    Attributes
    ----------
    apart : ndarray of shape (rows,)
        Those beyond a gap, in one variable or in the distance.
    clusters : list of ndarray
        Their positions, by the column and side on which they lie farthest out, and by further gaps.
    tails : list of ndarray
        Likewise, the other rows outside a variable's main body.
    trust : bool
        Whether far rows are right by design. None is then apart.
    """

    data: Standardised
    screen: ColumnScreen
    leverage: Leverage
    apart: Mask
    clusters: list[Integers]
    tails: list[Integers]
    trust: bool

    @classmethod
    def of(
        cls, data: Standardised, screen: ColumnScreen, leverage: Leverage, *, trust: bool
    ) -> Self:
        """Sort the rows outside the main bodies into clusters.

        The arguments are the attributes of the same names.
        """

        def clusters(flags: Mask) -> list[Integers]:
            rows = np.flatnonzero(flags)
            column, deviation = leverage.geometry.farthest(data.problem.predictors[:, rows])
            side, size = 2 * column + (deviation > 0), np.abs(deviation)
            order = np.lexsort((size, side))
            starts = (np.diff(side[order]) > 0) | (size[order[1:]] > GAP * size[order[:-1]])
            return np.split(rows[order], 1 + np.flatnonzero(starts)) if len(rows) else []

        apart = leverage.apart & (not trust)
        tails = ~(screen.near | leverage.bulk | apart | trust) & (data.problem.derived is None)
        return cls(data, screen, leverage, apart, clusters(apart), clusters(tails), trust)

    def admit(
        self, known: Known, isolated: Mask, fit: Location, error: Floats, sample: Integers
    ) -> tuple[Mask, Mask]:
        """Return the rows that should join the bulk, and those that stay ``isolated``.

        Parameters
        ----------
        known : Known
            What the fit was made from.
        isolated : ndarray of shape (rows,)
            The rows that were isolated before it.
        fit : Location
        error : ndarray of shape (rows,)
            The responses as given, less the fit, in standard deviations.
        sample : ndarray
            The positions of rows that are typical of all.
        """
        problem = self.data.problem
        size = self.screen.count(slice(None), problem.frequencies) * np.mean(known.bulk[sample])
        # An M-scale has about half the degrees of freedom of a standard deviation.
        limit = reach((size - problem.common - problem.intercept) / 2)
        rows = np.flatnonzero(~known.bulk)
        fits, hat = np.zeros(len(error), dtype=bool), fit.hat[rows]
        fits[rows] = np.abs(error[rows]) <= limit * (1 + self.trust) * np.sqrt(1 + hat)
        if problem.derived is not None:  # no curve holds so far beyond its range
            fits |= (fit.hat > WILD) & ~self.apart & self.data.credible
        measured = (
            self._measure(own, error, fit.hat) for own in self.clusters if isolated[own].all()
        )
        # Those that nearly fit may yet do so, once the pilot has gained the tail.
        clusters = [(rows, sd, miss) for rows, sd, miss in measured if abs(miss) <= 2 * limit]

        # A skewed tail can reach a cluster, and leave no gap. Most of it is then off, on one side.
        # That is judged anew in each round, as the pilot gains rows.
        isolated = isolated & self.apart
        for own in (own[~known.bulk[own]] for own in self.tails):
            if len(own) >= FEWEST_ROWS and abs(median(error[own])) > TAIL:
                isolated[own] |= abs(self._measure(own, error, fit.hat)[2]) > limit

        # Where the pilot's own error exceeds the noise, it cannot judge rows without help. So it
        # takes in the tail that fits, doubling its range each time, before it judges any cluster.
        rows = np.flatnonzero(tail := fits & ~self.apart & ~isolated)
        hat, in_doubt = fit.hat[rows], bool(clusters) or (fit.variance(rows) > 1).any()
        if in_doubt and hat @ problem.frequencies[rows] > SLIGHT:
            return tail & (fit.hat <= max(4 * hat.min(), SLIGHT)), isolated

        still = isolated.copy()
        for rows, sd, miss in clusters:
            # A wrong predictor leaves ordinary responses. These have moved, as the bulk foresaw.
            shift = self._shift(rows, fit) / known.relative[rows] / sd
            foreseen = weighted_median(shift, problem.frequencies[rows])
            foretold = np.sign(foreseen) * (foreseen + miss) > TAIL
            # Rows that mostly lie in other tails too are a population, and no code. Only the gap's
            # part of their hat value is held against them.
            hat = np.where(self.screen.coded[rows], np.inf, fit.variance(rows))
            if np.mean(self.screen.in_tail[rows]) > 0.5:
                hat = self.screen.beyond_gap[rows] ** 2 / size
            checkable = hat <= CHECKABLE + 2 * problem.common / size
            still[rows] = ~((checkable | foretold) & (abs(miss) <= limit))
        return fits & isolated & ~still, still

    def _measure(
        self, rows: Integers, error: Floats, hat: Floats
    ) -> tuple[Integers, Floats, float]:
        """Return a cluster, the sd of its median error, and that median in sds.

        Rows that each fit can still be off together, since they share the pilot's error.
        """
        counts = self.data.problem.frequencies
        sd = np.sqrt(hat[rows] + min(np.pi / 2 / (self.screen.count(rows, counts) + 1e-9), 1))
        return rows, sd, weighted_median(error[rows] / sd, counts[rows])

    def _shift(self, rows: Integers, fit: Location) -> Floats:
        """Return by how many scales their far values move some rows' fitted values."""
        values, slopes = self.data.problem.predictors[:, rows], self.data.slopes(fit.coefficients)
        imputed, _ = impute_far_values(self.leverage.geometry, values, np.zeros(values.shape))
        scale = self.data.unit * fit.scale * fit.spread[rows]
        return slopes @ (values - imputed)[: len(slopes)] / scale
