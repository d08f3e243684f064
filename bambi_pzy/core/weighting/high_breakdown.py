"""An MM-estimate from deterministic starts, which no share of rows under a half can break."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask, Matrix
from bambi_pzy.core.numerics.linalg import squared_norms
from bambi_pzy.core.numerics.robust import FITS, REACH, at_most, median
from bambi_pzy.core.regression.estimators import (
    NEGLIGIBLE,
    bisquare_loss,
    least_squares,
    m_regression,
    m_scale,
    median_regression,
    s_regression,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.summary import Columns

TRIAL_STEPS = 2  # enough to rank the starts (Salibián-Barrera and Yohai, 2006)


class RobustFit(NamedTuple):
    """The regressors of the rows that were fitted, the coefficients, and the residual that fits."""

    design: Regressors
    coefficients: Floats
    limit: float


def high_breakdown_fit(
    matrix: Matrix, y: Floats, columns: Columns, *, intercept: bool, rank: int | None = None
) -> RobustFit:
    """Regress ``y``, of spread near 1, on the first of ``columns``, standardised in ``matrix``.

    ``rank`` is as in ``mm_estimate``.
    """
    design, count = Regressors(matrix), matrix.shape[0] - intercept

    def part(flags: Mask) -> list[Regressors]:
        chosen = np.append(np.ones(int(intercept), dtype=bool), flags[:count])
        return [Regressors(matrix[chosen])] if flags[:count].any() else []

    levels = part(columns.indicator)
    tied = part(~columns.continuous) if columns.spiked.any() else []

    # Wild rows cannot move the constant fit far, and S-steps only lower its scale.
    starts = [np.full(len(y), median(y) * intercept)]
    starts += [median_regression(regressors, y) for regressors in (*levels, design)]
    # Both can follow a cluster of leverage points, which the central half of the rows leaves out.
    spread = squared_norms(design.white - np.median(design.white, axis=1, keepdims=True))
    starts.append(least_squares(design, y, starts[0], at_most(spread, median(spread))))
    trials = [s_regression(design, y, start, TRIAL_STEPS) for start in starts]
    fitted, scale = s_regression(design, y, min(trials, key=lambda fit: fit[1])[0])
    scale = _scale_without_outliers(np.abs(y - fitted), scale, rank or design.rank)
    limit = REACH * scale + 1e3 * NEGLIGIBLE  # an exact fit still allows for rounding
    fitted = m_regression(design, y, fitted, scale, TRIAL_STEPS)

    # An S-estimate can give up a small level. Its median recovers it (Maronna and Yohai, 2000).
    for regressors in (*levels, *tied):
        start = fitted + median_regression(regressors, y - fitted)
        fits = fitted, m_regression(design, y, start, scale, TRIAL_STEPS)
        fitted = min(fits, key=lambda fit: bisquare_loss(y - fit, limit))
    return RobustFit(design, design.coefficients(fitted), limit)


def _scale_without_outliers(sizes: Floats, scale: float, rank: int) -> float:
    """Trim at ``FITS`` scales, twice, as Rousseeuw and Leroy (1987) do once.

    With 30% of outliers an S-scale is 1.7 times too large, and would let in those at 5 sd. With
    few rows to a coefficient it runs low, so the limit and the result are both widened there.
    """
    n = len(sizes)
    for _ in range(2):
        kept = sizes[sizes <= FITS * scale * (1 + 5 * rank / n)]
        scale = m_scale(kept, rank) if 2 * len(kept) > n + rank else scale
    return scale * (1 + rank / n)
