"""Directions along which the posterior is close to a product of independent normals.

They only steer proposals, so their errors cost speed and never exactness.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from bambi_pzy.core.likelihood.noise import Laplace
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.linalg import (
    gram,
    inverse_root,
    level_columns,
    solve_sparse,
    squared_norms,
)
from bambi_pzy.core.numerics.loops import Codes
from bambi_pzy.core.sampling.gibbs.langevin.layout import Layout
from bambi_pzy.core.sampling.gibbs.langevin.rows import RATE, RESIDUAL

LEAST_SHARE = 0.02  # of Fisher's information, so that no level is left without curvature


class Dense(NamedTuple):
    """Directions that move every row. Only the last few change sigma."""

    amounts: Floats  # (directions, unknowns)
    means: Floats  # (directions, rows): the change in mu
    scales: Floats  # (last directions, rows): the change in log sigma


class Families(NamedTuple):
    """Sparse directions, in families whose members share no row and no unknown but the intercept.

    The first families are the terms themselves, with one direction for each level.
    """

    bounds: Integers  # (families + 1,): where each family's directions start
    codes: Codes  # (families, rows): the one direction that moves each row
    values: Floats  # (families, rows): the change in mu
    starts: Integers  # (directions + 1,): where each direction's entries start
    slots: Integers  # (entries,): in the position
    amounts: Floats  # (entries,)
    shares: Floats  # (directions,): the change in the centred intercept


class Directions(NamedTuple):
    """All directions, with rough curvatures of minus the log-density."""

    dense: Dense
    families: Families
    row_curvature: Floats  # (rows,): in mu
    curvature: Floats  # (sparse and dense directions,): less that of the group effects' priors
    row_spread: Floats  # (rows,): the posterior sd of mu


def find_directions(
    layout: Layout,
    fit: Floats,
    precision: Floats,
    covariance: Floats,
    axes: Floats | None = None,
    spread: Floats | None = None,
) -> tuple[Directions, Floats]:
    """Return directions for the posterior near a fit, and the axes of the dense ones.

    Parameters
    ----------
    layout : Layout
    fit : ndarray of shape (5, rows)
    precision : ndarray of shape (unknowns,)
        The curvature of each prior, that of the group effects aside.
    covariance : ndarray of shape (group terms, group terms)
        Of those effects.
    axes : ndarray of shape (dense directions, dense coefficients), optional
        A root of the marginal covariance, if draws have shown it. Otherwise it is taken from the
        rough curvatures.
    spread : ndarray of shape (rows,), optional
        The posterior sd of each row's mu, if the fit is that of the posterior mean.
    """
    weights, p, d = _row_curvature(layout, fit, spread), len(layout.columns), layout.bounds[0]
    scale_weights = layout.counts * (1 if layout.rows.has_kink else 2)  # Fisher's information
    amounts, means = np.eye(d, len(precision)), layout.columns
    members, priors = [], sparse.diags_array(precision, format="csr")
    if len(covariance):
        priors += layout.effect_prior.curvature(np.linalg.inv(covariance))
    if layout.terms:
        # A dense direction takes the levels along, so that they stay at their conditional mode.
        weighted = layout.levels.multiply(weights).tocsr()
        hessian = (weighted @ layout.levels.T + priors).tocsr()
        amounts[:p, d:] = -solve_sparse(hessian[d:, d:], (weighted @ means.T)[d:]).T
        means = means + (layout.levels[d:].T @ amounts[:p, d:].T).T
        amounts[:, 0] += amounts @ layout.shares
        members = _sparse_directions(layout, hessian)
    if axes is None:
        information = amounts @ (priors @ amounts.T)
        information[:p, :p] += gram(means, weights)
        information[p:, p:] += gram(layout.scale_columns, scale_weights)
        axes = inverse_root(information).T

    # Any rotation of the axes serves. After this one, the first of them leave sigma alone.
    axes = np.ascontiguousarray(np.linalg.qr(axes[:, ::-1], mode="r")[::-1, ::-1])
    dense = Dense(axes @ amounts, axes[:, :p] @ means, axes[p:, p:] @ layout.scale_columns)
    every = sparse.vstack([sparse.csr_array((0, len(precision))), *members], "csr")
    families = _families(layout, members, every)

    of_levels = np.zeros(every.shape[0])
    for codes, values in zip(families.codes, families.values, strict=True):
        of_levels += np.bincount(codes, weights * values**2, len(of_levels))
    of_dense = np.einsum("ji,ji,i->j", dense.means, dense.means, weights)
    of_dense += dense.amounts**2 @ precision
    of_dense[p:] += dense.scales**2 @ scale_weights
    curvature = np.append(of_levels + every**2 @ precision, of_dense)
    variances = 1 / (of_levels + every**2 @ priors.diagonal() + 1e-300)
    variance = squared_norms(dense.means) + np.sum(
        families.values**2 * variances[families.codes], 0
    )
    return Directions(dense, families, weights, curvature, np.sqrt(variance)), axes


def _row_curvature(layout: Layout, fit: Floats, spread: Floats | None) -> Floats:
    """Return each row's curvature in mu: Fisher's information, times a share.

    A censored row's share is its chance of being seen. A row with a kink has curvature as far as
    the posterior straddles that kink, which matters if there are few rows to a coefficient.
    """
    rows, seen = layout.rows, len(layout.rows.exponents)
    hidden = len(layout.y) - seen
    whole = 1 - rows.tilt**2
    errors, shares = fit[RESIDUAL] * fit[RATE], np.full(len(layout.y), whole)
    if rows.has_kink and spread is not None:
        shares = Laplace().curvature(errors, spread * fit[RATE] + 1e-300)
    shares[seen:] = ndtr(np.sign(rows.lower[:hidden] + rows.upper[:hidden]) * errors[seen:])
    exponents = np.append(rows.exponents, rows.mass_exponents[:hidden])
    return exponents * np.maximum(shares, LEAST_SHARE * whole) * fit[RATE] ** 2


def _sparse_directions(layout: Layout, hessian: sparse.csr_array) -> list[sparse.csr_array]:
    """Return each family as (directions, unknowns): one for each term, and one for each pair.

    Two terms fall into parts that share no row: the coarser one's levels if they are nested, and
    often a single part if they are crossed. The likelihood can hardly tell which term holds a
    part's mean. So the pair's directions raise the coarser term, and the finer one gives way.
    """
    identity, touched = sparse.eye_array(hessian.shape[0], format="csr"), abs(layout.levels)
    families = [identity[term] for term in layout.terms]
    for pair in combinations(families[:], 2):
        coarse, fine = sorted(pair, key=lambda family: family.shape[0])
        meets = (coarse @ touched) @ (fine @ touched).T
        count, part = connected_components(meets @ meets.T, directed=False)
        raised = level_columns(part, np.ones(len(part)), count) @ coarse
        gives_way = sparse.diags_array(1 / (fine @ hessian.diagonal() + 1e-300)) @ fine
        families.append(raised - raised @ hessian @ fine.T @ gives_way)
    return families


def _families(layout: Layout, members: list[sparse.csr_array], every: sparse.csr_array) -> Families:
    """Lay out each family's directions, which ``every`` holds end to end."""
    bounds = np.cumsum([0, *(family.shape[0] for family in members)])
    values = np.zeros((len(members), len(layout.y)))
    codes = np.empty(values.shape, np.uint32)
    for k, family in enumerate(members):
        moved, codes[k] = (family @ layout.levels).tocoo(), bounds[k]
        codes[k, moved.col], values[k, moved.col] = bounds[k] + moved.row, moved.data
    starts, slots = every.indptr.astype(np.intp), every.indices.astype(np.intp)
    return Families(bounds, codes, values, starts, slots, every.data.copy(), every @ layout.shares)
