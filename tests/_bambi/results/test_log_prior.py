"""The log-prior of a group model, as power-scaling needs it."""

import arviz as az
import bambi as bmb
import numpy as np
import pytest
from helpers import SCORED, grouped
from scipy import stats


def sd_prior(scale, noncentered):
    sd = bmb.Prior("HalfNormal", sigma=scale)
    return {"1|g": bmb.Prior("Normal", mu=0, sigma=sd, noncentered=noncentered)}


@pytest.mark.parametrize("noncentered", [False, True])
def test_the_log_prior_holds_the_sd_and_no_effects(noncentered):
    priors = sd_prior(20, noncentered)
    model = bmb.Model("y ~ x + (1|g)", grouped([8] * 30), family="pzy", priors=priors)
    idata = model.fit(100, random_seed=1, omit_offsets=False)
    model.compute_log_prior(idata)
    assert set(idata.log_prior.data_vars) == {"Intercept", "x", "sigma", "1|g_sigma"}
    expected = stats.halfnorm.logpdf(idata.posterior["1|g_sigma"], scale=20)
    np.testing.assert_allclose(idata.log_prior["1|g_sigma"], expected)


@pytest.mark.parametrize(("priors", "is_sensitive"), [(None, False), (sd_prior(1, False), True)])
def test_psense_flags_only_a_prior_that_matters(priors, is_sensitive):
    model = bmb.Model("y ~ x + (1|g)", grouped([8] * 30), family="pzy", priors=priors)
    idata = model.fit(random_seed=1, **SCORED)
    model.compute_log_prior(idata)
    sensitivity = float(az.psense(idata, var_names=["1|g_sigma"])["1|g_sigma"])
    print(sensitivity)
    assert (sensitivity > 0.05) == is_sensitive  # ArviZ's threshold
