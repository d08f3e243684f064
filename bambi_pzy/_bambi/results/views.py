"""What tables and plots need from a model of any family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.families.multivariate import MultivariateFamily
from bambi.families.univariate import Categorical, Cumulative, StoppingRatio, VonMises
from bambi.utils import get_aliased_name
from pandas.api.types import is_bool_dtype

from bambi_pzy._bambi.design.design import design_of, is_pzy
from bambi_pzy._bambi.design.roles import Roles, describe
from bambi_pzy._bambi.design.table import complete_rows, is_number
from bambi_pzy._bambi.design.terms import coefficient_terms, evaluate, leverage_terms
from bambi_pzy._bambi.inference.draws import (
    coefficient_draws,
    flat_draws,
    group_dims,
    labelled,
    parameter_draws,
)
from bambi_pzy._bambi.storage.loading import load, refuse_calibrated
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.prediction.leave_one_out import without_ties


def training_rows(model: Model) -> Integers:
    """Return the positions in its table of the rows that a model of any family was fitted to."""
    roles = _roles(model)
    return np.arange(len(model.data))[complete_rows(model.data, roles, dropna=True)]


def training_table(model: Model) -> pd.DataFrame:
    """Return those rows."""
    return design_of(model).table.rows if is_pzy(model) else model.data.iloc[training_rows(model)]


def require_scores(model: Model, name: str) -> None:
    """Raise a ``ValueError`` if Bambi cannot work out the log-likelihood of the model ``name``."""
    for kind in ("censored", "truncated", "constrained", "weighted"):
        if not is_pzy(model) and getattr(model.response_term, f"is_{kind}"):
            raise ValueError(
                f"{name} cannot be scored: Bambi has no log-likelihood for a {kind} response under "
                f"the family '{model.family.name}'. Compare PZY models only."
            )


def has_errors(model: Model) -> bool:
    """Say whether the response is one number on a line, so that a prediction misses by another."""
    family = model.family
    return not isinstance(
        family, MultivariateFamily | Categorical | Cumulative | StoppingRatio | VonMises
    )


class Variable(NamedTuple):
    """A posterior variable, with draws of shape (chains, draws, columns) and a label a column."""

    name: str
    labels: list[str]
    draws: Floats
    is_coefficient: bool


def reported_variables(model: Model, posterior: xr.Dataset) -> Iterator[Variable]:
    """Yield the common terms of ``mu``, those of ``sigma``, and all else but the group effects."""
    parameters = sorted(model.conditional_parameters.items(), key=lambda item: item[0] != "mu")
    common = [get_aliased_name(term) for _, each in parameters for term in coefficient_terms(each)]
    for name in (*common, *sorted({*map(str, posterior.data_vars)}.difference(common))):
        if not group_dims(posterior[name]):
            draws = posterior[name].transpose("chain", "draw", ...).to_numpy()
            draws = draws.reshape(*draws.shape[:2], -1)
            yield Variable(name, _labels(posterior[name]), draws, name in common)


def group_counts(model: Model) -> dict[str, int]:
    """Return the number of groups that have rows, for each grouping factor."""
    terms = model.parameters["mu"].group_specific_terms.values()
    return {term.term.factor.name: len(pd.unique(term.group_index)) for term in terms}


def named_coefficients(model: Model, idata: xr.DataTree) -> pd.DataFrame:
    """Return the draws of the common coefficients, named as in ``az.summary``."""
    mu, posterior = model.parameters["mu"], idata["posterior"].to_dataset()
    variables = (posterior[get_aliased_name(term)] for term in coefficient_terms(mu))
    names = [label for variable in variables for label in _labels(variable)]
    return pd.DataFrame(coefficient_draws(mu, posterior), columns=names)


def _labels(variable: xr.DataArray) -> list[str]:
    levels = [variable[dim].values for dim in variable.dims if dim not in ("chain", "draw")]
    cells = (f"[{', '.join(map(str, cell))}]" if cell else "" for cell in product(*levels))
    return [f"{variable.name}{cell}" for cell in cells]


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
    refuse_calibrated(idata)
    likelihood = load(model, idata).likelihood.take(rows)
    model.predict(scratch, data=data)
    posterior = scratch.children["posterior"]
    mu, sigma = (parameter_draws(model, posterior, name) for name in ("mu", "sigma"))
    return labelled(without_ties(likelihood.log_density(mu, sigma)), posterior)


@dataclass(frozen=True)
class ReferenceGrid:
    """New rows that move along one predictor while the others stay at typical values.

    ``positions`` and ``observed`` place those rows and the training rows on an axis called
    ``label``. For a factor they count along its ``levels``. ``held`` has the training rows with
    the other predictors at those typical values, or is None if ``mu`` depends on nothing else.
    """

    rows: pd.DataFrame
    positions: Floats
    observed: Floats
    label: str
    held: pd.DataFrame | None
    levels: list[str] | None = None


def grid_along(model: Model, x: str | None, companions: list[Model]) -> ReferenceGrid:
    """Move along a column or a one-column term, with the columns that ``companions`` need too."""
    table = training_table(model)
    roles = _roles(model)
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

    used = roles.used.union(*(_roles(m).used for m in companions))
    along = None if is_factor(name) else table[name].to_numpy(dtype=float)
    typical = {
        other: _commonest(table[other], along)
        if is_factor(other) or other in roles.typed
        else table[other].median()
        for other in used.intersection(table.columns)
    }
    mu, held = model.parameters["mu"], None
    if len(predictors) > 1 or mu.offset_terms or mu.group_specific_terms:
        held = pd.DataFrame(typical | {name: table[name].array})
    if along is None:
        codes, levels = pd.factorize(table[name], sort=True)
        rows = pd.DataFrame(typical | {name: list(levels)})
        return ReferenceGrid(
            rows, np.arange(len(levels), dtype=float), codes, label, held, list(map(str, levels))
        )
    shares = np.linspace(0, 1, 80)
    grid = np.union1d(np.quantile(along, shares), along.min() + np.ptp(along) * shares)
    rows = pd.DataFrame(typical | {name: grid})
    if term is None:
        return ReferenceGrid(rows, grid, along, label, held)
    positions = evaluate([term], len(grid), rows)[0]
    order = np.argsort(positions)
    observed = evaluate([term], len(table))[0]
    return ReferenceGrid(rows.iloc[order], positions[order], observed, label, held)


def _commonest(column: pd.Series, along: Floats | None) -> Any:
    """Return a column's commonest value, or of several the one whose rows are central in ``along``.

    A panel's levels are all as common, and the band of a remote one would be an extrapolation.
    """
    codes, values = pd.factorize(column, sort=True)
    sizes, remoteness = np.bincount(codes), np.zeros(len(values))
    if along is not None:
        distance = np.abs(along - np.median(along)) / (np.ptp(along) or 1)
        # Rounded, so that the order of the rows cannot break a tie.
        remoteness = (np.bincount(codes, distance) / sizes).round(9)
    return values[np.lexsort((remoteness, -sizes))[0]]


def _roles(model: Model) -> Roles:
    return Roles.of(describe(model.formula.get_all_formulas()))
