"""The leverage distance: how far a row's predictors lie from those of the training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from bambi_pzy.core.numerics.arrays import (
    Floats,
    Integers,
    Mask,
    Matrix,
    block_rows,
    blocks,
    by_block,
    take_rows,
)
from bambi_pzy.core.numerics.linalg import squared_norms, whitening
from bambi_pzy.core.numerics.robust import MAD_TO_SD, median, typical_size
from bambi_pzy.core.regression.estimators import median_regression
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.codes import before_gap
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.leverage.scatter import minimum_covariance


@dataclass(frozen=True)
class Geometry:
    """All that is needed to measure the leverage of any row.

    Attributes
    ----------
    sweep : ndarray of shape (measured columns, 1 + indicators)
        The typical standardised value of each column, given the indicators.
    scale : ndarray of shape (measured columns,)
        The spread about that value.
    whitener : ndarray of shape (any, continuous columns)
        Turns swept continuous columns into coordinates whose length is the distance.
    """

    columns: Columns
    sweep: Floats
    scale: Floats
    whitener: Floats

    def with_robust_shape(self, predictors: Floats, rows: Integers) -> Self:
        """Add the minimum covariance determinant of some rows to an uncorrelated one."""
        if self.columns.are_sparse:  # a copy of the rows would cost more than a pass over all
            deviations = self.deviations(predictors)[:, rows]
        else:
            deviations = self.deviations(take_rows(predictors, rows))
        cloud = deviations[self.columns.continuous[self.measured]]
        return self._with_shape(*minimum_covariance(cloud))

    def with_plain_shape(self, predictors: Floats) -> Self:
        """Add the plain covariance of rows that are known to be ordinary to an uncorrelated one."""
        deviations, continuous = self.deviations(predictors), self.columns.continuous[self.measured]
        away = np.maximum(np.count_nonzero(deviations, axis=1), 1)
        widening = np.sqrt(np.maximum(squared_norms(deviations.T) / away, 1))
        geometry = replace(self, scale=self.scale * np.where(continuous, 1, widening))
        if not continuous.any():
            return geometry
        # By QR, because a basis built around a far row is nearly collinear on the others.
        cloud = deviations[continuous]
        centre = cloud.mean(axis=1)
        whitener = np.vstack(whitening(cloud - centre[:, None])) * np.sqrt(cloud.shape[1])
        return geometry._with_shape(centre, whitener)

    def _with_shape(self, centre: Floats, whitener: Floats) -> Self:
        sweep, continuous = self.sweep.copy(), self.columns.continuous[self.measured]
        sweep[continuous, 0] += centre * self.scale[continuous]
        return replace(self, sweep=sweep, whitener=whitener)

    @classmethod
    def uncorrelated(cls, predictors: Floats, columns: Columns) -> Self:
        """Learn each column's centre and spread within levels, ignoring correlation."""
        values = columns.standardise(predictors, ~columns.indicator)
        levels = levels_of(predictors, columns)
        continuous = columns.continuous[~columns.indicator]
        sweep, scale = np.zeros((len(values), levels.shape[0])), np.ones(len(values))
        if levels.shape[0] > 1 and continuous.any():
            sweep[continuous], scale[continuous] = sweep_out(levels, values[continuous])
        for j in np.flatnonzero(~continuous & values.any(axis=1)):
            away = np.flatnonzero(values[j])
            away = away[before_gap(values[j, away])]
            (sweep[j],), (spread,) = sweep_out(levels[:, away], values[j, away][None])
            # A handful of rows say little about their own spread.
            scale[j] = np.hypot(spread, 3 / len(away))
        return cls(columns, sweep, scale, np.eye(continuous.sum()))

    @property
    def measured(self) -> Mask:
        """Which columns have a distance: all but the indicators."""
        return ~self.columns.indicator

    def limit(self, share: float) -> float:
        """Return the distance that this share of normally distributed rows would exceed."""
        return float(np.sqrt(chdtri(max(len(self.whitener) + self.columns.spiked.any(), 1), share)))

    @property
    def precision(self) -> Floats:
        """The inverse covariance of the deviations."""
        continuous, matrix = self.columns.continuous[self.measured], np.eye(len(self.scale))
        matrix[np.ix_(continuous, continuous)] = self.whitener.T @ self.whitener
        return matrix

    def reordered(self, order: Integers) -> Self:
        """Return the geometry of the predictors ``[order]``."""
        columns = self.columns

        def among(flags: Mask) -> Integers:
            return (np.cumsum(flags) - 1)[order[flags[order]]]

        measured, levels = among(self.measured), np.append(0, 1 + among(columns.varying_indicator))
        return type(self)(
            Columns(*(part[order] for part in vars(columns).values())),
            self.sweep[measured][:, levels],
            self.scale[measured],
            self.whitener[:, among(columns.continuous)],
        )

    def _typical_standardised(self, predictors: Floats) -> Floats:
        if not self.sweep[:, 1:].any():
            return self.sweep[:, :1]
        by_level = np.zeros((len(self.sweep), len(predictors)))
        by_level[:, self.columns.varying_indicator] = self.sweep[:, 1:]
        return self.sweep[:, :1] + self.columns.combine(by_level, predictors)

    def typical(self, predictors: Floats) -> Floats:
        """Return each measured column's typical value in each row's levels, in its own units."""
        centre, spread = self.columns.centre[self.measured], self.columns.spread[self.measured]
        return centre[:, None] + spread[:, None] * self._typical_standardised(predictors)

    def deviations(self, predictors: Floats) -> Floats:
        """Return each measured column's scaled deviation from its typical value in the levels."""
        columns, swept = self.columns, np.empty((len(self.scale), predictors.shape[1]))
        spiked = columns.spiked[self.measured]
        copied = len(swept) + int(np.count_nonzero(columns.centre))
        for rows in blocks(predictors.shape[1], block_rows(copied)):
            standard = columns.standardise(predictors[:, rows], self.measured)
            swept[:, rows] = standard - self._typical_standardised(predictors[:, rows])
            swept[spiked, rows] *= standard[spiked] != 0
        swept /= self.scale[:, None]
        return swept

    def farthest(self, predictors: Floats) -> tuple[Integers, Floats]:
        """Return the column in which each row lies farthest out, and its deviation there."""
        deviations = self.deviations(predictors)
        if not len(deviations):
            return np.zeros(predictors.shape[1], dtype=np.intp), np.zeros(predictors.shape[1])
        which = np.abs(deviations).argmax(axis=0)
        return np.flatnonzero(self.measured)[which], deviations[which, np.arange(len(which))]

    def distance(self, predictors: Floats) -> Floats:
        """Return the leverage distance of each row of ``(columns, rows)``."""
        continuous = self.columns.continuous[self.measured]

        def measure(rows: slice) -> Floats:
            swept = self.deviations(predictors[:, rows])
            joint = squared_norms(self.whitener @ swept[continuous])
            return np.sqrt(joint + squared_norms(swept[~continuous]))

        return by_block(measure, predictors.shape[1])


def levels_of(predictors: Floats, columns: Columns) -> Matrix:
    """Return a constant and the standardised indicators of training rows."""
    return columns.pattern(predictors, columns.varying_indicator)


def sweep_out(levels: Matrix, values: Floats) -> tuple[Floats, Floats]:
    """Regress each of ``values`` on the levels. Return the coefficients and residual spreads."""
    # A row alone in its level would be swept to zero however wild it is, so it has no say.
    design = Regressors(levels)
    shared = ~design.fitted_exactly()
    sweep, scale = np.zeros((len(values), levels.shape[0])), np.ones(len(values))
    if not shared.any():
        return sweep, scale
    if not shared.all():
        design, values = Regressors(levels[:, shared]), values[:, shared]
    for j, column in enumerate(values):
        middle = median(column)
        residual = column - middle
        if design.rank > 1:
            fitted = median_regression(design, residual)
            sweep[j] = design.coefficients(fitted)
            residual -= fitted
        sweep[j, 0] += middle
        spread = MAD_TO_SD * typical_size(residual, design.rank)
        # A column that the levels mostly explain, or that has few values, keeps its whole spread.
        scale[j] = spread if spread > 1e-4 else 1.0
    return sweep, scale
