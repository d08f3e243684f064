"""One predictive distribution, whichever way it is reached."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import SHORT, classic, draws, fitted_means, line
from scipy import stats
from scipy_law import Law

from bambi_pzy import PZY, weight_table


def predictive_scale(model, group):
    return (
        group["sigma"].to_numpy()[..., None] / weight_table(model)["predictive_weight"].to_numpy()
    )


def assert_standard_laplace(noise):
    noise = noise.reshape(-1, noise.shape[-1])
    np.testing.assert_allclose(np.abs(noise).mean(axis=0), 1, atol=4.5 / np.sqrt(len(noise)))
    assert stats.kstest(noise.ravel(), "laplace").pvalue > 0.001


def assert_ordinary(noise, idata):
    assert stats.kstest(noise.ravel(), Law.of(idata, outliers=False).cdf).pvalue > 0.001


@pytest.mark.parametrize("route", ["pzy", "pymc"])
def test_predictions_in_and_out_of_sample(family, route):
    model = classic("hbk", family)
    idata = model.fit(inference_method=route, **SHORT)
    order = np.random.default_rng(0).permutation(75)
    everything = np.arange(75)
    for data, rows in [
        (None, everything),
        (model.data, everything),
        (model.data.drop(columns="Y").iloc[order], order),
    ]:
        model.predict(idata, kind="response", data=data, random_seed=2)
        posterior = idata.posterior
        mu = posterior["Intercept"].to_numpy()[..., None] + sum(
            posterior[name].to_numpy()[..., None] * model.data[name].to_numpy()[rows]
            for name in ("X1", "X2", "X3")
        )
        np.testing.assert_allclose(posterior["mu"], mu, atol=1e-10)
        scale = predictive_scale(model, posterior)[..., rows]
        assert_ordinary((idata.posterior_predictive["Y"].to_numpy() - mu) / scale, idata)


def test_prior_predictive_uses_the_predictive_weights(model):
    model.build()
    idata = model.prior_predictive(draws=2000, random_seed=1)
    noise = (idata.prior_predictive["log_light"] - idata.prior["mu"]).to_numpy()
    assert_standard_laplace(noise / predictive_scale(model, idata.prior))


def test_the_published_model_predicts_and_scores_with_laplace(stars):
    model = classic("stars_cyg", PZY(adjust=False))
    idata = model.fit(random_seed=1)
    model.compute_log_likelihood(idata, data=stars)
    mu, scale = idata.posterior["mu"].to_numpy(), predictive_scale(model, idata.posterior)
    expected = stats.laplace.logpdf(stars["log_light"], mu, scale)
    np.testing.assert_allclose(idata.log_likelihood["log_light"], expected)
    model.predict(idata, kind="response", random_seed=1)
    assert_standard_laplace((idata.posterior_predictive["log_light"].to_numpy() - mu) / scale)


def test_new_rows_are_scored_by_a_density(model, idata, stars):
    model.compute_log_likelihood(idata, data=stars)
    scale, near = predictive_scale(model, idata.posterior), stars["log_te"].between(4.25, 4.6)
    errors = (stars["log_light"].to_numpy() - idata.posterior["mu"].to_numpy()) / scale
    expected = np.log(Law.of(idata).pdf(errors) / scale)
    np.testing.assert_allclose(idata.log_likelihood["log_light"][..., near], expected[..., near])

    grid = np.sinh(np.linspace(-14, 14, 28_001))
    for x in (4.4, 3.5, -999):
        rows = pd.DataFrame({"log_te": x, "log_light": grid})
        few = model.compute_log_likelihood(idata.isel(draw=[0]), data=rows, inplace=False)
        mass = np.trapezoid(np.exp(few.log_likelihood["log_light"]), grid)
        np.testing.assert_allclose(mass, 1, atol=1e-3)


@pytest.mark.parametrize("route", ["pzy", "pymc", "nutpie"])
def test_both_routes_to_the_log_likelihood_agree(model, route):
    idata = model.fit(inference_method=route, idata_kwargs={"log_likelihood": True}, **SHORT)
    assert "mu" not in idata.posterior
    again = model.compute_log_likelihood(idata, inplace=False)
    xr.testing.assert_equal(idata.log_likelihood["log_light"], again.log_likelihood["log_light"])
    assert idata.posterior.attrs["inference_method"] == route
    assert draws(idata, "log_te").mean() == pytest.approx(3.05, abs=0.15)


def test_response_parameters_and_r2():
    data = line(500)
    model = bmb.Model("y ~ x", data, family="pzy")
    idata = model.fit(include_response_params=True, random_seed=1)
    assert idata.posterior["mu"].shape == (4, 1000, 500)
    assert model.r2_score(idata).mean == pytest.approx(data.corr().iloc[0, 1] ** 2, abs=0.06)


def test_log_prior_is_the_prior_that_was_sampled(stars, model, idata):
    model.compute_log_prior(idata)
    terms, posterior = model.parameters["mu"].terms, idata.posterior
    level = posterior["Intercept"] + posterior["log_te"] * stars["log_te"].median()
    for name, values in [("Intercept", level), ("log_te", posterior["log_te"])]:
        args = terms[name].prior.args
        expected = stats.norm.logpdf(values, args["mu"], args["sigma"])
        np.testing.assert_allclose(idata.log_prior[name], expected)


def test_a_constant_sigma_and_a_single_new_row(stars):
    model = bmb.Model("log_light ~ log_te", stars, family="pzy", priors={"sigma": 0.3})
    idata = model.fit(random_seed=1)
    model.predict(idata, kind="response", data=stars[:1], random_seed=1)
    noise = idata.posterior_predictive["log_light"] - idata.posterior["mu"]
    assert_ordinary(noise.to_numpy() / 0.3, idata)


def test_several_offsets_are_added_back():
    data = line().assign(a=np.arange(100.0), b=np.arange(100.0) ** 2).eval("y = y + a + b")
    model = bmb.Model("y ~ offset(a) + x + offset(b)", data, family="pzy")
    new = pd.DataFrame({"x": [0.0], "a": [1000.0], "b": [100.0]})
    assert fitted_means(model, model.fit(random_seed=1), new) == pytest.approx([1101], abs=0.4)


def test_arrays_too_large_for_memory_are_refused_at_once(model, idata):
    rows = pd.DataFrame({"log_te": np.broadcast_to(4.4, 10**9)}, copy=False)
    for call in (model.predict, model.compute_log_likelihood):
        with pytest.raises(
            MemoryError, match=r"4,000 draws of 1,000,000,000 rows need .* GB.*fewer"
        ):
            call(idata, data=rows)
    with pytest.raises(MemoryError):
        model.prior_predictive(draws=10**11)
    with pytest.raises(MemoryError):
        model.fit(draws=10**11, include_response_params=True)
    assert "mu" not in idata.posterior


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("predict", {}),
        ("predict", {"kind": "response", "random_seed": 1}),
        ("compute_log_likelihood", {}),
    ],
)
def test_a_returned_copy_is_whole_and_independent(stars, model, idata, method, arguments):
    fit = model.compute_log_likelihood(idata, inplace=False)
    fit.attrs["note"], fit["extra/inner"] = "kept", xr.Dataset({"a": ("b", np.arange(3.0))})
    before, expected = fit.copy(deep=True), fit.copy(deep=True)
    getattr(model, method)(expected, data=stars.head(5), **arguments)
    result = getattr(model, method)(fit, data=stars.head(5), inplace=False, **arguments)
    xr.testing.assert_identical(result, expected)
    for node in result.subtree:
        node.attrs["changed"] = 1
        for variable in node.data_vars.values():
            variable.values[...] = 0
    xr.testing.assert_identical(fit, before)
