"""Models with group terms, against the simulated truth and Bambi's NUTS."""

import arviz as az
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
    fitted_means,
    grouped,
    line,
    moved,
    weights_of,
)

from bambi_pzy import weight_table


def assert_covers(idata, name, truth):
    assert abs(draws(idata, name).mean() - truth) < 3.5 * draws(idata, name).std()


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


def test_the_tree_and_the_posterior_are_those_of_nuts():
    data = grouped([8] * 9).eval("y = y - 0.9 * effect")
    data = data.assign(f=np.resize(list("abc"), 72), h=np.resize(list("uvwx"), 72), n=[1, 2] * 36)
    sd = bmb.Prior("Gamma", alpha=4, beta=[4, 8])
    priors = {"f|h": bmb.Prior("Normal", mu=0, sigma=sd)}
    model = bmb.Model("weighted(y, n) ~ x + (x|g) + (f|h)", data, family="pzy", priors=priors)
    model.set_alias({"x|g": "slope", "sigma": "s"})
    ours = model.fit(omit_offsets=False, random_seed=1)
    nuts = model.fit(omit_offsets=False, inference_method="nutpie", target_accept=0.95, **QUIET)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, nuts)
    for name, theirs in nuts.posterior.data_vars.items():
        assert ours.posterior[name].dims == theirs.dims
        for dim in theirs.dims[2:]:
            assert list(ours.posterior[dim].values) == list(theirs[dim].values)
