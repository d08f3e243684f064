"""Linear predictors, predictive draws and log-likelihoods from a posterior."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.model_components import DistributionalComponent
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import design_of, read_response
from bambi_pzy._bambi.design.support import DIMS
from bambi_pzy._bambi.design.terms import (
    evaluate,
    group_codes,
    leverage_terms,
    offset_terms,
    slope_terms,
    width,
)
from bambi_pzy._bambi.results import saved
from bambi_pzy._bambi.results.doubts import doubtful_terms
from bambi_pzy._bambi.results.draws import (
    bare_posterior,
    coefficient_draws,
    effect_draws,
    labelled,
    parameter_draws,
)
from bambi_pzy.core.arrays import Floats, blocks
from bambi_pzy.core.likelihood import PREDICTIVE_NOISE, Likelihood
from bambi_pzy.core.linalg import serial_blas
from bambi_pzy.core.noise import BLOCK_VALUES


def bare_copy(idata: xr.DataTree) -> xr.DataTree:
    """Return a deep copy of a fit, less the posterior's values for each row."""
    groups = {
        name: xr.DataTree(bare_posterior(idata)) if name == "posterior" else node
        for name, node in idata.children.items()
    }
    groups = {name: node.copy(inherit=False, deep=True) for name, node in groups.items()}
    return xr.DataTree(idata.to_dataset().copy(deep=True), groups, idata.name)


@serial_blas()
def with_parameters(
    model: Model,
    idata: xr.DataTree,
    data: pd.DataFrame | None = None,
    include_group_specific: bool = True,
    sample_new_groups: bool = False,
    random_seed: Any = None,
) -> xr.Dataset:
    """Return the posterior with ``mu`` for each row, and ``sigma`` if it has a formula."""
    record = saved.load(model, idata)  # refuses another model's fit before anything is changed
    design, posterior = design_of(model), bare_posterior(idata)
    table = None if data is None else design.table.conform(data)
    n = len(design.problem.y if data is None else data)
    shape = posterior.sizes["chain"], posterior.sizes["draw"], n
    parameters = {}
    for name, component in model.conditional_parameters.items():
        columns = evaluate(slope_terms(component), n, table)
        if name == "sigma" and record.scale_limits:
            columns = record.scale_limits.apply(columns)
        if component.intercept_term:
            columns = np.vstack([np.ones(n), columns])
        values = columns.T @ coefficient_draws(component, posterior).T
        if component.offset_terms:
            values += evaluate(offset_terms(component), n, table).sum(axis=0)[:, None]
        if component.group_specific_terms and include_group_specific:
            rng = np.random.default_rng(random_seed) if sample_new_groups else None
            _add_group_effects(values, component, posterior, table, rng)
        if name == "sigma":
            np.exp(values, out=values)
        parameters[get_aliased_name(component)] = DIMS, values.T.reshape(shape)
    variables = {**posterior.data_vars.variables, **parameters, "__obs__": np.arange(n)}
    return xr.Dataset(variables, posterior.coords, posterior.attrs)


def _add_group_effects(
    values: Floats,
    component: DistributionalComponent,
    posterior: xr.Dataset,
    table: pd.DataFrame | None,
    rng: np.random.Generator | None,
) -> None:
    """Add the group effects to ``values``, of shape (rows, chains * draws), in place.

    As in Bambi, ``rng`` picks a known group in each draw to stand for all of a factor's new ones.
    Without it, a new group is an error.
    """
    n, draws = len(values), posterior.sizes["draw"]
    stand_ins = {}
    for term in component.group_specific_terms.values():
        factor, effects = term.term.factor, effect_draws(term, posterior)
        codes = term.group_index if table is None else group_codes(factor, table)
        if (codes < 0).any():
            if rng is None:
                raise ValueError(
                    f"There are new groups for the factors {(factor.name,)} and "
                    "'sample_new_groups' is False."
                )
            if factor.name not in stand_ins:
                stand_ins[factor.name] = rng.choice(effects.shape[1], size=draws)
            new = np.moveaxis(effects[:, stand_ins[factor.name], :, np.arange(draws)], 0, -1)
            effects = np.concatenate([effects, new[:, None]], axis=1)  # where the code -1 points
        for effect, column in zip(effects, evaluate([term.term.expr], n, table), strict=True):
            effect = np.ascontiguousarray(effect).reshape(len(effect), -1)
            for rows in blocks(n, max(BLOCK_VALUES // values.shape[1], 1)):
                values[rows] += effect[codes[rows]] * column[rows, None]


def draw(
    model: Model, posterior: xr.DataTree, data: pd.DataFrame | None, seed: Any
) -> xr.DataArray:
    """Draw responses. As in Bambi, only a constrained response keeps to its bounds."""
    record, term = saved.load(model, posterior.root), model.response_term
    weights = record.likelihood.predictive_weights
    if data is not None:
        weights = _new_weights(model, record, design_of(model).table.conform(data))
    bounds = tuple(term.data[0, 1:]) if term.is_constrained else None
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    values = PREDICTIVE_NOISE.draw(np.random.default_rng(seed), mu, sigma, weights, bounds)
    return labelled(values, posterior)


def score(model: Model, posterior: xr.DataTree, data: pd.DataFrame | None) -> xr.DataArray:
    """Return the pointwise log-likelihood of the training rows or of ``data``."""
    record = saved.load(model, posterior.root)
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    if data is None:
        doubtful = doubtful_terms(model, posterior, record.doubts)
        return labelled(record.likelihood.fair_log_density(mu, sigma, doubtful), posterior)
    table = design_of(model).table.conform(data)
    rows = Likelihood.of_new_rows(read_response(model, table), _new_weights(model, record, table))
    return labelled(rows.log_density(mu, sigma), posterior)


def _new_weights(model: Model, record: saved.Record, table: pd.DataFrame) -> Floats:
    """Return the predictive weights of new rows, by the fit's own law.

    A prediction without group effects needs no column that only they use. If the table lacks one,
    it is taken to be at its centre.
    """
    absent = set(design_of(model).table.rows.columns).difference(table.columns)
    predictors, start = np.repeat(record.centres["mu"][:, None], len(table), axis=1), 0
    for term in leverage_terms(model.parameters["mu"]):
        if absent.isdisjoint(term.var_names):
            predictors[start : start + width(term.data)] = evaluate([term], len(table), table)
        start += width(term.data)
    return record.predictive_weights(predictors)
