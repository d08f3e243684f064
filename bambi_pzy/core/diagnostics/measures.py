"""Measures of a fit: the information kept, joint evidence for a term, R² and serial correlation."""

import numpy as np
from scipy.linalg import solve_triangular

from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks
from bambi_pzy.core.numerics.linalg import squared_norms, whitening
from bambi_pzy.core.regression.centring import Centring

RIDGE = 1e-10  # of a column's length: far above rounding, and far below what any data give
UNDETERMINED = 1e-6  # the ridge's share of a precision; a variance inflation factor of 1e14
GROSS = 4  # sds, beyond which a row is left out: even clipped, a few would hide a correlation


def information_kept(
    predictors: Floats, centring: Centring, precision: Floats, weights: Floats
) -> Floats:
    """Return each coefficient's Fisher information with the weights, over that without them.

    A row of scale ``sigma / w`` has ``w²`` times the information, under Laplace or normal noise.
    So the share is ``diag (XᵀPX)⁻¹ / diag (XᵀPW²X)⁻¹``. It is NaN for collinear columns.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    centring : Centring
    precision : ndarray of shape (rows,)
        The diagonal of ``P``: each row's information at weight 1, up to a common factor.
    weights : ndarray of shape (rows,)
    """

    def add_rows(root: Floats, rows: Integers, scale: Floats) -> Floats:
        # By QR, because one wild row makes the normal equations singular.
        for block in blocks(len(rows)):
            columns = centring.columns(predictors[:, rows[block]]) * scale[rows[block]]
            root = np.linalg.qr(np.hstack([root.T, columns]).T, mode="r")
        return root

    size, scale = len(predictors) + centring.intercept, np.sqrt(precision)
    shared = add_rows(np.zeros((size, size)), np.flatnonzero(weights == 1), scale)
    lowered = np.flatnonzero(weights != 1)
    full, kept = (add_rows(shared, lowered, each) for each in (scale, scale * weights))

    lengths = np.sqrt(squared_norms(kept))
    ridge = RIDGE * np.where(lengths > 0, lengths, 1)
    inverses = [
        solve_triangular(np.linalg.qr(np.vstack([root, np.diag(ridge)]), mode="r"), np.eye(size)).T
        for root in (full, kept)
    ]
    without, with_weights = (squared_norms(centring.to_zero(inverse)) for inverse in inverses)
    undetermined = squared_norms(inverses[1] * ridge) > UNDETERMINED
    return np.where(undetermined, np.nan, without / with_weights)


def contour_probability(draws: Floats) -> float:
    """Return the share of ``(draws, columns)`` that lie farther from their mean than zero does.

    The distance is Mahalanobis's, so for a normal posterior this is the p-value of Wald's test.
    Each half of the draws is measured by the other half's covariance: their own would make them
    look too near when the columns are many. The result is NaN if a half cannot give one.
    """
    if len(draws) // 2 <= draws.shape[1]:
        return np.nan
    mean = draws.mean(axis=0)
    halves, farther = np.array_split(draws - mean, 2), 0
    for measured, other in (halves, halves[::-1]):
        whitener, _ = whitening(other.T)
        distances = squared_norms(whitener @ measured.T)
        farther += int(np.count_nonzero(distances > np.sum((whitener @ mean) ** 2)))
    return farther / len(draws)


def robust_r2(mu: Floats, sd: Floats, weights: Floats) -> float:
    """Return the median over draws of ``var(mu) / (var(mu) + mean(sd²))``, with rows weighted.

    Unweighted, this is the Bayesian R² of Gelman, Goodrich, Gabry and Vehtari. It takes the noise
    from the model and not from residuals, so it holds for censored and truncated responses too.
    ``mu`` and ``sd`` have shape (draws, rows), and ``sd`` may have one column for all rows.
    """
    shares = weights / weights.sum()
    explained = (mu - (mu @ shares)[:, None]) ** 2 @ shares
    noise = np.broadcast_to(sd**2, mu.shape) @ shares
    return float(np.median(explained / (explained + noise)))


def serial_correlation(residuals: Floats, y: Floats, groups: Integers) -> tuple[float, float]:
    """Return the correlation of successive errors within groups, and its z-score.

    Under AR(1) errors, rows two apart differ ``1 + rho`` times as much as neighbours, in the mean
    square. A group's level cancels, so unlike the plain correlation this holds in short groups.

    Parameters
    ----------
    residuals : ndarray of shape (draws, rows)
        In units of the noise's sd. A draw's are independent under the model; the mean's are not.
    y : ndarray of shape (rows,)
        The response. If the rows are sorted by it, their order says nothing, and the result is 0.
    groups : ndarray of shape (rows,)
    """
    order = np.argsort(groups, kind="stable")
    rows = np.array([order[:-2], order[1:-1], order[2:]])
    rows = rows[:, groups[rows[0]] == groups[rows[2]]]
    steps = np.diff(y[rows], axis=0)
    if (steps >= 0).all() or (steps <= 0).all():
        return 0.0, 0.0
    ordinary = np.abs(residuals.mean(axis=0)) < GROSS
    first, second, third = residuals[:, rows[:, ordinary[rows].all(axis=0)]].swapaxes(0, 1)
    near = ((second - first) ** 2 + (third - second) ** 2) / 2
    excess = np.sum((third - first) ** 2 - near)
    # Of independent normal errors, a draw's excess has about the variance Σ near².
    spread = np.sqrt(len(residuals) * np.sum(near**2))
    return float(min(excess / (near.sum() + 1e-300), 1)), float(excess / (spread + 1e-300))
