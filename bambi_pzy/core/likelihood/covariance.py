"""The covariance of a factor's effects. Matrices have shape (..., terms, terms)."""

import math

import numpy as np
from scipy.special import betaln

from bambi_pzy.core.numerics.arrays import Floats

LKJ_SHAPE = 2.0  # McElreath's usual choice: nearly flat, but 0 at a correlation of ±1


def sds_of(covariance: Floats) -> Floats:
    """Return the standard deviations, as (..., terms)."""
    return np.sqrt(np.einsum("...kk->...k", covariance))


def correlation_of(covariance: Floats) -> Floats:
    """Return the correlation matrices."""
    sds = sds_of(covariance)
    return covariance / sds[..., None] / sds[..., None, :]


def covariance_of(sds: Floats, correlation: Floats) -> Floats:
    """Undo ``sds_of`` and ``correlation_of``."""
    return correlation * sds[..., None] * sds[..., None, :]


def pairs_of(matrices: Floats) -> Floats:
    """Return the entries above the diagonal, as (..., pairs) in the order of ``combinations``."""
    return matrices[..., *np.triu_indices(matrices.shape[-1], 1)]


def matrices_of(pairs: Floats) -> Floats:
    """Return the correlation matrices that have these ``pairs_of``."""
    size = math.isqrt(2 * pairs.shape[-1]) + 1
    above = np.zeros((*pairs.shape[:-1], size, size))
    above[..., *np.triu_indices(size, 1)] = pairs
    return above + above.mT + np.eye(size)


def partial_shapes(terms: int) -> Floats:
    """Return the ``a`` of partial correlations given 0, 1, ... terms, each of ``(1 - r²)^(a - 1)``.

    The correlation matrix then has the prior of Lewandowski, Kurowicka and Joe (2009).
    """
    return LKJ_SHAPE + (terms - 2 - np.arange(terms)) / 2


def lkj_log_density(correlation: Floats) -> Floats:
    """Return the log of that prior."""
    size = correlation.shape[-1]
    shapes = partial_shapes(size)[np.triu_indices(size, 1)[0]]
    constant = np.sum((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes))
    return (LKJ_SHAPE - 1) * np.linalg.slogdet(correlation)[1] - constant
