"""The pilot: a consistent robust fit, from which each row's residual is standardised."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Mask, blocks, dense
from bambi_pzy.core.linalg import whitening
from bambi_pzy.core.linear import GroupEffect
from bambi_pzy.core.regression import (
    M_EFFICIENCY,
    M_TUNING,
    bisquare_weights,
    least_squares,
    m_regression,
    m_scale,
    median_regression,
    s_regression,
)
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.robust import REACH, median
from bambi_pzy.core.weighting.column_screen import ColumnScreen
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.high_breakdown import fit_limit, high_breakdown_fit
from bambi_pzy.core.weighting.latent import beyond, untruncated
from bambi_pzy.core.weighting.mixed import mixed_regression
from bambi_pzy.core.weighting.standardised import Standardised
from bambi_pzy.core.weighting.subsample import survey


@dataclass(frozen=True)
class Pilot:
    """A robust fit in the data's units.

    Attributes
    ----------
    slopes : ndarray of shape (common columns,)
    scale : float
        The noise's standard deviation at a typical row.
    error : ndarray of shape (rows,)
        Each row's residual over its noise's standard deviation.
    hat : ndarray of shape (rows,)
        The variance that extrapolation adds to that: the hat value against the bulk, over the fit's
        efficiency. It is 0 within the bulk.
    group_evidence : ndarray of shape (group effects,)
        How well the rows determine each group effect; see ``mixed_regression``.
    """

    slopes: Floats
    scale: float
    error: Floats
    hat: Floats
    group_evidence: Floats

    @cached_property
    def residual(self) -> Floats:
        """The standardised residuals."""
        return self.error / np.sqrt(1 + self.hat)


class _Fit(NamedTuple):
    """A pilot in standardised units."""

    coefficients: Floats
    residual: Floats
    hat: Floats
    scale: float
    evidence: Floats = np.zeros(0)


def fit_pilot(data: Standardised, bulk: Mask, fits: Mask, sample: Integers) -> Pilot:
    """Fit the pilot on the bulk, starting from those of its rows that passed the screen."""
    problem = data.problem
    fit = (_fit_plain if problem.is_plain else _alternate)(data, bulk, fits, sample)
    slopes, scale = data.slopes(fit.coefficients), fit.scale
    centres = np.abs(data.columns.centre[: problem.common])
    rounding = 1e-10 + 2e-16 * (abs(data.response.centre[0]) + np.abs(slopes) @ centres) / data.unit
    if scale < rounding:
        shrunk = fit.residual / np.sqrt(1 + fit.hat)
        scale = _scale_of_exact_fit(shrunk, 10 * rounding, problem.response)
    return Pilot(
        slopes, scale * data.unit, fit.residual / scale, fit.hat / M_EFFICIENCY, fit.evidence
    )


def within_reach(pilot: Pilot, screen: ColumnScreen, *, trust: bool) -> Mask:
    """Flag the rows outside the bulk that the pilot should be refitted with.

    Where its own error exceeds the noise, it cannot judge rows without their help. It takes those
    that fit, unless a gap sets them apart. With ``trust`` it takes them in any case.
    """
    distant, size = pilot.hat > 1, np.abs(pilot.residual)
    if not trust:
        return distant & (size <= 3) & (screen.beyond_gap == 0)
    # The nearest come first, so that they can help to judge the rest. They share one error of the
    # pilot's, so the more they are, the more it takes to reject them. Chance does not reach 8.
    plausible = distant & (size <= 8)
    nearest = plausible & (pilot.hat <= 30 * pilot.hat.min(where=plausible, initial=np.inf))
    return (pilot.hat > 0) & ~distant & (size <= 3) | nearest & (size**2 <= 9 * nearest.sum())


def _fit_plain(data: Standardised, bulk: Mask, fits: Mask, sample: Integers) -> _Fit:
    rows = sample[bulk[sample]]
    share, y = len(rows) / np.count_nonzero(bulk), data.y[rows]
    design = Regressors(data.design(rows))
    fitted, scale = _mm_regression(design, y, fits[rows], design.rank)
    coefficients = design.coefficients(fitted)
    if share < 1 and scale > 0:
        # One step towards the fit on the whole bulk removes most of the sample's error.
        score = np.zeros(len(coefficients))
        for block in blocks(len(bulk)):
            columns = data.design(block)
            residual = data.y[block] - coefficients @ columns
            weights = bisquare_weights(residual, M_TUNING * scale) * bulk[block]
            score += columns @ (weights * residual)
        weights = bisquare_weights(y - fitted, M_TUNING * scale) + 1e-8
        coefficients += design.solve(weights, share * score)
    hat, outside = np.zeros(len(bulk)), np.flatnonzero(~bulk)
    hat[outside] = share * data.hat(design, outside)
    return _Fit(coefficients, data.residuals(coefficients), hat, scale)


def _mm_regression(design: Regressors, y: Floats, fits: Mask, p: int) -> tuple[Floats, float]:
    """Return the fitted values of an MM-estimate, and the scale of the rows that fit it.

    The scale allows for ``p`` fitted coefficients.
    """
    fits = fits | (np.count_nonzero(fits) <= p + 1)
    start = least_squares(design, y, np.zeros(len(y)), fits)
    start = median_regression(design, np.where(fits, y, start))
    fitted, _ = s_regression(design, y, start, 10, fits)
    for _ in range(2):  # the second time, rows that the screen was wrong about are back
        # A scale runs low with few rows to a coefficient. With this allowance, tables of 20 rows
        # catch outliers as often as under lmrob.
        scale = m_scale((y - fitted)[fits], p) * (1 + p / np.count_nonzero(fits) / 4)
        fitted = m_regression(design, y, fitted, scale)
        fits = np.abs(y - fitted) <= REACH * scale
        if np.count_nonzero(fits) <= p + 1:
            break
    return fitted, scale


def _locate(
    matrix: Floats, y: Floats, groups: list[GroupEffect], bulk: Mask, fits: Mask, sample: Integers
) -> _Fit:
    """Fit the location to the whole bulk. With group effects, the scale is the ``sample``'s."""
    design, hat = Regressors(matrix[:, bulk]), np.zeros(len(y))
    hat[~bulk] = design.hat(matrix[:, ~bulk])
    if not groups:
        fitted, scale = _mm_regression(design, y[bulk], fits[bulk], design.rank)
        coefficients = design.coefficients(fitted)
        return _Fit(coefficients, y - coefficients @ matrix, hat, scale)
    # The screen knows nothing of groups, and may have rejected a far one. It only gives a start.
    start = design.coefficients(least_squares(design, y[bulk], np.zeros(bulk.sum()), fits[bulk]))
    basis, _ = whitening(matrix[:, bulk])
    step, residual, _, evidence = mixed_regression(basis @ matrix, y - start @ matrix, groups, bulk)
    level, scale = _level_and_scale(residual[sample[bulk[sample]]], design.rank)
    return _Fit(start + step @ basis, residual - level, hat, scale, evidence)


