"""Directions along which the posterior is close to a product of independent normals.

They only steer proposals, so their errors cost speed and never exactness.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.special import ndtr

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.linalg import inverse_root, squared_norms
from bambi_pzy.core.numerics.loops import Codes
from bambi_pzy.core.sampling.gibbs.langevin.layout import Layout
from bambi_pzy.core.sampling.gibbs.langevin.rows import RATE, RESIDUAL

LEAST_SEEN = 1e-3  # the least share of a seen row's curvature that a censored row is given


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
    curvature: Floats  # (dense and sparse directions,): of the likelihood alone


def find_directions(
    layout: Layout, fit: Floats, precision: Floats, axes: Floats | None
) -> tuple[Directions, Floats]:
    """Return directions for the posterior near a fit, and the axes of the dense ones.

    Parameters
    ----------
    layout : Layout
    fit : ndarray of shape (5, rows)
    precision : ndarray of shape (unknowns,)
        The curvature of each prior.
    axes : ndarray of shape (dense directions, dense coefficients), or None
        A root of the marginal covariance, if draws have shown it. Otherwise it is taken from the
        rough curvatures.
    """
    weights, p, d = _row_curvature(layout, fit), len(layout.columns), layout.bounds[0]
    seen = layout.rows.exponents
    scale_root = np.sqrt(seen * (1 if layout.rows.has_kink else 2))  # Fisher's information
    amounts, means = np.eye(d, len(precision)), layout.columns
    sparse_directions = []
    if layout.terms:
        # A dense direction takes the levels along, so that they stay at their conditional mode.
        weighted = layout.levels.multiply(weights).tocsr()
        hessian = (weighted @ layout.levels.T + sparse.diags_array(precision)).tocsr()
        amounts[:p, d:] = -_solve(hessian[d:, d:], (weighted @ means.T)[d:]).T
        means = means + (layout.levels[d:].T @ amounts[:p, d:].T).T
        amounts[:, 0] += amounts @ layout.shares
        sparse_directions = _sparse_directions(layout, hessian)
    if axes is None:
        information = amounts * precision @ amounts.T
        information[:p, :p] += _square(means * np.sqrt(weights))
        information[p:, p:] += _square(layout.scale_columns[:, : len(seen)] * scale_root)
        axes = inverse_root(information).T

    # Any rotation of the axes serves. After this one, the first of them leave sigma alone.
    axes = np.ascontiguousarray(np.linalg.qr(axes[:, ::-1], mode="r")[::-1, ::-1])
    dense = Dense(axes @ amounts, axes[:, :p] @ means, axes[p:, p:] @ layout.scale_columns)
    families = _families(layout, sparse_directions)
    curvature = np.zeros(d + families.bounds[-1])
    curvature[:d] = np.einsum("ji,ji,i->j", dense.means, dense.means, weights)
    curvature[p:d] += squared_norms((dense.scales[:, : len(seen)] * scale_root).T)
    for codes, values in zip(families.codes, families.values, strict=True):
        curvature[d:] += np.bincount(codes, weights * values**2, families.bounds[-1])
    return Directions(dense, families, weights, curvature), axes


def _square(columns: Floats) -> Floats:
    return columns @ columns.T


def _row_curvature(layout: Layout, fit: Floats) -> Floats:
    """Return Fisher's information on mu. A censored row has it by its chance of being seen."""
    rows, seen = layout.rows, len(layout.rows.exponents)
    hidden = len(layout.y) - seen
    side = np.sign(rows.lower[:hidden] + rows.upper[:hidden])
    chance = np.maximum(ndtr(side * fit[RESIDUAL, seen:] * fit[RATE, seen:]), LEAST_SEEN)
    return np.append(rows.exponents, rows.mass_exponents[:hidden] * chance) * fit[RATE] ** 2


def _solve(hessian: sparse.csr_array, right: Floats) -> Floats:
    """Solve with a ridge against rounding, in the order that suits a symmetric matrix."""
    ridged = hessian + sparse.diags_array(1e-13 * hessian.diagonal() + 1e-300)
    options = {"SymmetricMode": True}
    return splu(ridged.tocsc(), "MMD_AT_PLUS_A", 0, options=options).solve(right)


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
        part = connected_components(meets @ meets.T, directed=False)[1]
        raised = sparse.csr_array((np.ones(len(part)), (part, np.arange(len(part))))) @ coarse
        gives_way = sparse.diags_array(1 / (fine @ hessian.diagonal() + 1e-300)) @ fine
        families.append(raised - raised @ hessian @ fine.T @ gives_way)
    return families


def _families(layout: Layout, directions: list[sparse.csr_array]) -> Families:
    bounds = np.cumsum([0, *(family.shape[0] for family in directions)])
    values = np.zeros((len(directions), len(layout.y)))
    codes = np.empty(values.shape, np.uint32)
    for k, family in enumerate(directions):
        moved, codes[k] = (family @ layout.levels).tocoo(), bounds[k]
        codes[k, moved.col], values[k, moved.col] = bounds[k] + moved.row, moved.data
    every = sparse.vstack([sparse.csr_array((0, len(layout.shares))), *directions], "csr")
    starts, slots = every.indptr.astype(np.intp), every.indices.astype(np.intp)
    return Families(bounds, codes, values, starts, slots, every.data, every @ layout.shares)
