"""The density of the group effects, given their covariance.

A level's effects have the density ``Normal(0, covariance) ** exponent``. One matrix of shape
(terms, terms) serves all factors: it is zero between terms that are not correlated.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.sampling.regression import Regression


class EffectPrior(NamedTuple):
    """Where the effects lie in a vector of unknowns, and how they are tied."""

    bounds: Integers  # (terms + 1,): where each term starts
    terms: Integers  # (unknowns,): the term of each effect, and -1 for other unknowns
    exponents: Floats  # (unknowns,): its group's weight squared, and 0 for other unknowns
    counts: Floats  # (terms,): the sum of each term's exponents
    partners: Mask  # (terms, terms): which are correlated, each with itself included

    @classmethod
    def of(cls, model: Regression, before: int = 0, after: int = 0) -> Self:
        """Lay the effects out between so many other unknowns."""
        own = [np.broadcast_to(term.weights**2, term.levels) for term in model.groups]
        sizes = [before, *map(len, own), after]
        partners = np.eye(len(own), dtype=bool)
        for members in model.correlated:
            partners[np.ix_(members, members)] = True
        return cls(
            bounds=np.cumsum(sizes[:-1]),
            terms=np.repeat([-1, *range(len(own)), -1], sizes),
            exponents=np.concatenate([np.zeros(before), *own, np.zeros(after)]),
            counts=np.array([exponents.sum() for exponents in own], dtype=float),
            partners=partners,
        )

    def curvature(self, precision: Floats) -> sparse.csr_array:
        """Return minus the Hessian of the log-density, as (unknowns, unknowns)."""
        rows, others = np.nonzero(self.partners[self.terms] & (self.terms >= 0)[:, None])
        terms, size = self.terms[rows], len(self.terms)
        columns = rows - self.bounds[terms] + self.bounds[others]
        values = self.exponents[rows] * precision[terms, others]
        return sparse.csr_array((values, (rows, columns)), (size, size))


@inline_kernel
def effect_slope(prior: EffectPrior, precision: Floats, point: Floats, slot: int) -> float:
    """Return the slope of the log-density in one unknown."""
    k, total = prior.terms[slot], 0.0
    for j in range(len(precision) if k >= 0 else 0):
        if prior.partners[k, j]:
            total -= precision[k, j] * point[slot - prior.bounds[k] + prior.bounds[j]]
    return prior.exponents[slot] * total


@inline_kernel
def effect_precision(prior: EffectPrior, precision: Floats, slot: int) -> float:
    """Return the precision of one unknown, given all others."""
    k = prior.terms[slot]
    return prior.exponents[slot] * precision[k, k] if k >= 0 else 0.0


@kernel
def scatter(prior: EffectPrior, exponents: Floats, point: Floats, k: int, j: int) -> float:
    """Return the sum over the levels of two correlated terms' effects times their exponents."""
    own = exponents[prior.bounds[k] : prior.bounds[k + 1]]
    first, second, total = point[prior.bounds[k] :], point[prior.bounds[j] :], 0.0
    for level in range(len(own)):
        total += own[level] * first[level] * second[level]
    return total


@kernel
def squared_distance(prior: EffectPrior, precision: Floats, point: Floats) -> float:
    """Return the Mahalanobis distance of all effects from zero, squared."""
    total = 0.0
    for k in range(len(precision)):
        for j in range(k + 1):
            if prior.partners[k, j]:
                times = 1 if j == k else 2
                total += times * precision[k, j] * scatter(prior, prior.exponents, point, k, j)
    return total
