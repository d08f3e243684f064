"""The graph of a factor whose effects are correlated or weighted, with Bambi's variables."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi import Model
from bambi.backend.terms import GroupSpecificTerm

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.inference.factors import Factor, column_slices, is_noncentered, sd_name
from bambi_pzy.core.likelihood.covariance import partial_shapes
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.result import LOW_WEIGHT

# Marks what NUTS samples in place of a reported variable. Bambi hides whatever ends in "_offset".
FREE = "_free_offset"


def build_factor(model: Model, factor: Factor, weights: Floats) -> Any:
    """Add a factor's variables to the graph in context, and return its part of ``mu``."""
    graph, terms = pm.modelcontext(None), [GroupSpecificTerm(term, False) for term in factor.terms]
    for term in terms:
        graph.add_coords({key: own for key, own in term.coords.items() if key not in graph.coords})

    # At the centre, where the priors apply.
    root = pt.diag(pt.concatenate([pt.atleast_1d(_sd(factor, term)) for term in terms]))
    if factor.is_correlated:
        root = root @ _correlation_root(factor)
    centred = _effects(model, factor, root, weights)

    # At zero, where Bambi's variables are reported.
    effects, root = factor.to_zero @ centred, factor.to_zero @ root
    covariance = root @ root.T
    sds = pt.sqrt(pt.diagonal(covariance))
    for term, (bare, own) in zip(terms, column_slices(factor.terms), strict=True):
        dims = list(term.coords)
        pick = own if len(dims) > 1 else own.start
        if sd_name(bare) not in graph.named_vars:
            pm.Deterministic(sd_name(bare), sds[pick], dims=dims[1:])
        if is_noncentered(model, bare):
            pm.Deterministic(f"{term.name}_offset", effects[pick].T / sds[pick], dims=dims)
        pm.Deterministic(term.name, effects[pick].T, dims=dims)
    if factor.is_correlated:
        graph.add_coords(factor.pairs)
        pairs = (covariance / sds / sds[:, None])[np.triu_indices(len(factor.members), 1)]
        pm.Deterministic(factor.correlation, pairs, dims=list(factor.pairs))

    groups = [design_of(model).problem.groups[k] for k in factor.members]
    values = factor.to_zero.T @ np.array([group.values for group in groups])
    return sum(centred[k][groups[0].codes] * own for k, own in enumerate(values))


def _sd(factor: Factor, term: GroupSpecificTerm) -> Any:
    """Return a term's sds under their prior. A correlated intercept's is not the one reported."""
    name = sd_name(term.term) + FREE * (factor.is_correlated and term.term.kind == "intercept")
    return term.build_distribution(term.term.prior.args["sigma"], name, list(term.coords)[1:])


def _correlation_root(factor: Factor) -> Any:
    """Return the Cholesky factor of an LKJ matrix, from its partial correlations."""
    size = len(factor.members)
    shapes, (given, rows) = partial_shapes(size), np.triu_indices(size, 1)
    partials = 2 * pm.Beta(factor.correlation + FREE, shapes[given], shapes[given]) - 1
    partials = pt.zeros((size, size))[rows, given].set(partials)
    logs = pt.log1p(-(partials**2))
    return (partials + np.eye(size)) * pt.exp((logs.cumsum(axis=1) - logs) / 2)


def _effects(model: Model, factor: Factor, root: Any, weights: Floats) -> Any:
    """Return (columns, levels) of effects at the centre, each column given those before it.

    A remote group's rows pin its effects down, so those are sampled in the centred form.
    """
    effects: list[Any] = []
    standard: list[Any] = []
    for term, own in column_slices(factor.terms):
        direct = (weights < LOW_WEIGHT) | (not is_noncentered(model, term))
        for k in range(own.start, own.stop):
            mean = root[k, :k] @ pt.stack(standard) if k else 0.0
            sd, name = root[k, k] / weights, f"{factor.name}_{k}{FREE}"
            free = pm.Normal(name, direct * mean, pt.where(direct, sd, 1))
            effects.append(pt.where(direct, free, mean + sd * free))
            standard.append(pt.where(direct, (free - mean) / root[k, k], free / weights))
    if lost := np.sum(1 - weights**2):  # a normal to a power is a wider one, times this
        pm.Potential(f"{factor.name}_weights", lost * pt.log(pt.diagonal(root)).sum())
    return pt.stack(effects)
