"""Where the intercept's prior applies."""

from dataclasses import dataclass

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.robust import median

ROWS_FOR_A_START = 4000  # their median is close enough for any sampler to start from


@dataclass(frozen=True)
class Centring:
    """Moves the intercept between a centre, where it is sampled, and zero, where it is reported.

    Coefficients have shape (..., columns), with the intercept first if there is one.

    Attributes
    ----------
    centre : ndarray of shape (predictors,)
        All zero if the predictors are not centred, or there is no intercept.
    intercept : bool
    """

    centre: Floats
    intercept: bool

    def columns(self, predictors: Floats, out: Floats | None = None) -> Floats:
        """Return the ``(columns, rows)`` that the centred coefficients multiply."""
        first = int(self.intercept)
        out = np.empty((first + len(predictors), predictors.shape[1])) if out is None else out
        out[:first] = 1
        np.subtract(predictors, self.centre[:, None], out=out[first:])
        return out

    def to_centre(self, coefficients: Floats) -> Floats:
        """Return the coefficients with the intercept moved from zero to the centre."""
        return self._moved(coefficients, self.centre)

    def to_zero(self, coefficients: Floats) -> Floats:
        """Return the coefficients with the intercept moved from the centre to zero."""
        return self._moved(coefficients, -self.centre)

    def _moved(self, coefficients: Floats, distance: Floats) -> Floats:
        moved = coefficients.copy()
        if self.intercept:
            moved[..., 0] += coefficients[..., 1:] @ distance
        return moved

    def start(self, predictors: Floats, y: Floats, slopes: Floats) -> Floats:
        """Return centred coefficients: ``slopes``, and roughly the intercept that fits best."""
        if not self.intercept:
            return np.array(slopes)
        rows = slice(None, None, max(len(y) // ROWS_FOR_A_START, 1))
        return np.append(median(y[rows] - slopes @ self.columns(predictors[:, rows])[1:]), slopes)
