"""Group weights in the samplers, the graph, predictions, scores and saved fits."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import QUIET, assert_same_posterior, draws, grouped

from bambi_pzy import PZY, calibrate, k_sensitivity, refit_loo, weight_table


def sites(shift=100.0, groups=12):
    """Return groups whose effects have an sd of 1, and shift the first."""
    data = grouped([6] * groups).eval("y = y - effect * 7 / 8")
    return data.assign(y=data["y"] + shift * (data["g"] == 0))


def without_the_remote(formula, data, **arguments):
    return bmb.Model(formula, data.query("g > 0"), **{"family": "pzy"} | arguments).fit(**QUIET)


@pytest.mark.parametrize(("terms", "shift"), [("(1|g)", 1000), ("(x|g)", 15)])
def test_agrees_with_nuts(terms, shift):
    model = bmb.Model(f"y ~ x + {terms}", sites(shift), family="pzy")
    assert weight_table(model, by="g")["weight"][0] < 0.1
    nuts = model.fit(inference_method="nutpie", target_accept=0.9, omit_offsets=False, **QUIET)
    assert_same_posterior(model.fit(random_seed=1, omit_offsets=False), nuts)
    model.plot_priors(50)


@pytest.mark.parametrize("shift", [30, 1e6])
@pytest.mark.parametrize("terms", ["(1|g)", "(x|g)"])
@pytest.mark.parametrize("noise", ["normal", "laplace"])
def test_a_remote_group_leaves_the_others_as_they_are_without_it(shift, terms, noise):
    data, formula = sites(shift, 30), f"y ~ x + {terms}"
    idata = bmb.Model(formula, data, family=PZY(noise=noise)).fit(random_seed=1)
    others = without_the_remote(formula, data, family=PZY(noise=noise))
    for name in ("Intercept", "1|g_sigma", "sigma"):
        theirs = draws(others, name)
        assert abs(draws(idata, name).mean() - theirs.mean()) < 0.5 * theirs.std()
    own = idata.posterior["1|g"][..., 0] + idata.posterior["Intercept"]
    assert abs(own.mean() - data.eval("y - x")[:6].mean()) < 2 * own.std() < 2
    assert min(float(part.min()) for part in az.ess(idata).data_vars.values()) > 600


def test_a_new_group_is_an_ordinary_one_after_saving_too(tmp_path):
    data, new = sites(), pd.DataFrame({"x": 0.0, "g": [0, 99]})
    bmb.Model("y ~ x + (x|g)", data, family="pzy").fit(**QUIET).to_netcdf(tmp_path / "fit.nc")
    idata = xr.open_datatree(tmp_path / "fit.nc").load()
    model = bmb.Model("y ~ x + (x|g)", data[::-1], family="pzy")
    model.predict(idata, data=new, sample_new_groups=True, random_seed=1)
    known, unknown = idata.posterior["mu"].transpose("__obs__", ...)
    assert known.min() > 90
    assert abs(unknown).max() < 10


def test_loo_agrees_with_refits_and_other_tools_work():
    model = bmb.Model("y ~ x + (1|g)", sites(), family="pzy")
    idata = model.fit(random_seed=1, idata_kwargs={"log_likelihood": True})
    exact = refit_loo(model, idata, random_seed=1)
    assert az.loo(idata).elpd == pytest.approx(exact.elpd, abs=2.5)
    assert np.isfinite(refit_loo(model, idata, "g", random_seed=1).elpd)
    adjusted = draws(calibrate(model, idata, "g"), "Intercept")
    assert adjusted.std() == pytest.approx(draws(idata, "Intercept").std(), rel=0.25)
    assert len(k_sensitivity(model, random_seed=1))


def test_effects_with_another_prior_have_no_weights():
    model = bmb.Model("y ~ x + (1|g)", sites(), family="pzy")
    half = bmb.Prior("HalfNormal", sigma=5)
    for prior, remote in (
        (bmb.Prior("Laplace", mu=0, b=half), 0),
        (bmb.Prior("Normal", sigma=half), 1),
    ):
        model.set_priors({"1|g": prior})
        assert (weight_table(model, by="g")["weight"] < 1).sum() == remote
