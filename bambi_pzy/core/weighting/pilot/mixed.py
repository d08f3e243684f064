"""A robust fit with group effects, for the pilot of a hierarchical model.

The model is ``y = X b + sum of Z u + e``, with ``e`` of scale ``s`` and each term's ``u`` of its
own variance. It is fitted by reweighting Henderson's mixed-model equations, with robust
variance components after Fellner (1986). docs/groups.md has the equations.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtrc

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import weighted_solve
from bambi_pzy.core.numerics.robust import FITS, median
from bambi_pzy.core.regression.estimators import (
    EXACT,
    NEGLIGIBLE,
    bisquare_weights,
    m_scale,
    median_regression,
    mm_estimate,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.subsample import survey

TUNING, ROUNDS = 5.0, 12  # of Geman and McClure's weights; this tuning is about 95% efficient
HUBER_TUNING, HUBER_MEAN = 1.5, 0.7785  # the mean of min(z², 1.5²); a third of groups may be far
FIRST_PENALTY = 0.1  # in rows, so that effects start nearly unshrunk
LEAST_RATIO = 0.01  # of a term's variance to the noise's; the update could not come back from 0
FEWEST_TO_AGREE = 2.2  # in summed weights: it takes three rows to vouch for a far effect
FALSE_ALARM = 0.01  # the chance that scattered bad rows make any level of a factor look far
CAPTURED = 0.85  # a fit is tried again if other coefficients cut its scale to this share


class _Factor:
    """The terms that share a grouping factor, with their current effects and variances.

    Attributes
    ----------
    values : ndarray of shape (terms, rows)
        What the effects multiply, scaled to a mean square of 1.
    fitted : ndarray of shape (rows,)
    variances : ndarray of shape (terms,)
    effects, information, penalty : ndarray of shape (levels, terms)
        The last two are precisions times ``s²``: from a level's own rows, and from its prior.
    covariance : ndarray of shape (levels, terms, terms)
        Of each level's effects given everything else, over ``s²``.
    far : ndarray of shape (levels,)
        The levels that start unshrunk.
    """

    def __init__(self, codes: Integers, values: Floats, bulk: Mask) -> None:
        self.codes, present = pd.factorize(codes)
        units = np.sqrt(np.mean(values[:, bulk] ** 2, axis=1, keepdims=True))
        self.values = values / np.where(units > 0, units, 1)
        (terms, n), self.levels = values.shape, len(present)
        slots = (terms * self.codes[:, None] + np.arange(terms)).ravel()
        self.design = sparse.csr_array((self.values.T.ravel(), slots, terms * np.arange(n + 1)))
        self.transposed = self.design.T
        self.far = np.zeros(self.levels, dtype=bool)

    def start(self, spread: float) -> None:
        """Begin a fit with no effects, and each term's variance as wide as the whole spread."""
        self.fitted = np.zeros(len(self.codes))
        self.variances = np.full(len(self.values), spread**2)
        penalty = np.where(self.far, NEGLIGIBLE, FIRST_PENALTY)
        self.penalty = np.outer(penalty, np.ones(len(self.values)))

    def solve(self, columns: Floats, weights: Floats) -> Floats:
        """Return the common coefficients' step, and set the effects that go with it.

        ``columns`` has shape (rows, common columns + 1). The last is the partial residual.
        """
        terms, diagonal = len(self.values), np.arange(len(self.values))
        matrices = (self.transposed @ (weights * self.values).T).reshape(-1, terms, terms)
        self.information = matrices[:, diagonal, diagonal]
        self.penalty = np.maximum(self.penalty, NEGLIGIBLE * self.information)
        matrices[:, diagonal, diagonal] += self.penalty
        self.covariance = np.linalg.inv(matrices) if terms > 1 else 1 / matrices

        # Regress every column on the effects. What is left, in the rows and in the penalties,
        # is a plain least-squares problem for the common coefficients.
        sums = (self.transposed @ (weights[:, None] * columns)).reshape(self.levels, terms, -1)
        effects = np.einsum("lab,lbc->lac", self.covariance, sums).reshape(self.penalty.size, -1)
        left = np.vstack([columns - self.design @ effects, effects]).T
        mass = np.append(weights, self.penalty)
        step = weighted_solve(left[:-1], mass, left[:-1] @ (mass * left[-1]))
        self.left, self.mass = left[:-1], mass
        self.effects = (effects[:, -1] - effects[:, :-1] @ step).reshape(-1, terms)
        self.fitted = self.design @ self.effects.ravel()
        return step

    def deleted_variance(self, weights: Floats) -> Floats:
        """Return the variance over ``s²`` of each row's effects, given the other rows."""
        own = self.design @ self.covariance.reshape(self.penalty.size, -1)
        variance = np.einsum("ia,ai->i", own, self.values)
        return variance / np.maximum(1 - weights * variance, NEGLIGIBLE)

    def hat(self) -> Floats:
        """Return the variance over ``s²`` that the common coefficients add to each row's fit."""
        design = Regressors(self.left * np.sqrt(self.mass))
        return design.hat(self.left[:, : len(self.codes)])

    def update_variances(self, weights: Floats, scale: float) -> None:
        """Take one step towards Huber's proposal 2 for the variances, and set the penalties."""
        # Undo the shrinkage: the square of each level's own estimate, and its sampling variance.
        posterior = np.einsum("laa->la", self.covariance)
        reliability = np.maximum(1 - self.penalty * posterior, 1e-9)  # 0 for a level with no rows
        squares, sampling = (self.effects / reliability) ** 2, scale**2 * posterior / reliability

        marginal = self.variances + sampling
        clipped = np.minimum(squares / marginal, HUBER_TUNING**2)
        growth = np.average(clipped, axis=0, weights=self.variances / marginal) / HUBER_MEAN
        self.variances = np.maximum(self.variances * growth, LEAST_RATIO * scale**2)

        # Limited translation (Efron and Morris, 1971): a far level's prior is widened to reach it.
        vouched = np.bincount(self.codes, weights)[:, None] > FEWEST_TO_AGREE
        widened = np.maximum(self.variances, vouched * (squares / FITS**2 - sampling))
        self.penalty = scale**2 / widened

    def find_far_levels(self, outlying: Mask, bulk: Mask) -> None:
        """Mark the levels where most rows are outliers, and too many for it to be chance."""
        sizes, found = np.bincount(self.codes, bulk), np.bincount(self.codes, bulk & outlying)
        chance = bdtrc(found - 1, sizes.astype(int), outlying.mean())
        self.far = (2 * found > sizes) & (self.levels * chance < FALSE_ALARM)

    def evidence(self, scale: float) -> Floats:
        """Return, for each term, a typical level's information over its prior's."""
        return np.array([median(own) for own in self.information.T]) * self.variances / scale**2


