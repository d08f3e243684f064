"""The log-prior of a fit's draws, where each prior applies."""

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.compat import as_sampled
from bambi_pzy._bambi.inference.draws import group_dims
from bambi_pzy._bambi.inference.factor_graph import FREE
from bambi_pzy._bambi.inference.factors import (
    column_slices,
    correlated_factors,
    covariance_draws,
    sd_name,
)
from bambi_pzy._bambi.storage.loading import as_fitted
from bambi_pzy.core.likelihood.covariance import correlation_of, lkj_log_density, sds_of


def log_prior(model: Model, idata: xr.DataTree) -> xr.Dataset:
    """Evaluate the fit's own priors, with the intercepts and their sds at the centre.

    Group effects are left out in either form, as Bambi leaves out non-centred ones. Their density
    is a level of the model, and power-scaling it would only move their sd.
    """
    model = as_fitted(model, idata)
    model.build()
    sampled = as_sampled(model, idata)
    posterior, correlations = sampled["posterior"].to_dataset(), {}
    for factor in correlated_factors(model):
        to_centre = np.linalg.inv(factor.to_zero)
        covariance = to_centre @ factor.block_of(covariance_draws(model, posterior)) @ to_centre.T
        covariance = covariance.reshape(posterior.sizes["chain"], -1, *to_centre.shape)
        dims = "chain", "draw"
        correlations[factor.correlation] = dims, lkj_log_density(correlation_of(covariance))
        for term, own in column_slices(factor.terms):
            if term.kind == "intercept":
                posterior[sd_name(term) + FREE] = dims, sds_of(covariance)[..., own.start]
    sampled["posterior"] = posterior.drop_dims(group_dims(posterior))
    Model.compute_log_prior(model, sampled)
    found = sampled["log_prior"].to_dataset()
    names = {name: name.removesuffix(FREE) for name in map(str, found.data_vars)}
    return found.rename(names).assign(correlations)
