"""A robust fit with group effects, for the pilot of a hierarchical model.

The model is ``y = X b + sum of Z u + e``, with ``e`` of scale ``s`` and a covariance for the ``u``
of each factor. It is fitted by reweighting the rows and the groups of Henderson's mixed-model
equations, after Fellner (1986). docs/method.md has the steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.linear import GroupEffect, by_factor
from bambi_pzy.core.numerics.arrays import Floats, Mask
from bambi_pzy.core.numerics.robust import median, weight_law
from bambi_pzy.core.numerics.stacks import forms_by_level
from bambi_pzy.core.regression.estimators import (
    EXACT,
    bisquare_weights,
    m_scale,
    median_regression,
    mm_estimate,
)
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.subsample import survey
from bambi_pzy.core.weighting.pilot.henderson import Chain, Factor
from bambi_pzy.core.weighting.pilot.remote import Estimates, release_levels, reweigh_levels
from bambi_pzy.core.weighting.settings import Settings

TUNING = 5.0  # of Geman and McClure's weights; it is about 95% efficient
# The k of the groups' cutoff in each round. The first find the central groups, and the others take
# in the rest from there outwards, so that remote groups cannot hide one another.
CUTOFFS = (0, 0, 0, 0, 0, 0, 0.5, 1, 2, 2)
RELEASE = 3  # the round by which the scale has settled, so that rows can be seen to agree
# In a level's standard errors. Short of that it excuses none of its rows, since skewed noise often
# puts two of a small group far out together.
PLAINLY_REMOTE = 6
FIRST_SCALE = 0.3  # of the whole spread, so that effects start nearly unshrunk
CAPTURED = 0.85  # a fit is tried again if other coefficients cut its scale to this share


class GroupFit(NamedTuple):
    """What a fit says of the groups.

    Attributes
    ----------
    evidence : ndarray of shape (group effects,)
        How many times more a typical group's own rows say about its effect than the other groups.
    deviations : dict of str to ndarray of shape (levels, terms)
        By factor, where each level's own estimate lies from the others. Its length is the distance,
        which is 0 without rows.
    """

    evidence: Floats
    deviations: dict[str, Floats]


class MixedFit(NamedTuple):
    """A fit with group effects.

    Attributes
    ----------
    coefficients : ndarray of shape (columns,)
    residual : ndarray of shape (rows,)
        Each row's error when its groups' effects come from the other rows, over its ``spread``.
        A row alone in its group is so judged against all groups.
    spread : ndarray of shape (rows,)
        The sd of that error over the noise's.
    scale : float
    hat : ndarray of shape (rows,)
        The variance that the common coefficients add to a residual outside the bulk, over
        ``scale²``.
    groups : GroupFit
    """

    coefficients: Floats
    residual: Floats
    spread: Floats
    scale: float
    hat: Floats
    groups: GroupFit


def mixed_regression(
    design: Floats,
    y: Floats,
    groups: Sequence[GroupEffect],
    bulk: Mask,
    near: Mask,
    relative: Floats | float = 1.0,
) -> MixedFit:
    """Fit common coefficients and group effects to the bulk, resisting wild rows and groups.

    Parameters
    ----------
    design : ndarray of shape (columns, rows)
        Orthonormal on the bulk.
    y : ndarray of shape (rows,)
        A response of spread near 1.
    groups : sequence of GroupEffect
    bulk : ndarray of shape (rows,)
        The rows to fit. The others are only measured.
    near : ndarray of shape (rows,)
        The rows that may show their group to be remote, in the bulk or not.
    relative : ndarray of shape (rows,) or float
        The relative scale, by which ``design`` and ``y`` have been divided.
    """
    model = _Model(design, y, groups, bulk, near, relative)

    # Start without the groups. Zero is the fallback where the median regression breaks down.
    common = Regressors(design[:, bulk])
    starts = common.coefficients(median_regression(common, y[bulk])), np.zeros(len(design))
    spreads = [m_scale((y - start @ design)[bulk], len(design)) for start in starts]
    start, spread = starts[np.argmin(spreads)], max(min(spreads), EXACT)
    fit = model.fit(start, spread, bisquare_weights(y - start @ design, TUNING * spread), bulk)

    # The spread between groups can hide a cluster of bad rows from that start, so look within them.
    # The rows found stay out for good, since together they would drag the fit along again.
    rows = np.flatnonzero(bulk)[survey(design[:, bulk], fit.residual[bulk])[1]]
    sampled = Regressors(design[:, rows])
    step = sampled.coefficients(mm_estimate(sampled, fit.residual[rows])[0])
    left = fit.residual - step @ design
    before, scale = (m_scale(residual[bulk], len(design)) for residual in (fit.residual, left))
    if EXACT < scale < CAPTURED * before:
        weights = bisquare_weights(left, TUNING * scale)
        other = model.fit(fit.coefficients + step, spread, weights, bulk & (weights > 0))
        if m_scale(other.residual[bulk], len(design)) < before:
            return other
    return fit


class _Model:
    """The arguments of ``mixed_regression``, with the factors in chains."""

    def __init__(
        self,
        design: Floats,
        y: Floats,
        groups: Sequence[GroupEffect],
        bulk: Mask,
        near: Mask,
        relative: Floats | float,
    ) -> None:
        self.design, self.y, self.groups, self.bulk, self.near = design, y, groups, bulk, near
        self.named = {
            name: Factor([groups[k] for k in own], bulk, relative)
            for name, own in by_factor(groups).items()
        }
        self.factors = sorted(self.named.values(), key=lambda factor: -factor.levels)
        for position, factor in enumerate(self.factors):
            parents = filter(factor.is_within, self.factors[position + 1 :])
            taken = sum(own.levels * min(own.terms / factor.terms, 1) for own in parents)
            factor.freedom = max(factor.levels - taken, 1)
        self.chains = Chain.cover(self.factors, design)

    def fit(self, coefficients: Floats, spread: float, weights: Floats, usable: Mask) -> MixedFit:
        """Update in turn the coefficients, the scale, the groups' weights and the rows'.

        Parameters
        ----------
        coefficients, spread, weights
            Where to start: the common coefficients, the scale that they leave, and rows' weights.
        usable : ndarray of shape (rows,)
            The rows of the bulk that may have weight.
        """
        for factor in self.factors:
            factor.start(spread)
        near, weights = self.near & (usable | ~self.bulk), weights * usable
        plausible = weights > 0  # rows that the start rejects would only inflate the scale
        error, size = self.y - coefficients @ self.design, FIRST_SCALE * spread
        for turn, k in enumerate(CUTOFFS):
            coefficients = coefficients + self._solve(error, weights, size)
            residual, _ = self._deleted(error, weights)
            size = max(m_scale(residual[plausible], len(self.design)), EXACT)
            for factor in self.factors:
                reweigh_levels(factor, weights, size, k)
            if turn == RELEASE:
                released = self._release(error, size, near)
                usable, plausible = usable | released, plausible | released
            weights = np.square(usable / (1 + (error / (TUNING * size)) ** 2))

        # The rows are measured with only the plainly remote levels freed of their priors.
        usual = [factor.weights for factor in self.factors]
        for factor in self.factors:
            is_plain = Estimates.of(factor, size).unpooled > PLAINLY_REMOTE
            factor.weights = np.where(is_plain, factor.weights, 1)
        coefficients = coefficients + self._solve(error, weights, size)
        residual, spreads = self._deleted(error, weights)
        scale = m_scale(residual[plausible], len(self.design))
        hat, outside = np.zeros(len(error)), np.flatnonzero(~self.bulk)
        hat[outside] = np.max([chain.hat(outside) for chain in self.chains], axis=0)

        # The groups are measured by all their rows that fit, weighted about as they will be.
        for factor, own in zip(self.factors, usual, strict=True):
            factor.weights = own
        weights = (usable | near) * weight_law(residual / size, 1 + Settings.k) ** 4
        self._solve(error, weights, size)
        groups = self._measure_groups(weights, size)
        return MixedFit(coefficients, residual, spreads, scale, hat / spreads**2, groups)

    def _solve(self, error: Floats, weights: Floats, scale: float) -> Floats:
        """Solve each chain in turn, which changes ``error``, and return the common step."""
        return np.sum([chain.solve(error, weights, scale) for chain in self.chains], axis=0)

    def _deleted(self, error: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return each row's ``residual`` and ``spread``. Chains of one finest factor count once."""
        parts: dict[Factor, Floats] = {}
        for chain in self.chains:
            finest = chain.factors[0]
            parts[finest] = np.maximum(parts.get(finest, 0), chain.deleted_variance(weights))
        variance = np.sum(list(parts.values()), axis=0)
        spread = np.sqrt(1 + variance)
        return error * (1 + weights * variance) / spread, spread

    def _release(self, error: Floats, scale: float, near: Mask) -> Mask:
        """Release the coarsest levels first. Their rows also differ by the finer ones' effects."""
        released = np.zeros(len(error), dtype=bool)
        for factor in reversed(self.factors):
            variance = scale**2 + sum(
                forms_by_level(finer.covariance[None], finer.values, 0 * finer.codes)
                for finer in self.factors
                if finer.is_within(factor)
            )
            released |= release_levels(factor, error, np.sqrt(variance), near)
        return released

    def _measure_groups(self, weights: Floats, scale: float) -> GroupFit:
        evidence, deviations = np.empty(len(self.groups)), {}
        for name, members in by_factor(self.groups).items():
            factor = self.named[name]
            typical = [median(factor.total(weights * values**2)) for values in factor.values]
            evidence[members] = typical * factor.covariance.diagonal() / scale**2
            own = Estimates.of(factor, scale)
            lengths = np.linalg.norm(own.shrunk, axis=1) * own.widening + 1e-300
            deviations[name] = np.zeros((self.groups[members[0]].levels, factor.terms))
            deviations[name][factor.present] = own.shrunk * (own.distance / lengths)[:, None]
        return GroupFit(evidence, deviations)
