"""Linear predictors, predictive draws and log-likelihoods from a posterior."""

import gc
from typing import Any

import numpy as np
import pandas as pd
import psutil
import xarray as xr
from bambi import Model
from bambi.model_components import DistributionalComponent
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design import design_of, new_table, predictive_weights, read_response
from bambi_pzy._bambi.record import training_weights
from bambi_pzy._bambi.terms import coefficient_terms, evaluate, offset_terms, slope_terms
from bambi_pzy.core.arrays import Floats, serial_blas
from bambi_pzy.core.density import draw_responses

DIMS = ("chain", "draw", "__obs__")
MARK = {"bambi_family": "pzy"}  # an attribute of predictions, by which summary.py knows them
SMALL = 10**7  # bytes of results that always fit, and are ready too soon to need a progress bar


def require_memory(model: Model, draws: int, data: pd.DataFrame | None, *, outputs: int) -> int:
    """Return the bytes for the parameters and ``outputs`` more arrays, or refuse if too many."""
    rows = len(design_of(model).table if data is None else data)
    arrays = len(model.conditional_parameters) + outputs
    needed = 8 * draws * rows * arrays
    if needed <= SMALL or needed <= psutil.virtual_memory().available:
        return needed
    gc.collect()  # trees hold cycles, so discarded predictions may still be taking the room
    if needed > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{draws:,} draws of {rows:,} rows need {needed / 1e9:,.1f} GB, and "
            f"{available / 1e9:,.1f} GB are free. Use fewer draws, as in "
            "idata.isel(draw=slice(None, None, 100)), or fewer rows at a time, with data=."
        )
    return needed


def bare_posterior(idata: xr.DataTree) -> xr.Dataset:
    """Return the posterior less any earlier values for each row, which new ones will replace."""
    return idata["posterior"].to_dataset().drop_dims("__obs__", errors="ignore")


def copy_with(idata: xr.DataTree, posterior: xr.Dataset) -> xr.DataTree:
    """Return a deep copy of a fit, with another posterior in place of its own."""
    groups = {
        name: xr.DataTree(posterior) if name == "posterior" else node.copy(inherit=False, deep=True)
        for name, node in idata.children.items()
    }
    return xr.DataTree(idata.to_dataset().copy(deep=True), groups, idata.name)


def coefficient_draws(component: DistributionalComponent, posterior: xr.Dataset) -> Floats:
    """Return the common coefficients as (chains * draws, columns), with the intercept first."""
    draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    names = map(get_aliased_name, coefficient_terms(component))
    values = (posterior.variables[name].transpose("chain", "draw", ...).values for name in names)
    return np.hstack([value.reshape(draws, -1) for value in values])


@serial_blas()
def with_parameters(
    model: Model,
    posterior: xr.Dataset,
    data: pd.DataFrame | None = None,
    include_group_specific: bool = True,
    sample_new_groups: bool = False,
    random_seed: Any = None,
) -> xr.Dataset:
    """Return a bare posterior with ``mu`` added, and ``sigma`` if it has a formula."""
    table = None if data is None else new_table(model, data)
    n = len(design_of(model).table if data is None else data)
    shape = posterior.sizes["chain"], posterior.sizes["draw"], n
    parameters = {}
    for name, component in model.conditional_parameters.items():
        columns = evaluate(slope_terms(component), n, table)
        if component.intercept_term:
            columns = np.vstack([np.ones(n), columns])
        values = (columns.T @ coefficient_draws(component, posterior).T).T.reshape(shape)
        if component.offset_terms:
            values += evaluate(offset_terms(component), n, table).sum(axis=0)
        if component.group_specific_terms and include_group_specific:
            effects = component.predict_group_specific(
                posterior=posterior,
                data=table,
                in_sample=data is None,
                to_stack_dims=DIMS[:2],
                design_matrix_dims=("__obs__", "__variables__"),
                sample_new_groups=sample_new_groups,
                random_seed=random_seed,
            )
            values += effects.transpose(*DIMS).to_numpy()
        parameters[get_aliased_name(component)] = (
            DIMS,
            model.family.link[name].linkinv(values),
            MARK,
        )
    variables = {**posterior.data_vars.variables, **parameters, "__obs__": np.arange(n)}
    return xr.Dataset(variables, posterior.coords, posterior.attrs)


def parameter_draws(model: Model, posterior: xr.DataTree | xr.Dataset, name: str) -> Floats:
    """Return a parameter as (chains * draws, rows), with one column if it is the same for all."""
    component = model.parameters[name]
    draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    if isinstance(getattr(component, "prior", None), int | float):
        return np.full((draws, 1), float(component.prior))
    values = posterior.variables[get_aliased_name(component)].transpose("chain", "draw", ...)
    return values.values.reshape(draws, -1)


def draw(
    model: Model, posterior: xr.DataTree, data: pd.DataFrame | None, seed: Any
) -> xr.DataArray:
    """Draw responses. As in Bambi, only a constrained response keeps to its bounds."""
    _, weights = training_weights(model, posterior.root)
    if data is not None:
        weights = predictive_weights(model, data)
    term = model.response_term
    bounds = tuple(term.data[0, 1:]) if term.is_constrained else None
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    values = draw_responses(np.random.default_rng(seed), mu, sigma, weights, bounds)
    return labelled(values, posterior).assign_attrs(MARK)


def score(model: Model, posterior: xr.DataTree, data: pd.DataFrame | None) -> xr.DataArray:
    """Return the pointwise log-likelihood of the training rows or of ``data``."""
    fitted, predictive = training_weights(model, posterior.root)
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    if data is None:
        values = design_of(model).response.fair_log_likelihood(mu, sigma, fitted, predictive)
    else:
        response = read_response(model, new_table(model, data))
        values = response.log_likelihood(mu, sigma, predictive_weights(model, data))
    return labelled(values, posterior)


def labelled(values: Floats, posterior: xr.DataTree) -> xr.DataArray:
    """Give (chains * draws, rows) the dimensions of the posterior."""
    coords = {name: posterior.coords[name] for name in DIMS}
    return xr.DataArray(values.reshape([posterior.sizes[name] for name in DIMS]), coords, DIMS)
