"""Group effects, scale formulas and modified responses, against the simulated truth."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, SHORT, assert_same_posterior, draws, fitted_means, line, weights_of
from scipy import stats

import bambi_pzy
from bambi_pzy import weight_table
from bambi_pzy.core.noise import Laplace
from bambi_pzy.core.response import Response


def grouped(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    data = line(len(g), seed + 100).assign(g=g, effect=8 * rng.normal(size=len(sizes))[g])
    return data.assign(y=data["y"] + data["effect"], bad=rng.random(len(g)) < 0.08)


def moved(data):
    return data.assign(x=data["x"] + 10 * data["bad"])


def assert_covers(idata, name, truth):
    assert abs(draws(idata, name).mean() - truth) < 3.5 * draws(idata, name).std()


def assert_usable(model, idata):
    """Prediction, LOO and the plots work."""
    model.compute_log_likelihood(idata)
    assert np.isfinite(az.loo(idata).elpd)
    model.predict(idata, kind="response", data=model.data[:3])
    assert np.isfinite(next(iter(idata.posterior_predictive.data_vars.values()))).all()
    for plot in (bambi_pzy.plot_fit, bambi_pzy.plot_influence):
        assert plot(model, idata).has_data()
    assert bambi_pzy.plot_outlier_map(model).has_data()


def test_group_intercepts(family):
    data = moved(grouped([20] * 15))
    model = bmb.Model("y ~ x + (1|g)", data, family=family)
    weights = weight_table(model)["weight"]
    assert weights.groupby(data["g"]).median().min() > 0.7
    assert weights[data["bad"]].max() < 0.2
    idata = model.fit(**QUIET)
    assert draws(idata, "x").mean() == pytest.approx(1, abs=0.25)
    assert draws(idata, "1|g_sigma").mean() == pytest.approx(data["effect"].std(), rel=0.25)
    assert az.ess(idata)["Intercept"] > 400
    assert_usable(model, idata)

    new = pd.DataFrame({"x": 0.0, "g": [0, 99]})
    with pytest.warns(FutureWarning):
        model.predict(idata, kind="response", data=new, sample_new_groups=True, random_seed=1)
    known, unknown = idata.posterior_predictive["y"].std(("chain", "draw"))
    assert known < 2 < 4 < unknown


def test_groups_of_one_to_three_rows():
    data = grouped([1, 2, 3] * 15)
    wild = [0, 1, 3]  # one in a group of each size
    data.loc[wild, "y"] += [1e6, 200, 15]
    model = bmb.Model("y ~ x + (1|g)", data, family="pzy")
    weights = weights_of(model)
    assert weights[wild].max() < 0.1
    assert np.mean(np.delete(weights, wild) < 0.5) < 0.08
    idata = model.fit(**SHORT)
    assert_covers(idata, "x", 1)
    assert draws(idata, "1|g_sigma").mean() == pytest.approx(data["effect"].std(), rel=0.25)


def test_one_group_far_from_similar_ones_keeps_its_weight():
    data = grouped([10] * 15).eval("y = y - effect + 60 * (g == 0)")
    assert np.median(weights_of(bmb.Model("y ~ x + (1|g)", data, family="pzy"))[:10]) > 0.9


def test_leverage_hidden_by_the_spread_between_groups():
    data = grouped([20] * 15)
    shift = 10 * np.random.default_rng(5).normal(size=15)[data["g"]]
    data = moved(data.assign(x=data["x"] + shift, y=data["y"] + shift))
    weights = weights_of(bmb.Model("y ~ x + (1|g)", data, family="pzy"))
    assert weights[data["bad"]].max() < 0.2
    assert np.mean(weights[~data["bad"]] < 0.5) < 0.1


@pytest.mark.parametrize("terms", ["(x|g) + (1|h)", "(x|g) + (1|g:h)"])
def test_slopes_with_crossed_and_nested_groups(terms):
    data, rng = grouped([30] * 10), np.random.default_rng(3)
    data["h"] = np.resize(list("abc"), 300)
    cell = pd.factorize(data["h"] + (data["g"].astype(str) if "g:h" in terms else ""))[0]
    slopes = 1.5 * rng.normal(size=10)
    data["y"] += slopes[data["g"]] * data["x"] + 4 * rng.normal(size=30)[cell]
    truth = data["y"] - (line(300, 100).eval("y - x - 1"))
    data["y"] += 25 * data["bad"]
    model = bmb.Model(f"y ~ x + {terms}", data, family="pzy")
    weights = weights_of(model)
    assert weights[data["bad"]].max() < 0.1
    assert np.mean(weights[~data["bad"]] < 0.5) < 0.08
    idata = model.fit(**SHORT)
    assert_covers(idata, "x", 1 + slopes.mean())
    assert np.abs(fitted_means(model, idata) - truth).mean() < 0.55


def test_group_priors_and_weights_follow_the_units_not_a_wild_row():
    data = grouped([10] * 10)
    wild = data.assign(y=data["y"].mask(data.index == 0, 1e12))
    scaled = wild.assign(y=wild["y"] * 1e6, x=wild["x"] / 1e3)[::-1]
    models = [bmb.Model("y ~ x + (x|g)", frame, family="pzy") for frame in (data, wild, scaled)]
    a, b, c = (
        float(m.parameters["mu"].terms["x|g"].prior.args["sigma"].args["sigma"]) for m in models
    )
    assert b == pytest.approx(a, rel=0.1)
    assert c == pytest.approx(b * 1e9)
    np.testing.assert_allclose(weights_of(models[2])[::-1], weights_of(models[1]), atol=1e-5)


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
        tail = stats.laplace(idata.posterior["mu"], scale).sf
        assert stats.kstest((tail(found) / tail(-0.5))[0, :50].ravel(), "uniform").pvalue > 0.001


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
def test_the_graphs_modified_likelihoods_match_scipy(response):
    data = line(30).assign(status=["left", "none", "right"] * 10, n=np.arange(30) % 4)
    model = bmb.Model(f"{response} ~ x", data, family="pzy", priors={"sigma": 0.7})
    model.build()
    graph, y = model.backend.model, data["y"].to_numpy()
    outputs = [
        *graph.replace_rvs_by_values([graph["mu"]]),
        *graph.logp(graph.observed_RVs, sum=False),
    ]
    evaluate = graph.compile_fn(outputs, inputs=graph.value_vars)
    for shift in (0, 8, -25):  # the last two put many centres beyond the bounds
        mu, found = evaluate({name: value + shift for name, value in graph.initial_point().items()})
        laplace = stats.laplace(mu, 0.7 / weights_of(model))
        density = laplace.logpdf(y)
        expected = {
            "censored": np.choose(
                np.arange(30) % 3, [laplace.logcdf(y), density, laplace.logsf(y)]
            ),
            "truncated": density - np.log(laplace.sf(-3) - laplace.sf(6)),
            "constrained": density - laplace.logsf(-3),
            "weighted": density * data["n"],
        }[response.partition("(")[0]]
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)
