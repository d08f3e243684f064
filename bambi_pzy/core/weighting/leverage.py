"""The leverage distance: how far a row's predictors lie from those of the training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from bambi_pzy.core.arrays import Floats, Mask, by_block
from bambi_pzy.core.linalg import squared_norms, whitening
from bambi_pzy.core.regression import median_coefficients
from bambi_pzy.core.robust import MAD_TO_SD, median, typical_size
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.scatter import minimum_covariance


@dataclass(frozen=True)
class Geometry:
    """All that is needed to measure the leverage of any row.

    Attributes
    ----------
    sweep : ndarray of shape (columns, 1 + indicators)
        The typical standardised value of each column, given the indicators.
    scale : ndarray of shape (columns,)
        The spread about that value.
    whitener : ndarray of shape (any, continuous columns)
        Turns swept continuous columns into coordinates whose length is the distance.
    """

    columns: Columns
    sweep: Floats
    scale: Floats
    whitener: Floats

    @classmethod
    def fit(cls, predictors: Floats, columns: Columns) -> Self:
        """Learn the minimum covariance determinant geometry of ``(columns, rows)``."""
        geometry = cls.uncorrelated(predictors, columns)
        cloud = geometry.deviations(predictors)[columns.continuous]
        return geometry._with_shape(*minimum_covariance(cloud))

    @classmethod
    def fit_to_rows(cls, predictors: Floats, columns: Columns, ordinary: Mask) -> Self:
        """Learn the plain covariance geometry of rows that are known to be ordinary."""
        geometry = cls.uncorrelated(predictors, columns)
        deviations = geometry.deviations(predictors[:, ordinary])
        away = np.maximum(np.count_nonzero(deviations, axis=1), 1)
        widening = np.sqrt(np.maximum(squared_norms(deviations.T) / away, 1))
        geometry = replace(geometry, scale=geometry.scale * np.where(columns.spiked, widening, 1))
        if not columns.continuous.any():
            return geometry
        # By QR, because a basis built around a far row is nearly collinear on the others.
        cloud = deviations[columns.continuous]
        centre = cloud.mean(axis=1)
        whitener = np.vstack(whitening(cloud - centre[:, None])) * np.sqrt(cloud.shape[1])
        return geometry._with_shape(centre, whitener)

    def _with_shape(self, centre: Floats, whitener: Floats) -> Self:
        sweep, smooth = self.sweep.copy(), self.columns.continuous
        sweep[smooth, 0] += centre * self.scale[smooth]
        return replace(self, sweep=sweep, whitener=whitener)

    @classmethod
    def uncorrelated(cls, predictors: Floats, columns: Columns) -> Self:
        """Learn each column's centre and spread within levels, ignoring correlation."""
        standard = columns.standardise(predictors)
        levels = levels_of(standard, columns)
        sweep, scale = np.zeros((len(standard), len(levels))), np.ones(len(standard))
        if len(levels) > 1:
            smooth = columns.continuous
            sweep[smooth], scale[smooth] = sweep_out(levels, standard[smooth])
        for j in np.flatnonzero(columns.spiked):
            away = standard[j] != 0
            if away.any():
                (sweep[j],), (spread,) = sweep_out(levels[:, away], standard[j, away][None])
                # A handful of rows say little about their own spread.
                scale[j] = np.hypot(spread, 3 / away.sum())
        return cls(columns, sweep, scale, np.eye(columns.continuous.sum()))

    def limit(self, share: float) -> float:
        """Return the distance that this share of normally distributed rows would exceed."""
        return float(np.sqrt(chdtri(max(len(self.whitener) + self.columns.spiked.any(), 1), share)))

    def deviations(self, predictors: Floats) -> Floats:
        """Return each column's scaled deviation from its typical value in the row's levels."""
        standard = self.columns.standardise(predictors)
        swept = standard - self.sweep @ levels_of(standard, self.columns)
        swept /= self.scale[:, None]
        swept[self.columns.spiked] *= standard[self.columns.spiked] != 0
        return swept

    def distance(self, predictors: Floats) -> Floats:
        """Return the leverage distance of each row of ``(columns, rows)``."""

        def measure(rows: slice) -> Floats:
            swept = self.deviations(predictors[:, rows])
            joint = squared_norms(self.whitener @ swept[self.columns.continuous])
            return np.sqrt(joint + squared_norms(swept[self.columns.spiked]))

        return by_block(measure, predictors.shape[1])


def levels_of(standard: Floats, columns: Columns) -> Floats:
    """Return a constant and the indicators, from standardised columns."""
    return np.vstack(
        [np.ones(standard.shape[1]), standard[columns.indicator & (columns.share > 0)]]
    )


def sweep_out(levels: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Regress each of ``values`` on the levels. Return the coefficients and residual spreads."""
    basis, _ = whitening(levels)
    # A row alone in its level would be swept to zero however wild it is, so it has no say.
    shared = squared_norms(basis @ levels) < 1 - 1e-6
    sweep, scale = np.zeros((len(values), len(levels))), np.ones(len(values))
    if not shared.any():
        return sweep, scale
    levels, values = levels[:, shared], values[:, shared]
    fitted = len(basis) - int(np.count_nonzero(~shared))
    for j, column in enumerate(values):
        middle = median(column)
        if len(basis) > 1:
            sweep[j] = median_coefficients(levels, column - middle)
        sweep[j, 0] += middle
        spread = MAD_TO_SD * typical_size(column - sweep[j] @ levels, fitted)
        # A column that the levels mostly explain, or that has few values, keeps its whole spread.
        scale[j] = spread if spread > 1e-4 else 1.0
    return sweep, scale
