"""The pilot: a consistent robust fit, from which each row's residual is standardised."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bambi_pzy.core.arrays import Floats, Integers, Mask, blocks, by_block
from bambi_pzy.core.linalg import squared_norms, whitening
from bambi_pzy.core.regression import (
    M_TUNING,
    bisquare_regression,
    bisquare_weights,
    m_scale,
    median_coefficients,
    median_regression,
    newton_step,
)
from bambi_pzy.core.robust import median
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.mixed import mixed_regression
from bambi_pzy.core.weighting.problem import GroupEffect, Problem

# A large table's design is made a block at a time, and never held whole.
type DesignRows = Callable[[slice | Integers], Floats]


@dataclass(frozen=True)
class Pilot:
    """A robust fit in the data's units.

    Attributes
    ----------
    slopes : ndarray of shape (common columns,)
    scale : float
        The noise's standard deviation at a typical row.
    residual : ndarray of shape (rows,)
        Standardised residuals.
    group_evidence : ndarray of shape (group effects,)
        How well the rows determine each group effect; see ``mixed_regression``.
    """

    slopes: Floats
    scale: float
    residual: Floats
    group_evidence: Floats


def fit_pilot(
    problem: Problem, columns: Columns, response: Columns, bulk: Mask, sample: Integers
) -> Pilot:
    """Fit the pilot on the bulk. A plain problem is first solved on the rows in ``sample``."""
    unit, common = abs(response.spread[0]), slice(problem.common)
    centre = columns.centre[common, None] * problem.intercept

    def design(rows: slice | Integers) -> Floats:
        values = problem.predictors[common, rows]
        result = np.ones((problem.intercept + problem.common, values.shape[1]))
        np.divide(
            values - centre, columns.spread[common, None], out=result[int(problem.intercept) :]
        )
        return result

    y = (problem.y - response.centre[0] * problem.intercept) / unit

    if problem.is_plain:
        coefficients, residual, scale, evidence = _locate(design, y, [], bulk, sample)
    else:
        coefficients, residual, scale, evidence = _alternate(problem, design(slice(None)), y, bulk)

    slopes = coefficients[int(problem.intercept) :] * unit / columns.spread[common]
    magnitude = abs(response.centre[0]) + np.abs(slopes) @ np.abs(columns.centre[common])
    rounding = 1e-10 + 2e-16 * magnitude / unit
    if scale < rounding:
        scale = _scale_of_exact_fit(residual, 10 * rounding, problem.response)
    residual /= scale
    return Pilot(slopes, scale * unit, residual, evidence)


def _locate(
    design: DesignRows, y: Floats, groups: list[GroupEffect], bulk: Mask, sample: Integers
) -> tuple[Floats, Floats, float, Floats]:
    """Return coefficients, residuals shrunk where the fit extrapolates, scale and evidence."""
    rows = sample[bulk[sample]]
    share = len(rows) / np.count_nonzero(bulk)
    sampled = design(rows)
    basis, unseen = whitening(sampled)
    if groups:
        white = basis @ design(slice(None))
        solution, residual, scale, evidence = mixed_regression(white, y, groups, bulk)
        coefficients = solution @ basis
    else:
        white = basis @ sampled
        solution, scale = _mm_regression(white, y[rows])
        coefficients, evidence = solution @ basis, np.zeros(0)
        if share < 1 and scale > 0:
            # One step towards the fit on the whole bulk removes most of the sample's error.
            pull = sum(_pull(design(b), y[b], bulk[b], coefficients, scale) for b in blocks(len(y)))
            weights = bisquare_weights(y[rows] - solution @ white, M_TUNING * scale)
            coefficients += newton_step(white, weights, share * basis @ pull) @ basis
        residual = by_block(lambda block: y[block] - coefficients @ design(block), len(y))

    outside = np.flatnonzero(~bulk)
    for block in blocks(len(outside)):
        far = design(outside[block])
        hat = share * squared_norms(basis @ far) + squared_norms(unseen @ far) * 1e8
        residual[outside[block]] /= np.sqrt(1 + hat)
    return coefficients, residual, scale, evidence


def _pull(design: Floats, y: Floats, bulk: Mask, coefficients: Floats, scale: float) -> Floats:
    residual = y - coefficients @ design
    return design @ (bisquare_weights(residual, M_TUNING * scale) * residual * bulk)


def _mm_regression(design: Floats, y: Floats) -> tuple[Floats, float]:
    p, n = design.shape
    solution = bisquare_regression(design, y, median_regression(design, y), None)
    # An S-scale runs low when there are few rows to a coefficient.
    scale = m_scale(y - solution @ design, p) * (1 + p / n)
    return (bisquare_regression(design, y, solution, scale) if scale else solution), scale


def _alternate(
    problem: Problem, design: Floats, y: Floats, bulk: Mask
) -> tuple[Floats, Floats, float, Floats]:
    """Refit in turn the location, each row's relative scale and the censored responses."""
    everything = np.arange(len(y))
    side = np.zeros(len(y)) if problem.censoring is None else problem.censoring
    units = [Columns.of(group.values[None]) for group in problem.groups]
    values = [
        group.values / np.hypot(unit.centre, unit.spread)
        for group, unit in zip(problem.groups, units, strict=True)
    ]
    relative, filled, usable = np.ones(len(y)), y, bulk & (side == 0)
    if not usable.any():
        usable = side == 0
    rounds = 8 if side.any() else 1 if problem.scale_predictors is None else 4
    for remaining in reversed(range(rounds)):
        groups = [
            GroupEffect(group.codes, value / relative)
            for group, value in zip(problem.groups, values, strict=True)
        ]
        coefficients, residual, scale, evidence = _locate(
            partial(_rows_of, design / relative), filled / relative, groups, usable, everything
        )
        if scale == 0:
            break
        bound = (residual - (filled - y) / relative) / scale
        if remaining:
            step = _beyond(side * bound) * side - bound
            filled = np.where(side == 0, y, y + step * scale * relative)
            usable = bulk
            if problem.scale_predictors is not None:
                relative *= _relative_scale(problem.scale_predictors, residual / scale, bulk)
    # A censored row is at odds with the fit only if the fit lies on the wrong side of its bound.
    residual -= (filled - y) / relative
    return coefficients, np.where(side * residual < 0, 0, residual), scale, evidence


def _rows_of(design: Floats, rows: slice | Integers) -> Floats:
    return design[:, rows]


def _beyond(bound: Floats) -> Floats:
    """Spread standard normal values over the range beyond each bound, evenly and repeatably."""
    rank = np.argsort(np.argsort(bound))
    quantile = 0.01 + 0.98 * (rank * (np.sqrt(5) - 1) / 2 % 1)
    near = np.minimum(bound, 10)
    return bound - near - ndtri_exp(log_ndtr(-near) + np.log(quantile))


def _relative_scale(predictors: Floats, residual: Floats, bulk: Mask) -> Floats:
    """Return each row's noise over a typical row's, by median regression of log residuals."""
    standard = Columns.of(predictors).standardise(predictors)
    design = np.vstack([np.ones(len(residual)), standard])
    farthest = np.abs(design).max(axis=0)
    rows = bulk & (farthest <= max(5, 2 * median(farthest[bulk])))
    fitted = median_coefficients(design[:, rows], np.log(np.hypot(residual[rows], 0.1))) @ design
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