def _level_and_scale(residual: Floats, p: int) -> tuple[float, float]:
    """Screen and fit what group effects leave, as a flat model's rows are, on a constant alone.

    A needless group term then changes no weight. The ``p`` coefficients that are already fitted
    stay as they are: free again, they could chase the few independent rows of a small table.
    """
    ones = np.ones((1, len(residual)))
    columns, rows = survey(ones[:0], residual)
    screen = high_breakdown_fit(ones[:, rows], residual[rows], columns, intercept=True)
    # The screen widens its limit for its own coefficient only.
    limit = fit_limit(screen.scale * (1 + 5 * (p - 1) / len(residual)))
    fits = np.abs(residual - screen.coefficients[0]) <= limit
    fitted, scale = _mm_regression(Regressors(ones), residual, fits, p)
    return fitted[0], scale


def _alternate(data: Standardised, bulk: Mask, fits: Mask, sample: Integers) -> _Fit:
    """Refit in turn the location, each row's relative scale and any latent responses."""
    problem, y, matrix = data.problem, data.y, dense(data.design(slice(None)))
    side = np.zeros(len(y)) if problem.censoring is None else problem.censoring
    units = [Columns.of(group.values[None]) for group in problem.groups]
    values = [
        group.values / np.hypot(unit.centre, unit.spread)
        for group, unit in zip(problem.groups, units, strict=True)
    ]
    relative, filled, usable = np.ones(len(y)), y, bulk & (side == 0)
    if not usable.any():
        usable = side == 0
    # A group model takes its scale from the same rows as it would without its groups.
    if not replace(problem, groups=()).is_plain:
        sample = np.arange(len(y))
    # Each round recovers only a share of what censoring or truncation has hidden.
    rounds = 4 if problem.scale_predictors is not None else 1
    rounds = 8 if side.any() else 16 if problem.margins is not None else rounds
    for remaining in reversed(range(rounds)):
        groups = [
            GroupEffect(group.codes, value / relative)
            for group, value in zip(problem.groups, values, strict=True)
        ]
        fit = _locate(matrix / relative, filled / relative, groups, usable, fits, sample)
        if fit.scale == 0:
            break
        unit, residual = fit.scale * relative, fit.residual / fit.scale
        observed = residual - (filled - y) / unit
        if problem.margins is None:
            latent = np.where(side == 0, observed, side * beyond(side * observed))
            # A censored row is at odds with a fit only if that lies on the wrong side of its bound.
            error = np.where(side * observed < 0, 0, observed)
        else:
            latent = error = untruncated(observed, *observed + problem.margins / data.unit / unit)
        fit = fit._replace(residual=error * fit.scale)
        if remaining:
            filled, change = y + (latent - observed) * unit, np.ones(len(y))
            if problem.scale_predictors is not None:
                change = _relative_scale(problem.scale_predictors, residual, bulk)
            usable, relative = bulk, relative * change
            fits = np.abs(error) <= REACH * change * np.sqrt(1 + fit.hat)
    return fit


def _relative_scale(predictors: Floats, residual: Floats, bulk: Mask) -> Floats:
    """Return each row's noise over a typical row's, by a regression of log residuals."""
    columns = Columns.of(predictors)
    matrix = np.vstack([np.ones(len(residual)), columns.standardise(predictors)])
    sizes = np.log(np.hypot(residual[bulk], 0.1))  # a residual near 0 says little about the scale
    fit = high_breakdown_fit(matrix[:, bulk], sizes, columns, intercept=True)
    fitted = fit.coefficients @ matrix
    return np.exp(np.clip(fitted - median(fitted), -10, 10))


def _scale_of_exact_fit(residual: Floats, rounding: float, response: str) -> float:
    """Stand in for a scale of zero, which arises when most rows lie exactly on the fit.

    The fewer the other rows, the more they stand out. Their weighted residuals, which alone keep
    sigma above zero, neither vanish nor grow as they move away.
    """
    off = np.abs(residual[np.abs(residual) > rounding])
    if len(off) == 0:
        raise ValueError(
            f"The predictors give a perfect fit to '{response}': there is no noise to estimate "
            "sigma from. Check that the response, or a copy of it, is not among the predictors."
        )
    size = median(off)
    return max(len(off) / len(residual), 0.05) * float(np.sqrt(size * min(size, 1)))