class MixedFit(NamedTuple):
    """A fit with group effects.

    Attributes
    ----------
    coefficients : ndarray of shape (columns,)
    error : ndarray of shape (rows,)
        From the fitted values.
    residual : ndarray of shape (rows,)
        Each row's error when its groups' effects come from the other rows, over its ``spread``.
        A row alone in its group is so judged against all groups.
    spread : ndarray of shape (rows,)
        The sd of that error over the noise's.
    scale : float
    hat : ndarray of shape (rows,)
        The variance that the common coefficients add to a residual, over ``scale²``.
    evidence : ndarray of shape (group effects,)
        How many times more a typical group's own rows say about its effect than the other groups.
    """

    coefficients: Floats
    error: Floats
    residual: Floats
    spread: Floats
    scale: float
    hat: Floats = np.zeros(0)
    evidence: Floats = np.zeros(0)


def mixed_regression(design: Floats, y: Floats, groups: list[GroupEffect], bulk: Mask) -> MixedFit:
    """Fit common coefficients and shrunken group effects to the bulk, resisting wild rows.

    Parameters
    ----------
    design : ndarray of shape (columns, rows)
        Orthonormal on the bulk.
    y : ndarray of shape (rows,)
        A response of spread near 1.
    groups : list of GroupEffect
    bulk : ndarray of shape (rows,)
        The rows to fit. The others are only measured.
    """
    members: dict[bytes, list[int]] = {}
    for k, group in enumerate(groups):
        members.setdefault(pd.factorize(group.codes)[0].tobytes(), []).append(k)

    factors = [
        _Factor(groups[own[0]].codes, np.array([groups[k].values for k in own]), bulk)
        for own in members.values()
    ]

    # Start without the groups. Zero is the fallback where the median regression breaks down.
    common = Regressors(design[:, bulk])
    starts = common.coefficients(median_regression(common, y[bulk])), np.zeros(len(design))
    spreads = [m_scale((y - start @ design)[bulk], len(design)) for start in starts]
    start, spread = starts[np.argmin(spreads)], max(min(spreads), EXACT)
    weights = bulk * bisquare_weights(y - start @ design, TUNING * spread)
    fit = _reweight(design, y, factors, bulk, start, spread, weights)

    # The spread between groups can hide a cluster of bad rows from that start, so look within them.
    # The rows found stay out for good, since together they would drag the fit along again.
    rows = np.flatnonzero(bulk)[survey(design[:, bulk], fit.residual[bulk])[1]]
    sampled = Regressors(design[:, rows])
    step = sampled.coefficients(mm_estimate(sampled, fit.residual[rows])[0])
    left, usable = fit.residual - step @ design, bulk
    before, scale = (m_scale(residual[bulk], len(design)) for residual in (fit.residual, left))
    if EXACT < scale < CAPTURED * before:
        others, again = bulk * bisquare_weights(left, TUNING * scale), deepcopy(factors)
        other = _reweight(design, y, again, others > 0, fit.coefficients + step, spread, others)
        if m_scale(other.residual[bulk], len(design)) < before:
            fit, factors, weights, usable = other, again, others, others > 0

    # A group far from the rest has been rejected whole. Start again, with it about its median.
    outlying = np.abs(fit.residual) > FITS * max(fit.scale, EXACT)
    for factor in factors:
        factor.find_far_levels(outlying, bulk)
        if (rows := bulk & factor.far[factor.codes]).any():
            error = pd.Series(fit.error[rows])
            error -= error.groupby(factor.codes[rows]).transform("median")
            weights[rows] = bisquare_weights(error.to_numpy(copy=True), TUNING * spread)
    if any(factor.far.any() for factor in factors):
        fit = _reweight(
            design, y, factors, usable | (weights > 0), fit.coefficients, spread, weights
        )

    evidence = np.empty(len(groups))
    for own, factor in zip(members.values(), factors, strict=True):
        evidence[own] = factor.evidence(max(fit.scale, EXACT))
    hat = np.max([factor.hat() for factor in factors], axis=0) / fit.spread**2
    return fit._replace(hat=hat, evidence=evidence)


