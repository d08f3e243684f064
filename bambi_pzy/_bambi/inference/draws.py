"""Between a posterior's labelled variables and arrays of shape (chains * draws, ...)."""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr
from bambi import Model
from bambi.model_components import DistributionalComponent
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.support import DIMS
from bambi_pzy._bambi.design.terms import coefficient_terms
from bambi_pzy.core.likelihood.linear import Coefficients
from bambi_pzy.core.numerics.arrays import Floats

type Posterior = xr.DataTree | xr.Dataset


def bare_posterior(idata: xr.DataTree) -> xr.Dataset:
    """Return the posterior less any values for each row, which new ones will replace."""
    return idata["posterior"].to_dataset().drop_dims("__obs__", errors="ignore")


def group_dims(values: xr.Dataset | xr.DataArray | xr.Variable) -> list[Hashable]:
    """Return the dimensions that run over the levels of a grouping factor."""
    return [dim for dim in values.dims if str(dim).endswith("__factor_dim")]


def flat_draws(posterior: Posterior, name: str) -> Floats:
    """Return a variable as (chains * draws, values)."""
    values = posterior.variables[name].transpose("chain", "draw", ...).values
    return values.reshape(values.shape[0] * values.shape[1], math.prod(values.shape[2:]))


def coefficient_draws(component: DistributionalComponent, posterior: Posterior) -> Floats:
    """Return the common coefficients as (chains * draws, columns), with the intercept first."""
    names = map(get_aliased_name, coefficient_terms(component))
    none = np.empty((posterior.sizes["chain"] * posterior.sizes["draw"], 0))
    return np.hstack([none, *(flat_draws(posterior, name) for name in names)])


def coefficients_of(component: DistributionalComponent, posterior: Posterior) -> Coefficients:
    """Return the draws of all of a linear predictor's coefficients."""
    effects: list[Floats] = []
    for term in component.group_specific_terms.values():
        variable = posterior.variables[get_aliased_name(term)]
        (by_group,) = group_dims(variable)
        values = variable.transpose("chain", "draw", ..., by_group).values
        values = values.reshape(math.prod(values.shape[:2]), -1, values.shape[-1])
        effects.extend(values.swapaxes(0, 1))
    common, intercept = coefficient_draws(component, posterior), bool(component.intercept_term)
    return Coefficients.of(common, (*effects,), intercept=intercept)


def parameter_draws(model: Model, posterior: Posterior, name: str) -> Floats:
    """Return a parameter as (chains * draws, rows), with one column if it is the same for all."""
    parameter = model.parameters[name]
    if isinstance(getattr(parameter, "prior", None), int | float):
        draws = posterior.sizes["chain"] * posterior.sizes["draw"]
        return np.full((draws, 1), float(parameter.prior))
    return flat_draws(posterior, get_aliased_name(parameter))


def labelled(values: Floats, posterior: Posterior) -> xr.DataArray:
    """Give (chains * draws, rows) the dimensions of the posterior."""
    coords = {name: posterior.coords[name] for name in DIMS}
    return xr.DataArray(values.reshape([posterior.sizes[name] for name in DIMS]), coords, DIMS)
