"""Scale formulas and modified responses, against the simulated truth."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import (
    QUIET,
    SHORT,
    assert_same_posterior,
    assert_usable,
    draws,
    grouped,
    line,
    moved,
    weights_of,
)
from scipy import stats
from scipy_law import Law

from bambi_pzy import PZY, weight_table
from bambi_pzy.core.likelihood.noise import Laplace
from bambi_pzy.core.likelihood.response import Response


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_noisier_subgroup_is_not_mistaken_for_outliers(family, unit):
    data = grouped([600]).assign(z=np.resize([1, 0, 0, 0], 600))
    data["y"] = unit * (data["x"] + data.eval("(y - effect - x - 1) * (1 + 9 * z)"))
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ z"), moved(data), family=family)
    assert np.mean(weights_of(model)[(data["z"] == 1) & ~data["bad"]] < 0.5) < 0.12
    idata = model.fit(**SHORT)
    assert draws(idata, "sigma_z").mean() == pytest.approx(np.log(10), abs=0.3)
    assert draws(idata, "x").mean() / unit == pytest.approx(1, abs=0.3)
    assert_usable(model, idata)


def test_missing_values_in_the_scale_formula_drop_the_row_everywhere():
    data = line().assign(z=np.resize([0, 1.0, 2, np.nan], 100))
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ z"), data, family="pzy", dropna=True)
    assert weight_table(model).index.equals(data.dropna().index)


def test_whole_number_weights_repeat_the_rows(family):
    data = moved(grouped([80])).assign(n=np.resize([0, 1, 2, 5, 1], 80))
    rows = data.index.repeat(data["n"])
    model = bmb.Model("weighted(y, n) ~ x", data, family=family)
    repeated = bmb.Model("y ~ x", data.loc[rows], family=family)
    pd.testing.assert_frame_equal(weight_table(model).loc[rows], weight_table(repeated))
    idata = model.fit(**QUIET)
    assert_same_posterior(idata, repeated.fit(random_seed=1))
    assert_usable(model, idata)


@pytest.mark.parametrize(("side", "slope"), [("right", 1), ("left", 1), ("right", 10_000)])
def test_censoring(side, slope):
    data = grouped([500]).eval(f"y = y - effect + {slope - 1} * x")
    bound = data["y"].quantile(0.8 if side == "right" else 0.2)
    cut = data["y"] > bound if side == "right" else data["y"] < bound
    data = data.assign(y=data["y"].mask(cut, bound), status=np.where(cut, side, "none"))
    model = bmb.Model("censored(y, status) ~ x", moved(data), family="pzy")
    kinds = weight_table(model)["kind"][cut & ~data["bad"]]
    assert set(kinds) <= {"regular", "good leverage"}
    idata = model.fit(**SHORT)
    assert draws(idata, "x").mean() == pytest.approx(slope, abs=0.2)
    assert not idata.sample_stats["diverging"].any()
    assert_usable(model, idata)


@pytest.mark.parametrize("noise", ["laplace", "normal"])
@pytest.mark.parametrize("response", ["censored(y, status)", "truncated(y, -5)"])
def test_wild_rows_leave_the_gradient_as_it_is(response, noise):
    data, gradients = line(200).assign(status=["none", "right"] * 3 + ["none"] * 194), []
    for far in (1e2, 1e12):
        data.loc[:1, "y"], data.loc[2:5, "x"] = far, [far, 2 * far, -far, -2 * far]
        model = bmb.Model(f"{response} ~ x", data, family=PZY(noise=noise))
        model.build()
        graph = model.backend.model
        point = {name: 0 * value for name, value in graph.initial_point().items()}
        gradients.append(graph.compile_dlogp()(point))
    np.testing.assert_allclose(*gradients, atol=0.5, equal_nan=False)


@pytest.mark.parametrize("kind", ["truncated", "constrained"])
def test_truncation(kind):
    data = moved(grouped([1500]).eval("y = y - effect").query("y > -0.5"))
    model = bmb.Model(f"{kind}(y, -0.5) ~ x", data, family="pzy")
    idata = model.fit(**SHORT)
    assert draws(idata, "x").mean() == pytest.approx(1, abs=0.15)
    assert_usable(model, idata)
    model.predict(idata, kind="response", random_seed=1)
    found = next(iter(idata.posterior_predictive.data_vars.values())).to_numpy()
    assert (found.min() >= -0.5) == (kind == "constrained")
    if kind == "constrained":
        scale = (
            idata.posterior["sigma"].to_numpy()[..., None]
            / weight_table(model)["predictive_weight"].to_numpy()
        )
        law, mu = Law.of(idata, outliers=False), idata.posterior["mu"].to_numpy()
        tail, whole = (1 - law.cdf((y - mu) / scale) for y in (found, -0.5))
        assert stats.kstest((tail / whole)[0, :50].ravel(), "uniform").pvalue > 0.001


def test_modified_likelihoods_match_scipy():
    rng = np.random.default_rng(0)
    mu, sigma = 3 * rng.normal(size=(50, 9)), rng.uniform(1, 2, (50, 1))
    y, weights = rng.uniform(-1, 2, 9), rng.uniform(0.1, 1, 9)
    laplace, side, ones = stats.laplace(mu, sigma / weights), np.resize([-1.0, 0, 1], 9), np.ones(9)
    density = laplace.logpdf(y)
    for response, expected in [
        (
            Response(y, censoring=side),
            np.choose(side.astype(int) + 1, [laplace.logcdf(y), density, laplace.logsf(y)]),
        ),
        (
            Response(y, lower=-ones, upper=2 * ones),
            density - np.log(laplace.cdf(2) - laplace.cdf(-1)),
        ),
        (Response(y, lower=-ones, upper=np.inf * ones), density - laplace.logsf(-1)),
        (Response(y, counts=np.arange(9.0)), density * np.arange(9)),
    ]:
        np.testing.assert_allclose(Laplace().log_density(response, mu, sigma, weights), expected)


@pytest.mark.parametrize(
    "response",
    ["censored(y, status)", "truncated(y, -3, 6)", "constrained(y, -3)", "weighted(y, n)"],
)
@pytest.mark.parametrize("adjust", [False, True])
def test_the_graphs_modified_likelihoods_match_scipy(response, adjust):
    data = line(30).assign(status=["left", "none", "right"] * 10, n=np.arange(30) % 4)
    family = PZY(noise="laplace", adjust=adjust)
    model = bmb.Model(f"{response} ~ x", data, family=family, priors={"sigma": 0.7})
    weights, predictive = weight_table(model)[["weight", "predictive_weight"]].to_numpy().T
    scale = 0.7 / (predictive if adjust else weights)
    exponents = model.pzy_design.likelihood.power * weights / predictive if adjust else 1
    model.build()
    graph, y = model.backend.model, data["y"].to_numpy()
    outputs = [
        *graph.replace_rvs_by_values([graph["mu"]]),
        *graph.logp(*graph.observed_RVs, sum=False),
    ]
    evaluate = graph.compile_fn(outputs, inputs=graph.value_vars)
    for shift in (0, 8, -25):  # the last two put many centres beyond the bounds
        mu, found = evaluate({name: value + shift for name, value in graph.initial_point().items()})
        laplace = stats.laplace(mu, scale)
        density = laplace.logpdf(y)
        expected = {
            "censored": np.choose(
                np.arange(30) % 3, [laplace.logcdf(y), density, laplace.logsf(y)]
            ),
            "truncated": density - np.log(laplace.sf(-3) - laplace.sf(6)),
            "constrained": density - laplace.logsf(-3),
            "weighted": density * data["n"],
        }[response.partition("(")[0]]
        np.testing.assert_allclose(found, exponents * expected, rtol=1e-6, atol=1e-9)
