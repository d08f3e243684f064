"""The sandwich adjustment on a Bambi posterior."""

from collections.abc import Hashable

import pandas as pd
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.design.terms import coefficient_slices
from bambi_pzy._bambi.inference.draws import bare_posterior, coefficient_draws, parameter_draws
from bambi_pzy._bambi.storage.loading import load
from bambi_pzy._bambi.storage.record import CALIBRATED
from bambi_pzy.core.diagnostics.sandwich import sandwich_draws
from bambi_pzy.core.numerics.arrays import Integers

FEWEST_CLUSTERS = 10  # with fewer, a variance over clusters is too rough to call calibrated


def adjusted_posterior(model: Model, idata: xr.DataTree, cluster: Hashable | None) -> xr.Dataset:
    """Return the posterior with the common coefficients of ``mu`` adjusted."""
    design, mu = design_of(model), model.parameters["mu"]
    if CALIBRATED in idata["posterior"].attrs:
        raise ValueError("'idata' is already calibrated.")
    try:
        require_only(model, (Feature.COUNTS, Feature.POTENTIALS))
    except UnsupportedError as reason:
        raise ValueError(
            f"calibrate() cannot adjust this 'model': {reason}. It needs common terms, one sigma, "
            "and no censoring or truncation. The intervals of fit() need no calibration if the "
            "model describes the noise and the groups."
        ) from None
    clusters = None if cluster is None else _codes(design.table.rows, cluster)
    likelihood = load(model, idata).likelihood
    posterior, centring = bare_posterior(idata), centring_of(model)
    draws = centring.to_centre(coefficient_draws(mu, posterior))
    if len(draws) < (needed := 2 * draws.shape[1] + 100):
        raise ValueError(
            f"'idata' has {len(draws)} draws, too few to estimate their covariance. Fit with at "
            f"least {needed} in all."
        )

    sigma = parameter_draws(model, posterior, "sigma").mean()
    columns = centring.columns(design.problem.predictors)
    y, settings = design.problem.y, design.weighting.settings
    draws = sandwich_draws(draws, columns, y, likelihood, sigma, settings, clusters)
    draws = centring.to_zero(draws)

    for term, own in coefficient_slices(mu):
        old = posterior[get_aliased_name(term)].transpose("chain", "draw", ...)
        posterior[old.name] = old.copy(data=draws[:, own].reshape(old.shape))
    return posterior.assign_attrs({CALIBRATED: 1})


def _codes(table: pd.DataFrame, name: Hashable) -> Integers:
    if not pd.api.types.is_hashable(name) or name not in table.columns:
        raise ValueError(f"'cluster' must be the name of a column of the data, got {name!r}.")
    codes, levels = pd.factorize(table[name])
    if missing := (codes < 0).sum():
        raise ValueError(f"The 'cluster' column '{name}' is missing (NaN) in {missing} rows.")
    if len(levels) < FEWEST_CLUSTERS:
        raise ValueError(
            f"The 'cluster' column '{name}' has {len(levels)} values, and it takes at least "
            f"{FEWEST_CLUSTERS}. Add the term (1|{name}) to the formula instead."
        )
    return codes
