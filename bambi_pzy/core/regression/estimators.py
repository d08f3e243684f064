"""Median and bisquare regression. Each fit takes and returns fitted values.

Every step is equivariant, so a change of units or of row order changes a fit by rounding alone.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.robust import MAD_TO_SD, REACH, typical_size
from bambi_pzy.core.regression.regressors import Regressors

S_TUNING = 1.547645  # 50% breakdown
M_TUNING, M_EFFICIENCY = 3.44, 0.85  # under Gaussian noise; lmrob's 95% lets in more bias
NEGLIGIBLE = 1e-12  # in units of the response's spread
HUGE = 100  # likewise; a step back from a fit this large leaves rounding errors off the span


class SmoothAbsolute:
    """Slope and curvature of ``sqrt(r² + h²)``, for Newton steps on a sum of absolute values.

    The curvature is the primal-dual one of Chan, Golub and Mulet (1999). It starts as safe as
    reweighted least squares and ends nearly as quick as Newton's method, with no line search.
    """

    def __init__(self, shares: Floats) -> None:
        self.shares = shares
        self.residual, self.slope, self.curvature = np.zeros((3, len(shares)))

    def move_to(self, residual: Floats, width: float) -> None:
        """Update the slopes and curvatures for new residuals, with ``h = width * share``."""
        _smooth_absolute(residual, self.residual, self.slope, self.curvature, width, self.shares)


@kernel
def _smooth_absolute(
    new: Floats, old: Floats, slope: Floats, curvature: Floats, width: float, shares: Floats
) -> None:
    for i in range(len(new)):
        dual = min(max(slope[i] + curvature[i] * (new[i] - old[i]), -0.95), 0.95)
        h = width * shares[i]
        inverse = 1 / np.sqrt(new[i] * new[i] + h * h)
        old[i] = new[i]
        slope[i] = new[i] * inverse
        curvature[i] = (1 - dual * slope[i]) * inverse


def _is_small(step: Floats, tolerance: float) -> bool:
    """Say whether a step moves the fitted values by less than a root mean square."""
    return bool(step @ step <= len(step) * tolerance * tolerance)


def least_squares(design: Regressors, y: Floats, start: Floats, weights: Floats | Mask) -> Floats:
    """Fit by weighted least squares. What the weights leave undetermined stays as in ``start``."""
    weights = np.asarray(weights, dtype=float)
    fitted = start + design.step(weights + 1e-8, weights * (y - start))
    return design.project(fitted) if np.abs(start).max() > HUGE else fitted


def median_regression(design: Regressors, y: Floats) -> Floats:
    """Fit a slightly smoothed median regression to a response of spread near 1."""
    fitted, loss = design.project(np.clip(y, -5, 5)), SmoothAbsolute(np.ones(len(y)))
    for _ in range(30):
        residual = y - fitted
        size = max(typical_size(residual, design.rank), NEGLIGIBLE)
        loss.move_to(residual, 0.2 * size)
        step = design.step(loss.curvature, loss.slope)
        fitted += step
        if _is_small(step, 0.01 * size):
            break
    return design.project(fitted)


@kernel
def bisquare_loss(residual: Floats, width: float) -> float:
    """Return the sum of Tukey's loss, which rises to 1 a row at ``width``."""
    loss, inverse = 0.0, 1 / width
    for i in range(len(residual)):
        ratio = residual[i] * inverse
        rest = max(1 - ratio * ratio, 0.0)
        loss += 1 - rest * rest * rest
    return loss


def bisquare_weights(residual: Floats, width: Floats | float) -> Floats:
    """Return weights that fall smoothly from 1 at zero to 0 at ``width``."""
    return np.square(1 - np.square(np.minimum(np.abs(residual), width) / width))


def m_scale(residual: Floats, fitted: int) -> float:
    """Return the 50% bisquare scale of residuals from a fit of ``fitted`` coefficients."""
    start = MAD_TO_SD * typical_size(residual, fitted)
    return _solve_m_scale(residual, start, max(len(residual) - fitted, 1) / 2)


@kernel
def _solve_m_scale(residual: Floats, scale: float, loss: float) -> float:
    for _ in range(50):
        if scale < NEGLIGIBLE:
            return 0.0
        ratio = bisquare_loss(residual, S_TUNING * scale) / loss
        scale *= ratio
        if abs(ratio - 1) < 1e-4:
            break
    return scale


def s_regression(
    design: Regressors,
    y: Floats,
    start: Floats,
    steps: int = 10,
    rows: Mask | slice = slice(None),
    relative: Floats | float = 1.0,
) -> tuple[Floats, float]:
    """Take up to ``steps`` steps towards a 50% S-estimate. Return it, and its scale on ``rows``."""
    fitted, residual = start, (y - start) / relative
    scale = m_scale(residual[rows], design.rank)
    for _ in range(steps if scale else 0):
        weights = bisquare_weights(residual, S_TUNING * scale) / relative**2
        previous, fitted = fitted, least_squares(design, y, fitted, weights)
        residual = (y - fitted) / relative
        scale = m_scale(residual[rows], design.rank)
        if scale == 0 or _is_small(fitted - previous, 0.01 * scale):
            break
    return fitted, scale


def m_regression(
    design: Regressors,
    y: Floats,
    start: Floats,
    scale: float,
    steps: int = 40,
    relative: Floats | float = 1.0,
) -> Floats:
    """Refine ``start`` to a bisquare M-estimate at a given scale."""
    fitted = start
    for _ in range(steps if scale else 0):
        weights = bisquare_weights(y - fitted, M_TUNING * scale * relative) / relative**2
        previous, fitted = fitted, least_squares(design, y, fitted, weights)
        if _is_small(fitted - previous, 0.002 * scale):
            break
    return fitted


def mm_estimate(
    design: Regressors,
    y: Floats,
    fits: Mask,
    relative: Floats | float = 1.0,
    rank: int | None = None,
) -> tuple[Floats, float]:
    """Return the fitted values of an MM-estimate, and the scale of the rows that fit it.

    Parameters
    ----------
    fits : ndarray of shape (rows,)
        The rows to start from.
    relative : ndarray of shape (rows,) or float
        What each row's scale is multiplied by.
    rank : int, optional
        The coefficients that have been fitted, if they are more than the design's.
    """
    rank = rank or design.rank
    fits = fits | (np.count_nonzero(fits) <= rank + 1)
    start = least_squares(design, y, np.zeros(len(y)), fits)
    start = median_regression(design, np.where(fits, y, start))
    fitted, _ = s_regression(design, y, start, rows=fits, relative=relative)
    for _ in range(2):  # the second time, rows that were wrongly left out are back
        # A scale runs low with few rows to a coefficient. With this allowance, tables of 20 rows
        # catch outliers as often as under lmrob.
        scale = m_scale(((y - fitted) / relative)[fits], rank) * (1 + rank / fits.sum() / 4)
        fitted = m_regression(design, y, fitted, scale, relative=relative)
        fits = np.abs(y - fitted) <= REACH * scale * relative
        if np.count_nonzero(fits) <= rank + 1:
            break
    return fitted, scale
