"""New models from a formula and a scope, or from an existing model."""

import re
import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import pandas as pd
from bambi import Model

from bambi_pzy._bambi.advice import PZYWarning
from bambi_pzy._bambi.design import design_of
from bambi_pzy._bambi.family import PZY
from bambi_pzy._bambi.table import Roles, complete_rows


def make_model(scope: dict[str, Any], *args: Any, **kwargs: Any) -> Model:
    """Call ``bambi.Model`` so that its formulas see the names in ``scope``, and none of ours.

    formulae looks names up in the frame that calls ``Model``, so the call is made from a frame
    that has ``scope`` as its globals.
    """
    model: Model = eval("__make__()", {**scope, "__make__": partial(Model, *args, **kwargs)})
    return model


def training_table(model: Model) -> pd.DataFrame:
    """Return the rows that a model of any family was fitted to."""
    if isinstance(model.family, PZY):
        return design_of(model).table
    roles = Roles.of(model.formula.get_all_formulas())
    return model.data.iloc[complete_rows(model.data, roles, dropna=True)]


def with_fixed_levels(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """Make factors ordered, so that formulae keeps every level on any subset of the rows."""
    roles = Roles.of(model.formula.get_all_formulas())
    fixed = {}
    for name in (roles.labels | roles.bare).intersection(table.columns):
        column = table[name]
        if roles.is_factor(column) and not getattr(column.dtype, "ordered", False):
            fixed[name] = pd.Categorical(column, sorted(column.unique()), ordered=True)
    return table.assign(**fixed)


def remake(model: Model, data: pd.DataFrame, family: Any) -> Model:
    """Return the same model, with the same priors and aliases, for other rows or settings."""
    names = model._response_component.response.env.namespace
    used = re.findall(r"\w+", " ".join(model.formula.get_all_formulas()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PZYWarning)  # the original model has given its advice
        new = make_model(
            {name: names[name] for name in used if name in names},
            model.formula,
            data,
            family=family,
            potentials=model.potentials,
            dropna=model.dropna,
            auto_scale=model.auto_scale,
            noncentered=model.noncentered,
            center_predictors=model.center_predictors,
        )
    pairs = [(model.parameters[name], new.parameters[name]) for name in model.parameters]
    for name, component in model.conditional_parameters.items():
        pairs += [(term, new.parameters[name].terms[key]) for key, term in component.terms.items()]
    for old, twin in (*pairs, (model.response_term, new.response_term)):
        for attribute in ("prior", "alias", "hyperprior_alias"):
            if (value := getattr(old, attribute, None)) is not None:
                setattr(twin, attribute, deepcopy(value))
    return new
