"""What we need of Bambi's and formulae's insides, apart from the methods that we override."""

from copy import copy
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr
from bambi import Model
from formulae.categorical import CategoricalBox
from formulae.terms import Call


def make_model(scope: dict[str, Any], *args: Any, **kwargs: Any) -> Model:
    """Call ``bambi.Model`` so that its formulas see the names in ``scope``, and none of ours.

    formulae looks names up in the frame that calls ``Model``, so the call is made from a frame
    that has ``scope`` as its globals.
    """
    model: Model = eval("__make__()", {**scope, "__make__": partial(Model, *args, **kwargs)})
    return model


def release_frame(model: Model) -> None:
    """Copy the local names that a model's formulas see, which formulae holds as a live frame.

    A frame cannot be pickled, and its names may be rebound before the model predicts.
    """
    for component in model.conditional_parameters.values():
        env, formula = component.design.env, component.design.model
        local, module = env._namespaces[:2]
        env._namespaces[0] = local if local is module else dict(local)
        terms = [*formula.common_terms, *([formula.response.term] if formula.response else [])]
        terms += [side for term in formula.group_terms for side in (term.expr, term.factor)]
        for part in (part for term in terms for part in getattr(term, "components", ())):
            if isinstance(part, Call):
                part.env._namespaces[-1] = env.namespace


def duplicate(model: Model) -> Model:
    """Return an unbuilt twin that shares the model's arrays, but whose priors can be replaced."""
    twin = copy(model)
    twin.backend, twin.built = None, False
    twin._components = {name: copy(parameter) for name, parameter in model.parameters.items()}
    for parameter in twin.conditional_parameters.values():
        parameter.spec = twin
        parameter.terms = {name: copy(term) for name, term in parameter.terms.items()}
    return twin


def as_sampled(model: Model, idata: xr.DataTree) -> xr.DataTree:
    """Return a shallow copy of a built model's fit, with each intercept at its graph's centre."""
    sampled = Model._re_center_intercept(model, idata.copy())
    sampled["posterior"] = sampled["posterior"].to_dataset()[list(idata["posterior"].data_vars)]
    return sampled


def raw_values(part: Any, data: pd.DataFrame | None = None) -> Any:
    """Return one part of a formulae term before it is coded, on the training rows or ``data``."""
    if data is None:
        values = part._intermediate_data
    else:
        values = part.call.eval(data, part.env) if isinstance(part, Call) else data[part.name]
    return values.data if isinstance(values, CategoricalBox) else values
