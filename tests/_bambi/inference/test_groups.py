"""Models with group terms, against the simulated truth and Bambi's NUTS."""

import re
import signal
import threading
import warnings
from functools import partial

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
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
from scipy_law import Law

from bambi_pzy import PZY, refit_loo, weight_table

HALF = bmb.Prior("HalfNormal", sigma=2)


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
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sample_new_groups")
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


@pytest.mark.parametrize("formula", ["y ~ 0 + scale(x) + (1|g)", "y ~ 1 + (f|g)"])
def test_few_common_columns_give_the_same_weights_in_any_order(formula):
    data = grouped([60] * 4).assign(f=pd.Categorical(np.arange(240) % 60))
    first, second = (bmb.Model(formula, rows, family="pzy") for rows in (data, data[::-1]))
    np.testing.assert_allclose(weights_of(first), weights_of(second)[::-1], atol=1e-6)
    assert np.mean(weights_of(first) < 0.5) < 0.05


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
    # The sd of four levels has a long tail, which a short run of NUTS does not reach.
    long = {"draws": 4000, "target_accept": 0.95, "omit_offsets": False}
    nuts = model.fit(inference_method="nutpie", **long, **QUIET)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, nuts)
    for name, theirs in nuts.posterior.data_vars.items():
        assert ours.posterior[name].dims == theirs.dims
        for dim in theirs.dims[2:]:
            assert list(ours.posterior[dim].values) == list(theirs[dim].values)


def mild(sizes=(8,) * 9, sd=0.8):
    data = grouped(list(sizes))
    return data.assign(y=data["y"] - (1 - sd / 8) * data["effect"])


def test_conflicting_priors_aliases_and_the_centred_form_agree_with_nuts():
    data = mild(sd=2).assign(h=np.resize(list("uv"), 72))
    sd = bmb.Prior("LogNormal", mu=-1.5, sigma=0.1)
    priors = {
        "x": bmb.Prior("Laplace", mu=-1, b=0.02),
        "Intercept": bmb.Prior("Normal", mu=4, sigma=0.2),
        "sigma": bmb.Prior("Exponential", lam=10),
        "1|g": bmb.Prior("Normal", mu=0, sigma=sd),
        "1|g:h": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("InverseGamma", mu=1, sigma=0.2)),
    }
    model = bmb.Model(
        "y ~ x + (1|g) + (1|g:h)", data, family="pzy", priors=priors, noncentered=False
    )
    model.set_alias({"1|g": "school", "sigma": "tau"})
    ours = model.fit(omit_offsets=False, random_seed=1)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, model.fit(omit_offsets=False, inference_method="nutpie", **QUIET))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"priors": {"1|g": bmb.Prior("Laplace", mu=0, b=HALF)}}, "prior of '1|g'"),
        ({"priors": {"1|g": bmb.Prior("Normal", mu=1, sigma=HALF)}}, "prior of '1|g'"),
        ({"priors": {"1|g": bmb.Prior("Normal", mu=HALF, sigma=1)}}, "prior of '1|g'"),
        ({"priors": {"1|g": bmb.Prior("Normal", sigma=bmb.Prior("Uniform"))}}, "'1|g_sigma'"),
        ({"potentials": [("x", abs)]}, "potentials"),
    ],
)
def test_what_needs_nuts_says_why(arguments, reason):
    model = bmb.Model("y ~ x + (1|g)", mild(), **{"family": "pzy"} | arguments)
    with pytest.raises(ValueError, match=re.escape(reason)):
        model.fit(inference_method="pzy")


def test_flat_normal_noise_with_flat_priors_is_weighted_least_squares():
    data, flat = line(noise="t2"), {"Intercept": bmb.Prior("Flat"), "x": bmb.Prior("Flat")}
    model = bmb.Model("y ~ x", data, family=PZY(noise="normal"), priors=flat)
    idata = model.fit(random_seed=1, inference_method="pzy")
    expected = np.polyfit(data["x"], data["y"], 1, w=weights_of(model))
    found = [draws(idata, name).mean() for name in ("x", "Intercept")]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_no_group_effect_gives_a_small_sd():
    idata = bmb.Model("y ~ 1 + (1|g)", mild([3] * 400, 0).eval("y = y - x"), family="pzy").fit(
        **QUIET
    )
    assert np.quantile(draws(idata, "1|g_sigma"), 0.025) < 0.03


