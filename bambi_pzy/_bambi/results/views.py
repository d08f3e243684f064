"""What tables and plots need from a model of any family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.families.multivariate import MultivariateFamily
from bambi.families.univariate import Categorical, Cumulative, StoppingRatio, VonMises
from bambi.utils import get_aliased_name
from pandas.api.types import is_bool_dtype

from bambi_pzy._bambi.design.design import design_of, is_pzy
from bambi_pzy._bambi.design.roles import Roles
from bambi_pzy._bambi.design.table import complete_rows, is_number
from bambi_pzy._bambi.design.terms import coefficient_terms, evaluate, leverage_terms
from bambi_pzy._bambi.results import saved
from bambi_pzy._bambi.results.draws import coefficient_draws, flat_draws, labelled, parameter_draws
from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.likelihood import nudge_constant_rows


def training_table(model: Model) -> pd.DataFrame:
    """Return the rows that a model of any family was fitted to."""
    if is_pzy(model):
        return design_of(model).table.rows
    roles = Roles.of(model.formula.get_all_formulas())
    return model.data.iloc[complete_rows(model.data, roles, dropna=True)]


def has_errors(model: Model) -> bool:
    """Say whether the response is one number on a line, so that a prediction misses by another."""
    family = model.family
    return not isinstance(
        family, MultivariateFamily | Categorical | Cumulative | StoppingRatio | VonMises
    )


def named_coefficients(model: Model, idata: xr.DataTree) -> pd.DataFrame:
    """Return the draws of the common coefficients, named as in ``az.summary``."""
    mu, posterior, names = model.parameters["mu"], idata["posterior"].to_dataset(), []
    for name in map(get_aliased_name, coefficient_terms(mu)):
        dims = [dim for dim in posterior[name].dims if dim not in ("chain", "draw")]
        names += [f"{name}[{level}]" for level in posterior[dims[0]].values] if dims else [name]
    return pd.DataFrame(coefficient_draws(mu, posterior), columns=names)


def mean_draws(model: Model, idata: xr.DataTree, data: pd.DataFrame) -> Floats:
    """Return the centre of the response as (draws, rows), with group effects left out."""
    scratch = idata.copy()
    model.predict(scratch, data=data, include_group_specific=False)
    name = get_aliased_name(model.parameters[model.family.likelihood.parent])
    return flat_draws(scratch.children["posterior"], name)


def fitted_log_likelihood(model: Model, idata: xr.DataTree, rows: Integers) -> xr.DataArray:
    """Return the terms that some training rows contribute to the likelihood that was fitted."""
    scratch, data = idata.copy(), training_table(model).iloc[rows]
    if not is_pzy(model):
        model.compute_log_likelihood(scratch, data=data)
        return scratch["log_likelihood"].to_dataset()[get_aliased_name(model.response_term)]
    saved.refuse_calibrated(idata)
    likelihood = saved.load(model, idata).likelihood.take(rows)
    model.predict(scratch, data=data)
    posterior = scratch.children["posterior"]
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    return labelled(nudge_constant_rows(likelihood.log_density(mu, sigma)), posterior)


@dataclass(frozen=True)
class ReferenceGrid:
    """New rows that move along one predictor while the others stay at typical values.

    ``positions`` and ``observed`` place those rows and the training rows on an axis called
    ``label``. For a factor they count along its ``levels``.
    """

    rows: pd.DataFrame
    positions: Floats
    observed: Floats
    label: str
    levels: list[str] | None = None


def grid_along(model: Model, x: str | None, companions: list[Model]) -> ReferenceGrid:
    """Move along a column or a one-column term, with the columns that ``companions`` need too."""
    table = training_table(model)
    roles = Roles.of(model.formula.get_all_formulas())
    terms = leverage_terms(model.parameters["mu"])
    columns = {term.name: sorted(term.var_names.intersection(table.columns)) for term in terms}

    def is_factor(name: str) -> bool:
        dtype = table[name].dtype
        return not is_number(dtype) or is_bool_dtype(dtype) or name in roles.labels - roles.bare

    predictors = list(dict.fromkeys(name for names in columns.values() for name in names))
    # A column that enters only through one transform, such as its log, is shown on that scale.
    axes: dict[str, tuple[str, Any]] = {}
    for name in sorted(predictors, key=is_factor):
        own = [term for term in terms if name in columns[term.name]]
        if (
            len(own) == 1
            and columns[own[0].name] == [name]
            and own[0].kind == "numeric"
            and own[0].data.ndim == 1
        ):
            axes[own[0].name] = name, own[0]
        axes[name] = name, None
    label = next(iter(axes), "") if x is None else x
    if label not in axes:
        raise ValueError(f"'x' must be one of the model's predictors, {list(axes)}, got {x!r}.")
    name, term = axes[label]

    used = roles.used.union(*(Roles.of(m.formula.get_all_formulas()).used for m in companions))
    typical = {
        other: table[other].mode()[0]
        if is_factor(other) or other in roles.typed
        else table[other].median()
        for other in used.intersection(table.columns)
    }
    if is_factor(name):
        codes, levels = pd.factorize(table[name], sort=True)
        rows = pd.DataFrame(typical | {name: list(levels)})
        return ReferenceGrid(
            rows, np.arange(len(levels), dtype=float), codes, label, list(map(str, levels))
        )
    observed = table[name].to_numpy(dtype=float)
    shares = np.linspace(0, 1, 80)
    grid = np.union1d(np.quantile(observed, shares), observed.min() + np.ptp(observed) * shares)
    rows = pd.DataFrame(typical | {name: grid})
    if term is None:
        return ReferenceGrid(rows, grid, observed, label)
    positions = evaluate([term], len(grid), rows)[0]
    order = np.argsort(positions)
    return ReferenceGrid(rows.iloc[order], positions[order], evaluate([term], len(table))[0], label)
