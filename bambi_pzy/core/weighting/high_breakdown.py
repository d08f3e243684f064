"""An MM-estimate from deterministic starts, which no share of rows under a half can break."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Floats, Mask, Matrix
from bambi_pzy.core.linalg import gram
from bambi_pzy.core.regression import (
    NEGLIGIBLE,
    bisquare_loss,
    least_squares,
    m_regression,
    m_scale,
    median_regression,
    s_regression,
)
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import REACH, at_most, median
from bambi_pzy.core.weighting.columns import Columns

COMPONENTS = 2  # principal sensitivity components tried; a cluster shows in the first few
TRIAL_STEPS = 2  # enough to rank the starts (Salibián-Barrera and Yohai, 2006)


class RobustFit(NamedTuple):
    """The regressors of the rows that were fitted, the coefficients, and the S-scale."""

    design: Regressors
    coefficients: Floats
    scale: float


def fit_limit(scale: float) -> float:
    """Return the largest residual that fits. An exact fit still allows for rounding."""
    return REACH * scale + 1e3 * NEGLIGIBLE


def high_breakdown_fit(
    matrix: Matrix, y: Floats, columns: Columns, *, intercept: bool
) -> RobustFit:
    """Regress ``y``, of spread near 1, on the first of ``columns``, standardised in ``matrix``."""
    design, count = Regressors(matrix), matrix.shape[0] - intercept

    def part(flags: Mask) -> list[Regressors]:
        chosen = np.append(np.ones(int(intercept), dtype=bool), flags[:count])
        return [Regressors(matrix[chosen])] if flags[:count].any() else []

    levels = part(columns.indicator)
    tied = part(~columns.continuous) if columns.spiked.any() else []

    # Wild rows cannot move the constant fit far, and S-steps only lower its scale.
    starts = [np.full(len(y), median(y) * intercept)]
    starts += [median_regression(regressors, y) for regressors in (*levels, design)]
    trials = [s_regression(design, y, start, TRIAL_STEPS) for start in starts]
    best = min(trials, key=lambda fit: fit[1])
    start = min(_sensitivity_starts(design, y, *best), key=lambda s: m_scale(y - s, design.rank))
    best = min(best, s_regression(design, y, start, TRIAL_STEPS), key=lambda fit: fit[1])

    fitted, scale = s_regression(design, y, best[0], 10)
    scale = _scale_without_outliers(np.abs(y - fitted), scale, design.rank)
    fitted = m_regression(design, y, fitted, scale, TRIAL_STEPS)

    # An S-estimate can give up a small level. Its median recovers it (Maronna and Yohai, 2000).
    for regressors in (*levels, *tied):
        start = fitted + median_regression(regressors, y - fitted)
        fits = fitted, m_regression(design, y, start, scale, TRIAL_STEPS)
        fitted = min(fits, key=lambda fit: bisquare_loss(y - fit, fit_limit(scale)))
    return RobustFit(design, design.coefficients(fitted), scale)


def _scale_without_outliers(sizes: Floats, scale: float, rank: int) -> float:
    """Trim at 2.5 scales, twice, as Rousseeuw and Leroy (1987) do once.

    With 30% of outliers an S-scale is 1.7 times too large, and would let in those at 5 sd. With
    few rows to a coefficient it runs low, so the limit and the result are both widened there.
    """
    n = len(sizes)
    for _ in range(2):
        kept = sizes[sizes <= 2.5 * scale * (1 + 5 * rank / n)]
        scale = m_scale(kept, rank) if 2 * len(kept) > n + rank else scale
    return scale * (1 + rank / n)


def _sensitivity_starts(
    design: Regressors, y: Floats, fitted: Floats, scale: float
) -> Iterator[Floats]:
    """Yield the least squares fits of Peña and Yohai (1999), to halves of the rows that fit.

    Rows that mask one another lie together at one end of a principal sensitivity component, a
    direction in which leaving rows out changes the fitted values most.
    """
    kept = np.abs(y - fitted) <= fit_limit(scale)
    fitted = least_squares(design, y, fitted, kept)
    residual = np.where(kept, y - fitted, 0)
    _, vectors = np.linalg.eigh(gram(design.white, residual**2))
    yield fitted
    for score in (residual, *(vectors.T[::-1][:COMPONENTS] @ design.white)):
        score = score - median(score[kept])
        score /= np.abs(score[kept]).max() or 1
        for end in (score, -score, np.abs(score)):
            yield least_squares(design, y, fitted, kept & at_most(end, median(end[kept])))