def test_a_saved_fit_scores_the_same_in_any_row_order(tmp_path):
    data = mild()
    model = bmb.Model("y ~ x + (x|g)", data, family="pzy")
    idata = model.fit(**QUIET)
    idata.to_netcdf(tmp_path / "fit.nc")
    loaded = xr.open_datatree(tmp_path / "fit.nc").load()
    bmb.Model("y ~ x + (x|g)", data[::-1], family="pzy").compute_log_likelihood(loaded)
    model.compute_log_likelihood(idata)
    np.testing.assert_allclose(loaded.log_likelihood["y"][..., ::-1], idata.log_likelihood["y"])


@pytest.mark.parametrize("formula", ["y ~ x + (1|g)", "y ~ x + C(g)"])
def test_cores_do_not_change_the_draws_and_ctrl_c_stops_the_chains(formula):
    model = bmb.Model(formula, mild([4] * 70), family="pzy")
    fits = [model.fit(50, 50, cores=cores, random_seed=1) for cores in (1, 2)]
    xr.testing.assert_equal(*(fit.posterior.to_dataset() for fit in fits))
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(tune=10**7, chains=2, progressbar=False)  # minutes, if the chains ran on
    assert not [thread for thread in threading.enumerate() if "ThreadPool" in thread.name]


@pytest.mark.parametrize("share", [0.2, 0.3])
def test_a_cluster_hidden_by_the_spread_between_groups(share):
    data = grouped([50] * 20, seed=1)
    bad = np.random.default_rng(1).random(1000) < share
    x = data["x"].mask(bad, 3 + 0.3 * data["x"])
    data = data.assign(x=x, y=data["y"] + x - data["x"] + 15 * bad)
    idata = bmb.Model("y ~ x + (1|g)", data, family="pzy").fit(**QUIET)
    assert draws(idata, "x").mean() == pytest.approx(1, abs=0.15)


def test_leaving_out_groups_matches_real_refits_and_quadrature():
    data = grouped([6] * 5).assign(n=np.resize([1, 2, 0], 30), x=np.sin(np.arange(30)))  # none far
    wide = bmb.Prior("Normal", mu=0, sigma=10)
    sd = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Gamma", mu=6, sigma=1))
    given = {"priors": {"Intercept": wide, "x": wide, "sigma": HALF, "1|g": sd}}
    make = partial(bmb.Model, "weighted(y, n) ~ x + (1|g)", center_predictors=False, **given)
    family = PZY(trust_leverage=True)  # so that every predictive weight is 1
    model = make(data, family=family)
    found = refit_loo(model, model.fit(**QUIET), data["g"].to_numpy(), random_seed=1)
    assert found.n_folds == 5

    expected, z = [], np.linspace(-6, 6, 801)[:, None]
    for g, held in data.groupby("g"):
        fit = make(data[data["g"] != g], family=family).fit(**QUIET)
        a, b, sigma, tau = (draws(fit, name) for name in ("Intercept", "x", "sigma", "1|g_sigma"))
        for x, y, n in held[["x", "y", "n"]].to_numpy():
            density = (Law.of(fit).pdf((y - a - b * x - tau * z) / sigma) / sigma) ** n
            expected.append(
                np.log(np.average(density.mean(axis=1), weights=np.exp(-(z[:, 0] ** 2) / 2)))
            )
    np.testing.assert_allclose(found.elpd_i, expected, atol=0.12)


def test_leaving_out_groups_by_nuts_gives_the_same_scores():
    data = mild([5] * 12, 4).assign(half=np.repeat(["a", "b"], 30), n=[1, 2] * 30)
    model = bmb.Model("weighted(y, n) ~ x + (1|g)", data, family="pzy")
    idata = model.fit(**QUIET)
    # A remote group's score rests on the tail of the sd, which takes long runs.
    folds = data["half"].to_numpy()
    ours = refit_loo(model, idata, folds, draws=20_000, random_seed=1)
    nuts = refit_loo(model, idata, folds, inference_method="nutpie", draws=4000, **QUIET)
    np.testing.assert_allclose(nuts.elpd_i, ours.elpd_i, atol=0.2)


def test_bad_columns_as_folds():
    data = mild().assign(same=1, gaps=[np.nan, 1, 2] * 24)
    model = bmb.Model("y ~ x + C(g)", data, family="pzy", priors={"C(g)": bmb.Prior("Flat")})
    idata = model.fit(**QUIET)
    for name, cause in {
        "school": "must name a column",
        "same": "only one value",
        "gaps": "missing in 24 rows",
        "g": "flat prior",
    }.items():
        with pytest.raises(ValueError, match=cause):
            refit_loo(model, idata, name)
