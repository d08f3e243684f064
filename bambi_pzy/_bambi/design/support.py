"""What a model may contain: to be made at all, to be fitted, and for each tool."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import Any

from bambi import Model, Prior
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.terms import coefficient_terms, level_coords
from bambi_pzy.core.likelihood.linear import by_factor

DIMS = ("chain", "draw", "__obs__")


class UnsupportedError(ValueError):
    """A sampler or a tool cannot serve this model. The message gives the reason."""


class Feature(StrEnum):
    """What a model can have beyond common terms, one sigma and a plain response."""

    GROUPS = "it has group-specific terms"
    SCALE_FORMULA = "sigma has a formula"
    POTENTIALS = "it has potentials"
    CENSORING = "the response is censored"
    TRUNCATION = "the response is truncated"
    COUNTS = "the response is weighted"


def require_only(model: Model, supported: Collection[Feature] = ()) -> None:
    """Raise an ``UnsupportedError`` for the model's first feature that is not in ``supported``."""
    response = model.response_term
    for feature, present in {
        Feature.GROUPS: model.parameters["mu"].group_specific_terms,
        Feature.SCALE_FORMULA: "sigma" in model.conditional_parameters,
        Feature.POTENTIALS: model.potentials,
        Feature.CENSORING: response.is_censored,
        Feature.TRUNCATION: response.is_truncated or response.is_constrained,
        Feature.COUNTS: response.is_weighted,
    }.items():
        if present and feature not in supported:
            raise UnsupportedError(feature.value)


def check_terms(model: Model) -> None:
    """Raise a ``ValueError`` for terms that the weights cannot allow for."""
    if not coefficient_terms(model.parameters["mu"]):
        raise ValueError("The formula needs an intercept or a common term for the 'pzy' family.")
    for name, component in model.conditional_parameters.items():
        unsupported = [*component.hsgp_terms]
        if name == "sigma":
            unsupported += [*component.group_specific_terms]
        if unsupported:
            raise ValueError(
                f"The 'pzy' family does not support the term '{unsupported[0]}' in the formula of "
                f"'{name}': its weights cannot allow for it. Use common terms, such as bs(x) or a "
                "factor, or use family='t'."
            )


def sampled_variables(model: Model) -> Iterator[tuple[str, Any]]:
    """Pair the terms and parameters that have draws with their names in the posterior."""
    for parameter in model.marginal_parameters.values():
        if isinstance(parameter.prior, Prior):
            yield get_aliased_name(parameter), parameter
    for component in model.conditional_parameters.values():
        for term in (*coefficient_terms(component), *component.group_specific_terms.values()):
            yield get_aliased_name(term), term


def correlation_name(factor: str) -> str:
    """Return the name in the posterior of the correlations between a factor's effects."""
    return f"{factor}_corr"


def check_names(model: Model) -> None:
    """Raise a ``ValueError`` if a name cannot be stored, or two things would share it."""
    owners = defaultdict(list, {name: ["a dimension"] for name in DIMS})
    owners[get_aliased_name(model.response_term)].append("the response")
    for component in model.conditional_parameters.values():
        owners[get_aliased_name(component)].append(f"the parameter '{component.name}'")
        for term in component.common_terms.values():
            for name in level_coords(term):
                owners[name].append(f"the levels of '{term.name}'")
    for name, variable in sampled_variables(model):
        kind = "term" if hasattr(variable, "term") else "parameter"
        owners[name].append(f"the {kind} '{variable.name}'")
    for factor, members in by_factor(model.pzy_design.problem.groups).items():
        if len(members) > 1 and model.family.correlated:
            owners[correlation_name(factor)].append(f"the correlations within '{factor}'")
    for name, (first, *others) in owners.items():
        if "/" in name:
            raise ValueError(
                f"A fit cannot store the name '{name}', since it holds a '/'. Work the ratio out "
                "as a column of the data, or give it an alias with model.set_alias."
            )
        if others:
            raise ValueError(
                f"The name '{name}' would stand for both {first} and {others[0]} in the fit. "
                "Rename the column, or give them different aliases."
            )