def _reweight(
    design: Floats,
    y: Floats,
    factors: list[_Factor],
    bulk: Mask,
    coefficients: Floats,
    spread: float,
    weights: Floats,
) -> MixedFit:
    """Update in turn each factor with the common coefficients, the scales and the weights.

    Parameters
    ----------
    design, y, bulk
        As in ``mixed_regression``.
    factors : list of _Factor
        They are left as the last round made them.
    coefficients, spread, weights
        Where to start: the common coefficients, the scale that they leave, and the rows' weights.
    """
    for factor in factors:
        factor.start(spread)
    plausible = weights > 0  # rows that the start rejects would only inflate the scale
    error = y - coefficients @ design
    columns = np.column_stack([design.T, error])
    for _ in range(ROUNDS):
        # The finest factor comes last: its deleted residuals are the most sensitive to an error.
        for factor in sorted(factors, key=lambda factor: factor.levels):
            columns[:, -1] = error + factor.fitted
            step = factor.solve(columns, weights)
            coefficients = coefficients + step
            error = columns[:, -1] - step @ design - factor.fitted

        variance = sum(factor.deleted_variance(weights) for factor in factors)
        residual = error * (1 + weights * variance) / np.sqrt(1 + variance)
        scale = m_scale(residual[plausible], len(design))
        size = max(scale, EXACT)
        for factor in factors:
            factor.update_variances(weights, size)
        weights = bulk * np.hypot(1, error / (TUNING * size)) ** -4
    return MixedFit(coefficients, error, residual, np.sqrt(1 + variance), scale)
