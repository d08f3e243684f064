"""The sandwich adjustment on a Bambi posterior."""

import numpy as np
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi import record
from bambi_pzy._bambi.design import design_of, is_centred
from bambi_pzy._bambi.eligibility import IneligibleError, term_priors
from bambi_pzy._bambi.prediction import coefficient_draws, parameter_draws
from bambi_pzy._bambi.terms import coefficient_terms
from bambi_pzy.core.sampling.priors import prior_precision
from bambi_pzy.core.sandwich import sandwich_draws


def adjusted_posterior(model: Model, idata: xr.DataTree) -> xr.Dataset:
    """Return the posterior with the common coefficients of ``mu`` adjusted."""
    design, mu = design_of(model), model.parameters["mu"]
    problem, terms = design.problem, coefficient_terms(mu)
    if record.CALIBRATED in idata["posterior"].attrs:
        raise ValueError("'idata' is already calibrated.")
    if (
        not problem.is_plain
        or design.response.lower is not None
        or len(model.conditional_parameters) > 1
    ):
        raise ValueError(
            "calibrate() needs a 'model' with common terms and one sigma. The adjustment does not "
            "hold with group-specific terms, a formula for sigma, censoring or truncation."
        )
    try:
        priors = np.vstack([term_priors(term) for term in terms])
    except IneligibleError as reason:
        raise ValueError(
            f"calibrate() must allow for the priors, but {reason}. It knows Normal, StudentT, "
            "Cauchy, Laplace and Flat."
        ) from None
    weights, _ = record.training_weights(model, idata)
    posterior = idata["posterior"].to_dataset().drop_dims("__obs__", errors="ignore")
    draws, columns = coefficient_draws(mu, posterior), problem.predictors
    if len(draws) < 10 * len(columns) + 100:
        raise ValueError(f"'idata' has {len(draws)} draws, too few to estimate their covariance.")

    centre = design.centre * is_centred(model)
    if problem.intercept:
        columns = np.vstack([np.ones(len(weights)), columns - centre[:, None]])
        draws[:, 0] += draws[:, 1:] @ centre
    rates = weights / parameter_draws(model, posterior, "sigma").mean()
    if problem.counts is not None:
        rates *= np.sqrt(problem.counts)
    draws = sandwich_draws(draws, columns, rates, prior_precision(priors, draws.mean(axis=0)))
    if problem.intercept:
        draws[:, 0] -= draws[:, 1:] @ centre

    for name in map(get_aliased_name, terms):
        old = posterior[name].transpose("chain", "draw", ...)
        new, draws = np.hsplit(draws, [old.size // len(draws)])
        posterior[name] = old.copy(data=new.reshape(old.shape))
    return posterior.assign_attrs({record.CALIBRATED: 1})
