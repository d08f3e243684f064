"""Linear predictors, predictive draws and log-likelihoods from a posterior."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import design_of, read_response
from bambi_pzy._bambi.design.support import DIMS
from bambi_pzy._bambi.design.terms import (
    evaluate,
    group_effects,
    leverage_terms,
    slope_terms,
    total_offset,
    width,
)
from bambi_pzy._bambi.inference.draws import (
    bare_posterior,
    coefficients_of,
    labelled,
    parameter_draws,
)
from bambi_pzy._bambi.storage.loading import load
from bambi_pzy._bambi.storage.record import Record
from bambi_pzy.core.likelihood.linear import Coefficients, Rows
from bambi_pzy.core.likelihood.noise import of_rows
from bambi_pzy.core.numerics.arrays import Floats, blocks
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.prediction.leave_one_out import fair_log_density
from bambi_pzy.core.prediction.predictive import Predictive

VALUES_AT_ONCE = 2**19  # of draws by rows; it bounds the memory beside the result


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
    """Return the posterior with ``mu`` for each row, and ``sigma`` if it has a formula.

    Parameters
    ----------
    model : bambi.Model
    idata : xarray.DataTree
        Its fit, which is not changed.
    data : DataFrame, optional
        New rows, as the user gave them. By default the training rows.
    include_group_specific : bool
        Whether ``mu`` includes the group effects.
    sample_new_groups : bool
        Whether a known group stands in for new ones, which are otherwise an error.
    random_seed : int or Generator, optional
        Picks those stand-ins.
    """
    record = load(model, idata)  # refuses another model's fit before anything is changed
    posterior, table = bare_posterior(idata), _conformed(model, data)
    rng = np.random.default_rng(random_seed) if sample_new_groups else None
    rows, coefficients = _parts_of_mu(model, record, posterior, table, include_group_specific, rng)
    values = {"mu": coefficients.at(rows)}
    if sigma := model.conditional_parameters.get("sigma"):
        columns = evaluate(slope_terms(sigma), len(rows), table)
        columns = record.scale_limits.apply(columns) if record.scale_limits else columns
        logs = coefficients_of(sigma, posterior).at(
            Rows(columns, (), total_offset(sigma, len(rows), table))
        )
        values["sigma"] = np.exp(logs, out=logs)
    shape = posterior.sizes["chain"], posterior.sizes["draw"], len(rows)
    parameters = {
        get_aliased_name(model.parameters[name]): (DIMS, own.reshape(shape))
        for name, own in values.items()
    }
    variables = {**posterior.data_vars.variables, **parameters, "__obs__": np.arange(len(rows))}
    return xr.Dataset(variables, posterior.coords, posterior.attrs)


def draw(
    model: Model,
    posterior: xr.DataTree,
    seed: Any,
    *,
    data: pd.DataFrame | None = None,
    outliers: bool = False,
    include_group_specific: bool = True,
) -> xr.DataArray:
    """Draw responses. As in Bambi, only a constrained response keeps to its bounds.

    Parameters
    ----------
    model : bambi.Model
    posterior : xarray.DataTree
        With the parameters of these rows, and attached to its fit.
    seed : int, Generator or None
    data : DataFrame, optional
        New rows, as the user gave them. By default the training rows.
    outliers : bool
        Whether to add gross errors and misrecorded predictors.
    include_group_specific : bool
        Whether the ``mu`` in ``posterior`` includes the group effects.
    """
    record, term = load(model, posterior.root), model.response_term
    bounds = tuple(term.data[0, 1:]) if term.is_constrained else None
    rng = np.random.default_rng(seed)
    method = Predictive.draw if outliers else Predictive.draw_ordinary
    return _for_each_row(
        lambda predictive, _: method(predictive, rng, bounds),
        model,
        record,
        posterior,
        _conformed(model, data),
        far_rows=outliers,
        include_group_specific=include_group_specific,
        rng=rng,
    )


def score(model: Model, posterior: xr.DataTree, data: pd.DataFrame | None) -> xr.DataArray:
    """Return the pointwise log-likelihood of the training rows or of ``data``."""
    record, table = load(model, posterior.root), _conformed(model, data)
    response = None if table is None else read_response(model, table)
    # As in Akaike's criterion, each slope of the relative scale costs the training rows one nat.
    optimism = len(record.law.relative) / len(record.likelihood.weights)

    def log_density(predictive: Predictive, rows: slice) -> Floats:
        if response is None:
            return fair_log_density(record.likelihood.take(rows), predictive) - optimism
        return predictive.log_density(response.take(rows))

    return _for_each_row(log_density, model, record, posterior, table)


@serial_blas()
def _for_each_row(
    function: Callable[[Predictive, slice], Floats],
    model: Model,
    record: Record,
    posterior: xr.DataTree,
    table: pd.DataFrame | None,
    *,
    far_rows: bool = True,
    include_group_specific: bool = True,
    rng: np.random.Generator | None = None,
) -> xr.DataArray:
    """Apply a function to the predictive distribution of the rows, a block of them at a time.

    Parameters
    ----------
    function : callable
        From a block's distribution and positions to its (draws, rows).
    model : bambi.Model
    record : Record
        The fit's own.
    posterior : xarray.DataTree
        With the parameters of these rows.
    table : pandas.DataFrame or None
        None for the training rows.
    far_rows : bool
        Whether the function needs the other explanations of far rows.
    include_group_specific, rng
        As in ``_parts_of_mu``.
    """
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    with_groups = far_rows and include_group_specific
    rows, coefficients = _parts_of_mu(model, record, posterior, table, with_groups, rng)
    geometry, result = record.law.geometry, np.empty(mu.shape, order="F")
    leverage = geometry.distance(rows.predictors)
    weights = record.likelihood.predictive_weights if table is None else record.law.at(leverage)
    weights = weights / record.law.relative.at(rows.predictors)
    for own in blocks(len(rows), max(VALUES_AT_ONCE // len(mu), 1)):
        predictive = Predictive(mu[:, own], of_rows(sigma, own), weights[own], record.learnt)
        if far_rows:
            predictive = predictive.with_far_rows(
                rows.take(own), coefficients, geometry, leverage[own]
            )
        result[:, own] = function(predictive, own)
    return labelled(result, posterior)


def _conformed(model: Model, data: pd.DataFrame | None) -> pd.DataFrame | None:
    return None if data is None else design_of(model).table.conform(data)


def _parts_of_mu(
    model: Model,
    record: Record,
    posterior: xr.Dataset | xr.DataTree,
    table: pd.DataFrame | None,
    include_group_specific: bool,
    rng: np.random.Generator | None,
) -> tuple[Rows, Coefficients]:
    """Return the training rows or those of ``table``, and the draws that go with them.

    Parameters
    ----------
    model : bambi.Model
    record : Record
        The fit's own.
    posterior : xarray.Dataset or xarray.DataTree
    table : pandas.DataFrame or None
        Conformed rows, or None for the training rows.
    include_group_specific : bool
        If false, neither result has group effects.
    rng : Generator or None
        As in Bambi, it picks a known group in each draw to stand for all of a factor's new ones.
        Remote groups are passed over. Without it, a new group is an error.
    """
    mu, problem = model.parameters["mu"], design_of(model).problem
    n, coefficients = len(problem.y if table is None else table), coefficients_of(mu, posterior)
    predictors = problem.predictors if table is None else _new_predictors(model, record, table)
    offset = total_offset(mu, n, table)
    if not include_group_specific:
        return Rows(predictors, (), offset), replace(coefficients, effects=())

    groups = problem.groups if table is None else group_effects(mu, n, table)
    effects, stand_ins = list(coefficients.effects), {}
    for j, group in enumerate(groups):
        factor = group.factor
        if (group.codes < 0).any():
            if rng is None:
                raise ValueError(
                    f"There are new groups for the factors {(factor,)} and "
                    "'sample_new_groups' is False."
                )
            if factor not in stand_ins:
                weights = record.likelihood.tempered_factors.get(factor)
                chances = None if weights is None else weights**2 / (weights @ weights)
                picks = rng.choice(group.levels, size=posterior.sizes["draw"], p=chances)
                stand_ins[factor] = np.tile(picks, posterior.sizes["chain"])[:, None]
            new = np.take_along_axis(effects[j], stand_ins[factor], axis=1)
            effects[j] = np.hstack([effects[j], new])  # where the code -1 points
    return Rows(predictors, groups, offset), replace(coefficients, effects=tuple(effects))


def _new_predictors(model: Model, record: Record, table: pd.DataFrame) -> Floats:
    """Return the ``(columns, rows)`` that count towards the leverage of new rows.

    A prediction without group effects needs no column that only they use. If the table lacks one,
    it is taken to be at its centre.
    """
    mu = model.parameters["mu"]
    absent = set(design_of(model).table.rows.columns).difference(table.columns)
    predictors, start = np.repeat(record.centres["mu"][:, None], len(table), axis=1), 0
    for term in leverage_terms(mu):
        if term.name in mu.common_terms or absent.isdisjoint(term.var_names):
            predictors[start : start + width(term.data)] = evaluate([term], len(table), table)
        start += width(term.data)
    return predictors
