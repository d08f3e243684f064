"""The grouping factors whose effects are normal, and how their variables are named and centred."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from bambi import Model
from bambi.backend.utils import noncentered_default_for
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.support import correlation_name
from bambi_pzy._bambi.design.terms import column_names, width
from bambi_pzy._bambi.inference.draws import Posterior, flat_draws
from bambi_pzy._bambi.inference.priors import is_normal_about_zero
from bambi_pzy.core.likelihood.covariance import covariance_of, matrices_of
from bambi_pzy.core.likelihood.linear import by_factor
from bambi_pzy.core.numerics.arrays import Floats


@dataclass(frozen=True)
class Factor:
    """A grouping factor whose terms all have the usual prior. No other is weighted or correlated.

    Attributes
    ----------
    name : str
    terms : list of Bambi's group-specific terms
    members : list of int
        The positions of their columns among all that vary by group.
    is_correlated : bool
    to_zero : ndarray of shape (columns, columns)
        Takes a level's effects from the centre, where the priors of correlated ones apply, to
        where the predictors are zero.
    """

    name: str
    terms: list[Any]
    members: list[int]
    is_correlated: bool
    to_zero: Floats

    @property
    def correlation(self) -> str:
        """The name of its correlations in the posterior."""
        return correlation_name(self.name)

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each column."""
        return column_names([term.term.expr for term in self.terms])

    @property
    def pairs(self) -> dict[str, list[str]]:
        """The dimension of its correlations, with their labels."""
        return {f"{self.name}__pair_dim": list(map(", ".join, combinations(self.columns, 2)))}

    def block_of(self, matrices: Floats) -> Floats:
        """Return its own part of (..., all columns, all columns)."""
        return matrices[..., *np.ix_(self.members, self.members)]


def normal_factors(model: Model) -> Iterator[Factor]:
    """Yield a model's factors, less those that the user has given another form of prior."""
    design, every = design_of(model), model.parameters["mu"].group_specific_terms.values()
    for name, members in by_factor(design.problem.groups).items():
        terms = [term for term in every if term.term.factor.name == name]
        if all(is_normal_about_zero(term.prior) for term in terms):
            is_correlated = design.weighting.settings.correlated and len(members) > 1
            to_zero = np.eye(len(members))
            if is_correlated and model.center_predictors:
                columns = (design.problem.groups[k].column for k in members)
                centre = [0 if j is None else design.centres["mu"][j] for j in columns]
                for term, own in column_slices(terms):
                    to_zero[own] -= np.multiply(centre, term.kind == "intercept")
            yield Factor(name, terms, members, is_correlated, to_zero)


def correlated_factors(model: Model) -> list[Factor]:
    """Return the factors whose effects are correlated."""
    return [factor for factor in normal_factors(model) if factor.is_correlated]


def column_slices(terms: Any) -> Iterator[tuple[Any, slice]]:
    """Pair each of some group terms with its place among their columns."""
    start = 0
    for term in terms:
        yield term, slice(start, start := start + width(term.predictor))


def is_noncentered(model: Model, term: Any) -> bool:
    """Say whether Bambi would sample a group term's effects as offsets."""
    own = term.prior.noncentered
    return bool(noncentered_default_for(model, "mu") if own is None else own)


def sd_name(term: Any) -> str:
    """Return the name of a group term's sd in the posterior."""
    return f"{get_aliased_name(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}"


def covariance_draws(model: Model, posterior: Posterior) -> Floats:
    """Return the covariance of the effects at zero, as (chains * draws, columns, columns).

    It is zero for a term whose prior is not the usual one.
    """
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    size = len(design_of(model).problem.groups)
    sds, correlation = np.zeros((count, size)), np.tile(np.eye(size), (count, 1, 1))
    for term, own in column_slices(model.parameters["mu"].group_specific_terms.values()):
        if is_normal_about_zero(term.prior):
            sds[:, own] = flat_draws(posterior, sd_name(term))
    for factor in correlated_factors(model):
        if factor.correlation in posterior.variables:  # an old fit's effects are independent
            pairs = flat_draws(posterior, factor.correlation)
            correlation[:, *np.ix_(factor.members, factor.members)] = matrices_of(pairs)
    return covariance_of(sds, correlation)
