"""The sandwich adjustment on a Bambi posterior."""

import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.design.design import centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.design.terms import coefficient_slices
from bambi_pzy._bambi.inference.priors import coefficient_priors
from bambi_pzy._bambi.results import saved
from bambi_pzy._bambi.results.draws import bare_posterior, coefficient_draws, parameter_draws
from bambi_pzy.core.sampling.priors import prior_precision
from bambi_pzy.core.sandwich import sandwich_draws


def adjusted_posterior(model: Model, idata: xr.DataTree) -> xr.Dataset:
    """Return the posterior with the common coefficients of ``mu`` adjusted."""
    problem, mu = design_of(model).problem, model.parameters["mu"]
    if saved.CALIBRATED in idata["posterior"].attrs:
        raise ValueError("'idata' is already calibrated.")
    try:
        require_only(model, (Feature.COUNTS, Feature.POTENTIALS))
        model = saved.as_fitted(model, idata)
        priors = coefficient_priors(model)
    except UnsupportedError as reason:
        raise ValueError(
            f"calibrate() cannot adjust this 'model': {reason}. It needs common terms, one sigma, "
            "no censoring or truncation, and priors that are Normal, StudentT, Cauchy, Laplace or "
            "Flat."
        ) from None
    posterior, centring = bare_posterior(idata), centring_of(model)
    draws = centring.to_centre(coefficient_draws(mu, posterior))
    if len(draws) < 10 * len(problem.predictors) + 100:
        raise ValueError(f"'idata' has {len(draws)} draws, too few to estimate their covariance.")

    sigma = parameter_draws(model, posterior, "sigma").mean()
    variance = design_of(model).likelihood.score_variance(sigma)
    precision = prior_precision(priors, draws.mean(axis=0))
    draws = sandwich_draws(draws, centring.columns(problem.predictors), variance, precision)
    draws = centring.to_zero(draws)

    for term, columns in coefficient_slices(mu):
        old = posterior[get_aliased_name(term)].transpose("chain", "draw", ...)
        posterior[old.name] = old.copy(data=draws[:, columns].reshape(old.shape))
    return posterior.assign_attrs({saved.CALIBRATED: 1})
