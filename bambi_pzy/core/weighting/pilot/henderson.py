"""Henderson's mixed-model equations, solved one level at a time.

Factors that are nested in one another form a chain, which is solved exactly together with the
common coefficients. Crossed chains take turns. Variances are in units of the noise's.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.linalg import gram
from bambi_pzy.core.numerics.stacks import forms_by_level, inverses, products_by_level, sum_stack
from bambi_pzy.core.regression.estimators import NEGLIGIBLE


class Factor:
    """A grouping factor, with the current state of its effects.

    Attributes
    ----------
    codes : ndarray of shape (rows,)
        Each row's level, among those that have rows.
    present : ndarray of shape (levels,)
        The positions of those among all the factor's levels.
    freedom : float
        The number of levels, less the share of their effects that coarser factors can fit.
    values : ndarray of shape (terms, rows)
        What the effects multiply. They are centred if one is an intercept, and of size 1.
    effects : ndarray of shape (levels, terms)
    covariance : ndarray of shape (terms, terms)
        That of an ordinary level's effects, in the response's units.
    weights : ndarray of shape (levels,)
        What each level's prior precision is multiplied by.
    information, score : ndarray of shape (levels, terms, terms) and (levels, terms)
        The normal equations of each level's own estimate: that without its prior, and with all
        else in its chain integrated out.
    """

    effects: Floats
    covariance: Floats
    weights: Floats
    information: Floats
    score: Floats

    def __init__(self, groups: Sequence[GroupEffect], bulk: Mask, relative: Floats | float) -> None:
        self.codes, self.present = pd.factorize(groups[0].codes)
        self.terms, self.levels = len(groups), len(self.present)
        self.freedom = float(self.levels)
        values = np.array([group.values for group in groups])
        fitted = values[:, bulk]
        varies = np.ptp(fitted, axis=1) > 0
        if fitted[~varies].any():
            values -= (varies * fitted.mean(axis=1))[:, None]
        values /= relative
        units = np.sqrt(np.mean(values[:, bulk] ** 2, axis=1, keepdims=True))
        self.values = values / np.where(units > 0, units, 1)

    def start(self, spread: float) -> None:
        """Begin a fit with no effects, and terms that together have the whole spread."""
        self.effects, self.weights = np.zeros((self.levels, self.terms)), np.ones(self.levels)
        self.covariance = spread**2 / self.terms * np.eye(self.terms)

    def total(self, values: Floats | Mask) -> Floats:
        """Sum some values of the rows within each level."""
        return np.asarray(np.bincount(self.codes, values, self.levels), dtype=float)

    def parents(self, coarser: Self) -> Integers:
        """Return a level of another factor that each level meets."""
        parents = np.empty(self.levels, dtype=np.intp)
        parents[self.codes] = coarser.codes
        return parents

    def is_within(self, other: Self) -> bool:
        """Say whether this factor is nested in another."""
        return other is not self and np.array_equal(self.parents(other)[self.codes], other.codes)


class Chain:
    """Factors that are each nested in the next, and the columns that they are solved with.

    Attributes
    ----------
    factors : list of Factor
    columns : ndarray of shape (terms + common columns + 1, rows)
        The factors' values, the common columns, and room for the errors.
    """

    def __init__(self, factors: list[Factor], design: Floats) -> None:
        self.factors, self.codes = factors, factors[0].codes
        self.terms = sum(factor.terms for factor in factors)
        self.columns = np.vstack([*(own.values for own in factors), design, self.codes])
        self._parents = [finer.parents(coarser) for finer, coarser in pairwise(factors)]
        self._parents.append(np.zeros(factors[-1].levels, dtype=np.intp))

    @classmethod
    def cover(cls, factors: list[Factor], design: Floats) -> list[Self]:
        """Return chains that hold all of some factors, which run from the finest to the coarsest.

        The finest chain comes last: its deleted residuals are the most sensitive to an error.
        """
        chains: list[list[Factor]] = []
        for factor in factors:
            finer = [own for own in chains if own[-1].is_within(factor)]
            chains.append([*max(finer, key=len, default=[]), factor])
        inner = [factor for own in chains for factor in own[:-1]]
        return [cls(own, design) for own in reversed(chains) if own[-1] not in inner]

    def solve(self, error: Floats, weights: Floats, scale: float) -> Floats:
        """Move the effects and the ``error`` to the solution, and return the common step."""
        columns, levels = self.columns, self.factors[0].levels
        columns[-1] = error
        sums = products_by_level(columns[: self.terms], columns, weights, self.codes, levels)
        common = gram(columns[self.terms :], weights)[:-1]

        # Upwards: regress the later columns on each level's effects, and pass on what is left.
        eliminated = []
        for factor, parents in zip(self.factors, self._parents, strict=True):
            q, precision = factor.terms, scale**2 * inverses(factor.covariance[None])
            penalty = factor.weights[:, None, None] * precision
            sums[:, :q, -1] -= factor.weights[:, None] * (factor.effects @ precision[0])
            cross = sums[:, :q, q:]
            inverse = inverses(sums[:, :q, :q] * (1 + NEGLIGIBLE * np.eye(q)) + penalty)
            fit, coarser = inverse @ cross, sums.shape[1] - q
            rest = fit[..., coarser:].reshape(factor.effects.size, -1)
            common -= cross[..., coarser:-1].reshape(len(rest), len(common)).T @ rest
            sums = sum_stack(sums[:, q:, q:] - cross[..., :coarser].mT @ fit, parents)
            eliminated.append((factor, parents, penalty, inverse, fit))
        self._common = np.linalg.inv(common[:, :-1] + NEGLIGIBLE * np.eye(len(common)))
        step = self._common @ common[:, -1]

        # Downwards: for each level's effects and those above it, their fit to the common columns
        # and the errors, and their covariance given the common coefficients.
        fits, covariance = np.zeros((1, 0, len(step) + 1)), np.zeros((1, 0, 0))
        for factor, parents, penalty, inverse, fit in reversed(eliminated):
            if coarser := fits.shape[1]:
                above, link, covariance = fits[parents], fit[..., :coarser], covariance[parents]
                shared, fit = -link @ covariance, fit[..., coarser:] - link @ above
                inverse = inverse - shared @ link.mT
                covariance = np.block([[inverse, shared], [shared.mT, covariance]])
                fits = np.concatenate([fit, above], axis=1)
            else:
                fits, covariance = fit, inverse
            slopes = fit[..., :-1]
            factor.effects = factor.effects + fit[..., -1] - slopes @ step
            scaled = slopes.reshape(factor.effects.size, len(step)) @ self._common
            posterior = inverses(inverse + scaled.reshape(slopes.shape) @ slopes.mT)
            factor.information = posterior - penalty
            factor.score = np.matvec(posterior, factor.effects)
        self._slopes, self._covariance = fits[..., :-1], covariance

        moves = (fits[..., -1] - self._slopes @ step).T.take(self.codes, axis=1)
        error -= step @ columns[self.terms : -1]
        error -= np.einsum("ai,ai->i", moves, columns[: self.terms])
        return step

    def deleted_variance(self, weights: Floats) -> Floats:
        """Return the variance of each row's effects, given the other rows."""
        variance = forms_by_level(self._covariance, self.columns[: self.terms], self.codes)
        return variance / np.maximum(1 - weights * variance, NEGLIGIBLE)

    def hat(self, rows: Integers) -> Floats:
        """Return the variance that the common coefficients add to the fit of some rows."""
        values, design = np.split(self.columns[:-1, rows].T, [self.terms], axis=1)
        left = design - np.vecmat(values, self._slopes[self.codes[rows]])
        return np.vecdot(left @ self._common, left)
