"""Median and bisquare regression. Each fit takes and returns fitted values.

Every step is equivariant, so a change of units or of row order changes a fit by rounding alone.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import FITS, MAD_TO_SD, TAIL, at_most, median, typical_size
from bambi_pzy.core.regression.regressors import Regressors

S_TUNING = 1.547645  # 50% breakdown
M_TUNING, M_EFFICIENCY = 3.44, 0.85  # under Gaussian noise; lmrob's 95% lets in more bias
NEGLIGIBLE = 1e-12  # in units of the response's spread
EXACT = 1e-9  # likewise; a fit with no larger errors is exact but for rounding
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
    """Move the arrays of a ``SmoothAbsolute`` in place, from ``old`` residuals to ``new``."""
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
    """Fit by weighted least squares.

    Parameters
    ----------
    design : Regressors
    y, weights : ndarray of shape (rows,)
    start : ndarray of shape (rows,)
        Fitted values, which stay as they are where the weights leave them undetermined.
    """
    weights = np.asarray(weights, dtype=float)
    fitted = start + design.step(weights + 1e-8, weights * (y - start))
    return design.project(fitted) if np.abs(start).max() > HUGE else fitted


def median_regression(
    design: Regressors, y: Floats, weights: Floats | float = 1.0, tilt: float = 0.0
) -> Floats:
    """Fit a slightly smoothed median regression to a response of spread near 1.

    With a ``tilt`` of ``2 q - 1`` it is the regression for the quantile ``q``.
    """
    fitted, loss = design.project(np.clip(y, -5, 5)), SmoothAbsolute(np.ones(len(y)))
    for _ in range(30):
        residual = y - fitted
        size = max(typical_size(residual, design.rank), NEGLIGIBLE)
        loss.move_to(residual, 0.2 * size)
        step = design.step(weights * loss.curvature, weights * (loss.slope + tilt))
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


def mm_estimate(
    design: Regressors,
    y: Floats,
    fits: Mask | None = None,
    relative: Floats | float = 1.0,
    rank: int | None = None,
) -> tuple[Floats, float]:
    """Return the fitted values of a bisquare MM-estimate, and the scale of the rows near it.

    Parameters
    ----------
    design : Regressors
    y : ndarray of shape (rows,)
        A response of spread near 1.
    fits : ndarray of shape (rows,), optional
        The rows that an earlier estimate found no outliers, to start from. Without them this is
        that earlier estimate: a rough one, which no share of rows under a half can break.
    relative : ndarray of shape (rows,) or float
        What each row's scale is multiplied by.
    rank : int, optional
        The coefficients that have been fitted, if they are more than the design's.
    """
    rank, n = rank or design.rank, len(y)
    if fits is None:
        # Wild rows cannot move the constant fit far, and S-steps only lower its scale. The central
        # half of the rows leaves out a cluster of leverage points, which the others can follow.
        constant = design.project(np.full(n, median(y)))
        spread = squared_norms(design.white - np.median(design.white, axis=1, keepdims=True))
        central = least_squares(design, y, constant, at_most(spread, median(spread)))
        starts = [constant, median_regression(design, y), central]
        # With 30% of outliers an S-scale is 1.7 times too large, and would let in those at 5 sd. So
        # it is trimmed twice, as Rousseeuw and Leroy (1987) do once.
        fits, trim, steps = np.ones(n, dtype=bool), TAIL * (1 + 2 * rank / n), 1
    else:
        fits = fits | (np.count_nonzero(fits) <= rank + 1)
        start = least_squares(design, y, np.zeros(n), fits)  # a second step removes its ridge
        starts, trim, steps = [least_squares(design, y, start, fits)], FITS, 20

    def reweighted(fitted: Floats, width: float) -> Floats:
        weights = bisquare_weights(y - fitted, width * relative) / relative**2
        return least_squares(design, y, fitted, weights)

    def s_estimate(fitted: Floats, steps: int) -> tuple[Floats, float]:
        scale = m_scale(((y - fitted) / relative)[fits], design.rank)
        for _ in range(steps if scale else 0):
            previous, fitted = fitted, reweighted(fitted, S_TUNING * scale)
            scale = m_scale(((y - fitted) / relative)[fits], design.rank)
            if scale == 0 or _is_small(fitted - previous, 0.01 * scale):
                break
        return fitted, scale

    # Two steps are enough to rank the starts (Salibián-Barrera and Yohai, 2006).
    fitted, _ = min((s_estimate(start, 2) for start in starts), key=lambda fit: fit[1])
    fitted, scale = s_estimate(fitted, 8)

    for rows in (fits, slice(None)):  # the second time, rows that were wrongly left out are back
        sizes = (np.abs(y - fitted) / relative)[rows]
        if 2 * len(kept := sizes[sizes <= trim * scale]) > np.count_nonzero(fits) + rank:
            # A scale runs low with few rows to a coefficient. With this allowance, tables of 20
            # rows catch outliers about as often as under lmrob.
            scale = m_scale(kept, rank) * (1 + rank / len(kept) / 4)
        for _ in range(steps if scale else 0):
            previous, fitted = fitted, reweighted(fitted, M_TUNING * scale)
            if _is_small(fitted - previous, 0.002 * scale):
                break
    return fitted, scale
