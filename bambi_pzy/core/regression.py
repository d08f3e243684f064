"""Median and bisquare regression on orthonormal ``(columns, rows)`` designs.

Every step is equivariant, so a change of units or of row order changes a fit by rounding alone.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.compilation import kernel
from bambi_pzy.core.linalg import gram, whitening
from bambi_pzy.core.robust import MAD_TO_SD, typical_size

S_TUNING = 1.547645  # 50% breakdown
M_TUNING = 3.44  # 85% efficiency under Gaussian noise
NEGLIGIBLE = 1e-12  # in units of the response's spread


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


def newton_step(design: Floats, curvature: Floats, pull: Floats) -> Floats:
    """Solve the weighted normal equations. A direction with no weight does not move."""
    matrix = gram(design, curvature)
    matrix.flat[:: len(matrix) + 1] += 1e-13 * matrix.trace() + 1e-300
    return np.linalg.solve(matrix, pull)


def _is_small(step: Floats, n: int, tolerance: float) -> bool:
    """Say whether a step moves the fitted values by less than a root mean square."""
    return bool(step @ step <= n * tolerance * tolerance)


def median_regression(design: Floats, y: Floats) -> Floats:
    """Fit a slightly smoothed median regression to a response of spread near 1."""
    coefficients = design @ np.clip(y, -5, 5)
    loss = SmoothAbsolute(np.ones(len(y)))
    for _ in range(30):
        residual = y - coefficients @ design
        size = max(typical_size(residual, len(design)), NEGLIGIBLE)
        loss.move_to(residual, 0.2 * size)
        step = newton_step(design, loss.curvature, design @ loss.slope)
        coefficients += step
        if _is_small(step, len(y), 0.01 * size):
            break
    return coefficients


def median_coefficients(columns: Floats, y: Floats) -> Floats:
    """Fit a median regression on columns of any scale and rank."""
    basis, _ = whitening(columns)
    return median_regression(basis @ columns, y) @ basis


@kernel
def _bisquare(residual: Floats, width: float, weights: Floats) -> float:
    """Fill in the bisquare weights, and return the sum of the loss, which is at most 1 a row."""
    loss = 0.0
    for i in range(len(residual)):
        ratio = residual[i] / width
        weights[i] = max(1 - ratio * ratio, 0.0)
    for i in range(len(weights)):
        loss += 1 - weights[i] * weights[i] * weights[i]
    for i in range(len(weights)):
        weights[i] *= weights[i]
    return loss


def m_scale(residual: Floats, fitted: int) -> float:
    """Return the 50% bisquare scale of residuals from a fit of ``fitted`` coefficients."""
    scale = MAD_TO_SD * typical_size(residual, fitted)
    weights = np.empty(len(residual))
    for _ in range(50):
        if scale < NEGLIGIBLE:
            return 0.0
        ratio = 2 * _bisquare(residual, S_TUNING * scale, weights) / max(len(residual) - fitted, 1)
        scale *= ratio
        if abs(ratio - 1) < 1e-4:
            break
    return scale


def bisquare_weights(residual: Floats, width: float) -> Floats:
    """Return weights that fall smoothly from 1 at zero to 0 at ``width``."""
    weights = np.empty(len(residual))
    _bisquare(residual, width, weights)
    return weights


def bisquare_regression(design: Floats, y: Floats, start: Floats, scale: float | None) -> Floats:
    """Refine ``start`` to an M-estimate at a given scale or, without one, to an S-estimate."""
    coefficients = start.copy()
    for _ in range(40):
        residual = y - coefficients @ design
        current = scale or m_scale(residual, len(design))
        if current == 0:
            break
        weights = bisquare_weights(residual, (M_TUNING if scale else S_TUNING) * current)
        step = newton_step(design, weights, design @ (weights * residual))
        coefficients += step
        if _is_small(step, len(y), (0.002 if scale else 0.01) * current):
            break
    return coefficients
