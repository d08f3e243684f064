"""The *scales* of a chain, their prior, and the covariance of the effects that they give.

They are log sigma, the log of each group term's sd, and then the inverse hyperbolic tangent of
each partial correlation, which may all take any value.
"""

from typing import NamedTuple, Self

import numpy as np

from bambi_pzy.core.likelihood.covariance import partial_shapes
from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.sampling.gibbs.effect_prior import EffectPrior
from bambi_pzy.core.sampling.priors import FORM, Shape, log_scale_prior
from bambi_pzy.core.sampling.regression import Regression


class Hyperprior(NamedTuple):
    """All of the scales' density that does not depend on a residual or an effect."""

    observations: float  # the regression's ``count``
    priors: Floats  # (1 + terms, 4): of sigma and the sds
    lost: Floats  # (terms,): the number of levels, less what they amount to under their weights
    partials: Integers  # (terms, terms): where each pair's partial correlation lies, or else 0
    shapes: Floats  # (terms,): of its prior, by the pair's later term

    @classmethod
    def of(cls, model: Regression, effects: EffectPrior) -> Self:
        """Give each pair of correlated terms a partial correlation, given all later terms."""
        above = np.triu(effects.partners, 1)
        partials = above * (len(above) + above.cumsum().reshape(above.shape))
        shapes = np.zeros(len(above))
        for members in model.correlated:
            shapes[members[::-1]] = partial_shapes(len(members))
        lost = np.diff(effects.bounds) - effects.counts
        return cls(model.count, model.scale_priors, lost, partials, shapes)

    @property
    def free(self) -> Integers:
        """The positions of the scales that are not constants."""
        sampled = np.flatnonzero(self.priors[:, FORM] != Shape.CONSTANT)
        return np.append(sampled, self.partials[self.partials > 0])


@kernel
def set_root(hyperprior: Hyperprior, scales: Floats, root: Floats) -> float:
    """Fill in the upper triangle with ``root @ root.T`` the covariance, and return the log-prior.

    A level's density to the power ``e`` is a normal of the covariance over ``e``, times the
    determinant of the root to the power ``1 - e``. That factor is counted here.
    """
    total = 0.0
    for k in range(len(hyperprior.priors)):
        if hyperprior.priors[k, FORM] != Shape.CONSTANT.value:
            total += log_scale_prior(hyperprior.priors[k], scales[k])[0]
    for k in range(len(root)):
        root[k, k] = np.exp(scales[1 + k])  # the sd, and then what is left given the terms from j
        for j in range(len(root) - 1, k, -1):
            slot = hyperprior.partials[k, j]
            if slot:
                narrowing = np.cosh(scales[slot])
                root[k, j] = root[k, k] * np.tanh(scales[slot])
                root[k, k] /= narrowing
                total -= 2 * hyperprior.shapes[j] * np.log(narrowing)
        if hyperprior.lost[k]:
            total += hyperprior.lost[k] * np.log(root[k, k])
    return total


@kernel
def set_precision(root: Floats, precision: Floats) -> None:
    """Fill in the inverse of ``root @ root.T``, by Takahashi's recursion."""
    for j in range(len(root)):
        for i in range(j + 1):
            total = 1 / root[j, j] if i == j else 0.0
            for m in range(j):
                total -= precision[i, m] * root[m, j]
            precision[i, j] = precision[j, i] = total / root[j, j]


@kernel
def log_likelihood(hyperprior: Hyperprior, log_sigma: float, squares: float) -> float:
    """Return the log-likelihood of a residual sum of squares."""
    misfit = squares * np.exp(-2 * log_sigma) / SIGMA_TO_SD**2
    return -hyperprior.observations * log_sigma - misfit / 2
