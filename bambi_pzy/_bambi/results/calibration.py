"""The sandwich adjustment on a Bambi posterior."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.design.table import is_number
from bambi_pzy._bambi.design.terms import coefficient_slices
from bambi_pzy._bambi.inference.draws import (
    bare_posterior,
    coefficient_draws,
    coefficients_of,
    group_dims,
)
from bambi_pzy._bambi.inference.errors import sigma_draws
from bambi_pzy._bambi.inference.factors import covariance_draws
from bambi_pzy._bambi.storage.loading import load
from bambi_pzy._bambi.storage.record import CALIBRATED
from bambi_pzy.core.diagnostics.sandwich import Effects, sandwich_draws
from bambi_pzy.core.numerics.arrays import Floats, Integers

FEWEST_CLUSTERS = 10  # with fewer, a variance over clusters is too rough to call calibrated


def obstacle(model: Model) -> str | None:
    """Return the reason, if there is one, why a model's fits cannot be calibrated."""
    design, supported = design_of(model), {Feature.COUNTS, Feature.POTENTIALS, Feature.GROUPS}
    if not len(design.scale_rows.predictors) and design.problem.scale_offset is None:
        supported.add(Feature.SCALE_FORMULA)  # "sigma ~ 1" is one sigma too
    try:
        require_only(model, supported)
    except UnsupportedError as reason:
        return str(reason)
    if design.problem.groups and design.likelihood.noise.has_kink:
        return "it has group-specific terms and Laplace noise"
    return None


def possible_clusters(model: Model) -> Iterator[tuple[str, Integers]]:
    """Yield the factors of the formula that ``calibrate`` would take, each with its codes."""
    table = design_of(model).table
    if obstacle(model):
        return
    for name, dtype in table.rows.dtypes.items():
        if name in table.roles.labels or (name in table.roles.bare and not is_number(dtype)):
            codes, levels = pd.factorize(table.rows[name])
            if len(levels) >= FEWEST_CLUSTERS:
                yield name, codes


def adjusted_posterior(model: Model, idata: xr.DataTree, cluster: Hashable | None) -> xr.Dataset:
    """Return the posterior with the common coefficients of ``mu`` adjusted.

    Group effects move with them as they do in the posterior, so known groups keep their fit.
    """
    design, mu = design_of(model), model.parameters["mu"]
    if CALIBRATED in idata["posterior"].attrs:
        raise ValueError("'idata' is already calibrated.")
    if reason := obstacle(model):
        raise ValueError(
            f"calibrate() cannot adjust this 'model': {reason}. It needs one sigma, no censoring "
            "or truncation, and normal noise with group terms. The intervals of fit() need no "
            "calibration if the model describes the noise and the groups."
        )
    if design.problem.groups and cluster is None:
        raise ValueError(
            "calibrate() needs 'cluster' for a model with group-specific terms. Name the column "
            "within whose values rows are correlated, which is usually the grouping factor."
        )
    clusters = None if cluster is None else _codes(design.table.rows, cluster)
    likelihood = load(model, idata).likelihood
    posterior, centring = bare_posterior(idata), centring_of(model)
    draws = centring.to_centre(coefficient_draws(mu, posterior))
    if len(draws) < (needed := 2 * draws.shape[1] + 100):
        raise ValueError(
            f"'idata' has {len(draws)} draws, too few to estimate their covariance. Fit with at "
            f"least {needed} in all."
        )

    sigma = sigma_draws(model, posterior, np.arange(1)).mean()
    problem, settings, effects = design.problem, design.weighting.settings, None
    columns = centring.columns(problem.predictors[: problem.common])
    if problem.groups:
        correlated = covariance_draws(model, posterior)[0] != 0
        by_level = coefficients_of(mu, posterior).effects
        effects = Effects.of(problem.groups, by_level, correlated, columns, likelihood, sigma)
    adjusted = sandwich_draws(
        draws, columns, problem.y, likelihood, sigma, settings, clusters, effects
    )
    if effects:
        moves = (draws - adjusted) @ (effects.uptake @ effects.root.T)
        posterior = _with_effects_moved(model, posterior, moves)

    draws = centring.to_zero(adjusted)
    for term, own in coefficient_slices(mu):
        old = posterior[get_aliased_name(term)].transpose("chain", "draw", ...)
        posterior[old.name] = old.copy(data=draws[:, own].reshape(old.shape))
    return posterior.assign_attrs({CALIBRATED: 1})


def _with_effects_moved(model: Model, posterior: xr.Dataset, moves: Floats) -> xr.Dataset:
    """Add (draws, levels of all terms) to the group effects, and drop their outdated offsets."""
    start = 0
    for name in map(get_aliased_name, model.parameters["mu"].group_specific_terms.values()):
        old = posterior[name].transpose("chain", "draw", ..., *group_dims(posterior[name]))
        own = moves[:, start : (start := start + old.size // len(moves))]
        posterior = posterior.drop_vars(f"{name}_offset", errors="ignore")
        posterior[name] = old + own.reshape(old.shape)
    return posterior


def _codes(table: pd.DataFrame, name: Hashable) -> Integers:
    if not pd.api.types.is_hashable(name) or name not in table.columns:
        raise ValueError(f"'cluster' must be the name of a column of the data, got {name!r}.")
    codes, levels = pd.factorize(table[name])
    if missing := (codes < 0).sum():
        raise ValueError(f"The 'cluster' column '{name}' is missing (NaN) in {missing} rows.")
    if len(levels) < FEWEST_CLUSTERS:
        raise ValueError(
            f"The 'cluster' column '{name}' has {len(levels)} values, and it takes at least "
            f"{FEWEST_CLUSTERS}. With fewer, rely on a term (1|{name}) in the formula."
        )
    return codes
