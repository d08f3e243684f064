"""The methods of ``bambi.Model`` as they are for a PZY model. Each is given Bambi's own first."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model

from bambi_pzy._bambi import record
from bambi_pzy._bambi.advice import advise
from bambi_pzy._bambi.design import Design, design_of, read_problem, read_response
from bambi_pzy._bambi.graph import Backend
from bambi_pzy._bambi.prediction import (
    SMALL,
    bare_posterior,
    copy_with,
    require_memory,
    with_parameters,
)
from bambi_pzy._bambi.priors import fill_default_priors
from bambi_pzy._bambi.table import Roles, check_table, complete_rows, with_plain_numbers
from bambi_pzy.core.weighting.result import LOW_WEIGHT
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.weights import compute_weights
from bambi_pzy.progress import progress

type Original = Callable[..., Any]


def prepare_table(model: Model) -> None:
    """Stand a clean table in for the user's while Bambi evaluates the formulas."""
    roles = Roles.of(model.formula.get_all_formulas())
    rows = complete_rows(model.data, roles, dropna=model.dropna)
    table = with_plain_numbers(model.data.iloc[rows], roles)
    check_table(table, roles)
    model._pzy_source, model.data = (model.data, roles), table


def build_priors(original: Original, model: Model) -> None:
    """Work out the weights the first time, and scale the default priors robustly."""
    family = model.family
    if family.design is None:
        table = model.data
        model.data, roles = vars(model).pop("_pzy_source")
        response = read_response(model)
        problem = read_problem(model, response)
        with progress(
            "Weighting rows", enabled=problem.predictors.size > 10**5 or bool(problem.groups)
        ):
            weights = compute_weights(problem, Settings(family.k, family.method))
        family.design = Design(problem, response, weights, roles, table)
        advise(model, family.design)

    added = model._added_priors
    model._set_priors(**added)
    fill_default_priors(model, family.design)
    # Bambi now finds a prior everywhere, so it checks them and rescales none.
    model._added_priors = {}
    try:
        original(model)
    finally:
        model._added_priors = added
    sigma = getattr(model.parameters["sigma"], "prior", None)
    if isinstance(sigma, int | float) and not 0 < sigma < np.inf:
        raise ValueError(f"A constant 'sigma' must be positive and finite, got {sigma}.")


def build(original: Original, model: Model) -> None:
    """Build the graph."""
    model.backend = Backend(model)
    model.backend.build(model)
    model.built = True


def describe(original: Original, model: Model) -> str:
    """Add the settings and the number of rows down-weighted to Bambi's summary."""
    weights = design_of(model).weights
    line = (
        f"Weights: method = {weights.method}, k = {weights.k:g}; "
        f"{np.count_nonzero(weights.weights < 1)} of {len(weights.weights)} rows down-weighted, "
        f"{np.count_nonzero(weights.weights < LOW_WEIGHT)} below {LOW_WEIGHT}"
    )
    return str(original(model)).replace("        Priors: ", f"       {line}\n        Priors: ", 1)


def compute_parameters(
    original: Original, model: Model, idata: xr.DataTree, *args: Any, **kwargs: Any
) -> xr.DataTree:
    """Evaluate the linear predictors with one matrix product."""
    idata["posterior"] = with_parameters(model, bare_posterior(idata), *args, **kwargs)
    return idata


def predict(
    original: Original,
    model: Model,
    idata: xr.DataTree,
    kind: str = "response_params",
    data: pd.DataFrame | None = None,
    inplace: bool = True,
    include_group_specific: bool = True,
    sample_new_groups: bool | None = None,
    random_seed: Any = None,
) -> xr.DataTree | None:
    """Check before Bambi changes anything, and copy no more than is kept."""
    with _checked("Predicting", model, idata, data, outputs=int(kind == "response")):
        if not inplace:
            posterior = bare_posterior(idata).copy(deep=True)
            if kind == "response_params" and sample_new_groups is None:  # as interpret asks
                arguments = data, include_group_specific, False, random_seed
                return copy_with(idata, with_parameters(model, posterior, *arguments))
            idata = copy_with(idata, posterior)
        original(
            model, idata, kind, data, True, include_group_specific, sample_new_groups, random_seed
        )
    return None if inplace else idata


def compute_log_likelihood(
    original: Original,
    model: Model,
    idata: xr.DataTree,
    data: pd.DataFrame | None = None,
    inplace: bool = True,
) -> xr.DataTree | None:
    """Check before Bambi changes anything, and copy no more than is kept."""
    record.refuse_calibrated(idata)
    with _checked("Computing the log-likelihood", model, idata, data, outputs=1):
        if not inplace:
            idata = copy_with(idata, bare_posterior(idata).copy(deep=True))
        original(model, idata, data)
    return None if inplace else idata


def _checked(
    task: str, model: Model, idata: xr.DataTree, data: pd.DataFrame | None, outputs: int
) -> AbstractContextManager[Any]:
    """Check a call, and return a progress bar for it."""
    sizes = idata["posterior"].sizes
    size = require_memory(model, sizes["chain"] * sizes["draw"], data, outputs=outputs)
    if outputs:
        record.training_weights(model, idata)
    return progress(task, enabled=size > SMALL)


def prior_predictive(original: Original, model: Model, /, *args: Any, **kwargs: Any) -> Any:
    """Sample a twin of the graph that has the predictive weights."""
    model._check_built()
    call = inspect.signature(original).bind(model, *args, **kwargs)
    call.apply_defaults()
    names = call.arguments["var_names"]
    by_row = model.backend.model.named_vars_to_dims
    if names is None or any("__obs__" in by_row.get(name, ()) for name in names):
        require_memory(model, call.arguments["draws"], None, outputs=1)

    design, twin = design_of(model), copy(model)
    twin.family = copy(model.family)
    predictive = replace(design.weights, weights=design.weights.predictive_weight)
    twin.family.design = replace(design, weighting=replace(design.weighting, rows=predictive))
    build(original, twin)
    return original(twin, *args, **kwargs)


def compute_log_prior(
    original: Original, model: Model, idata: xr.DataTree, inplace: bool = True
) -> xr.DataTree | None:
    """Evaluate the intercept's prior at the centre of the predictors, where it applies."""
    if not model.built:
        model.build()
    centred = model._re_center_intercept(idata.copy())
    centred["posterior"] = centred["posterior"].to_dataset()[list(idata["posterior"].data_vars)]
    original(model, centred)
    result = idata if inplace else idata.copy(deep=True)
    result["log_prior"] = centred["log_prior"].to_dataset()
    return None if inplace else result
