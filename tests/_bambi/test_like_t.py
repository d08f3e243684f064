"""What works under Bambi's `t` works under `pzy`, and what is an error there is one here."""

import tracemalloc

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import QUIET, SHORT, assert_same_posterior, draws, line, weights_of

from bambi_pzy import PZYWarning, k_sensitivity, refit_loo

N = 120
DATA = line(N).assign(
    z=np.cos(np.arange(N)),
    i=np.arange(N) % 3,
    b=np.arange(N) % 2 == 0,
    c=np.arange(N) % 5 < 2,
    g=np.repeat(list("abcd"), N // 4),
    h=list("uv") * (N // 2),
)


def lookup(codes):
    return np.array([1.0, 4.0, 2.0])[codes]


def prior_as_fit(model, draws=50):
    """Draws with a posterior's layout, which take no sampler."""
    model.build()
    names = [v.name for v in model.backend.model.unobserved_RVs if v.name != "mu"]
    prior = model.prior_predictive(2 * draws, names, random_seed=1).prior.to_dataset()
    prior = prior.transpose(..., *(dim for dim in prior.dims if dim.endswith("__factor_dim")))
    chains = [prior.isel(draw=slice(j, None, 2)).assign_coords(draw=range(draws)) for j in (0, 1)]
    return xr.DataTree.from_dict(
        {"posterior": xr.concat(chains, "chain").assign_coords(chain=[0, 1])}
    )


@pytest.mark.parametrize(
    "terms",
    [
        "lookup(i):x",
        "lookup(i) + I(i ** 2):x",
        "I(lookup(i) * x)",
        "np.invert(b) * x",
        "I(b + c)",
        "np.bitwise_and(i, 1):x",
        "bs(x=x, df=4)",
        "bs(df=4, x=x)",
    ],
)
@pytest.mark.parametrize("kinds", [{}, {"i": "Int8", "b": "boolean", "c": "bool[pyarrow]"}])
def test_terms_have_bambis_values(terms, kinds):
    data = DATA.astype(kinds)
    model, other = bmb.Model(f"y ~ {terms}", data, family="pzy"), bmb.Model(f"y ~ {terms}", DATA)
    idata = model.fit(100, chains=1, random_seed=1)
    expected = other.predict(idata, inplace=False).posterior["mu"]
    for rows in (None, data):
        np.testing.assert_allclose(
            model.predict(idata, data=rows, inplace=False).posterior["mu"], expected
        )


def test_a_basis_gets_the_same_weights_by_keyword():
    found, expected = (bmb.Model(f"y ~ bs({a})", DATA, family="pzy") for a in ("df=4, x=x", "x, 4"))
    np.testing.assert_array_equal(weights_of(found), weights_of(expected))


def test_overflow_of_a_column_that_must_stay_an_integer_is_an_error():
    data = DATA.assign(t=10**12 * (1 + DATA["i"]))
    with pytest.raises(ValueError, match=r"'I\(t \*\* 2\)' overflows"):
        bmb.Model("y ~ I(t ** 2) + (1|t)", data, family="pzy")


@pytest.mark.parametrize("route", ["pzy", "pymc"])
@pytest.mark.parametrize(
    ("formula", "aliases", "name"),
    [
        ("y ~ sigma", {}, "sigma"),
        ("y ~ mu", {}, "mu"),
        ("mu ~ x", {}, "mu"),
        ("y ~ draw", {}, "draw"),
        ("y ~ g + g_dim", {}, "g_dim"),
        ("y ~ x + z", {"x": "a", "z": "a"}, "a"),
        ("y ~ x + z", {"x": "z"}, "z"),
        ("y ~ x", {"sigma": "Intercept"}, "Intercept"),
    ],
)
def test_one_name_for_two_things_is_an_error(formula, aliases, name, route):
    data = DATA.assign(**dict.fromkeys(["sigma", "mu", "draw", "g_dim"], DATA["z"]))
    model = bmb.Model(formula, data, family="pzy")
    model.set_alias(aliases)
    with pytest.raises(ValueError, match=f"The name '{name}' would stand for both"):
        model.fit(inference_method=route)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020", periods=N),
        pd.date_range("2020", periods=N, tz="UTC"),
        pd.date_range("2020", periods=4).repeat(N // 4),
        pd.date_range("2020", periods=N).date,
        pd.period_range("2020", periods=N, freq="D"),
        pd.to_timedelta(np.arange(N), "D"),
    ],
)
def test_times_are_named_as_such(times):
    data = DATA.assign(t=times)
    with pytest.raises(ValueError, match=r"'t' holds (dates or times|durations)") as caught:
        bmb.Model("y ~ t", data, family="pzy")
    recipe = str(caught.value).partition("as in ")[2].partition(", or write")[0]
    np.testing.assert_array_equal(eval(recipe), pd.factorize(times)[0])


def test_a_name_with_a_slash_needs_an_alias():
    model = bmb.Model("y ~ I(x / 2)", DATA, family="pzy")
    with pytest.raises(ValueError, match=r"'I\(x / 2\)', since it holds a '/'.*set_alias"):
        model.fit()
    model.set_alias({"I(x / 2)": "half"})
    assert "half" in model.fit().posterior


def test_weights_that_look_like_precisions():
    data = DATA.assign(se=0.2 + 0.02 * DATA["i"], w=0.5 + DATA["i"] / 2)
    with pytest.warns(PZYWarning, match=r"look like precisions.*offset\(np.log\(se\)\)") as caught:
        model = bmb.Model("weighted(y, 1 / se ** 2) ~ x", data, family="pzy")
    assert model.pzy_design.warnings == (str(caught.pop(PZYWarning).message),)
    for counts in ("i", "w"):
        assert not bmb.Model(f"weighted(y, {counts}) ~ x", data, family="pzy").pzy_design.warnings


def test_editing_the_array_behind_a_table_does_not_reach_the_model():
    values = line().to_numpy().copy()
    model = bmb.Model("y ~ x", pd.DataFrame(values, columns=["x", "y"], copy=False), family="pzy")
    idata = model.fit(100, random_seed=1)

    def results():
        table = k_sensitivity(model, [3], draws=100, random_seed=1)
        return table["estimate"], model.compute_log_likelihood(idata, inplace=False).log_likelihood[
            "y"
        ]

    before = results()
    values *= [3, -1]
    for found, expected in zip(results(), before, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_potential_may_exclude_the_pilot():
    data = DATA.eval("y = y + 2 * x")
    below = ("x", lambda x: pm.math.switch(x < 1, 0, -np.inf))
    found = draws(bmb.Model("y ~ x", data, family="pzy", potentials=[below]).fit(**SHORT), "x")
    assert 0.5 < found.mean() < found.max() < 1


def test_a_multivariate_normal_prior_is_its_margins():
    joint = bmb.Prior("MvNormal", mu=np.ones(3), cov=np.eye(3) / 25)
    margins = bmb.Prior("Normal", mu=1, sigma=0.2)
    models = [bmb.Model("y ~ x + g", DATA, family="pzy", priors={"g": p}) for p in (joint, margins)]
    assert_same_posterior(*(model.fit(**QUIET) for model in models))


def test_a_random_walk_prior():
    walk = bmb.Prior("GaussianRandomWalk", sigma=0.05, init_dist=pm.Normal.dist(0, 1), steps=2)
    idata = bmb.Model("y ~ x + g", DATA, family="pzy", priors={"g": walk}).fit(**SHORT)
    assert idata.posterior["g"].diff("g_dim").std() == pytest.approx(0.05, rel=0.15)


def test_tune_none_with_groups():
    model = bmb.Model("y ~ x + (1|g)", DATA, family="pzy")
    idata = model.fit(draws=100, tune=None, **QUIET | {"chains": 1})
    assert idata.posterior.attrs["tuning_steps"] == 400


@pytest.mark.parametrize("terms", ["x + g", "x + (z|g)"])
def test_zero_rows(terms):
    model = bmb.Model(f"y ~ {terms}", DATA, family="pzy")
    idata = prior_as_fit(model)
    model.predict(idata, kind="response", data=DATA[:0])
    model.compute_log_likelihood(idata, data=DATA[:0])
    assert idata.posterior_predictive["y"].shape == idata.log_likelihood["y"].shape == (2, 50, 0)


def test_without_group_effects_their_columns_are_not_needed():
    model = bmb.Model("y ~ x + (z|g)", DATA, family="pzy")
    idata, rows = prior_as_fit(model), pd.DataFrame({"x": [0.0, 8]})
    found, expected = (
        model.predict(idata, "response", new, False, False, random_seed=1).posterior_predictive["y"]
        for new in (rows, rows.assign(z=DATA["z"].median(), g="a"))
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore:'sample_new_groups' is deprecated")
@pytest.mark.parametrize("terms", ["(x|g) + (1|h)", "(0 + C(i)|g) + (1|g:h)", "(poly(z, 2)|C(i))"])
def test_group_effects_are_added_as_bambi_adds_them(terms):
    model, other = (bmb.Model(f"y ~ x + {terms}", DATA, family=name) for name in ("pzy", "t"))
    idata, new = prior_as_fit(model), DATA[::17].copy()
    unseen = new.assign(g=["new", "a", "b", "other"] * 2, h=["u", "w", "v", "v"] * 2)
    for rows in (None, new, unseen):
        found, expected = (
            m.predict(idata, data=rows, inplace=False, sample_new_groups=True, random_seed=1)
            for m in (model, other)
        )
        np.testing.assert_allclose(found.posterior["mu"], expected.posterior["mu"], atol=1e-10)
    if "|g" in terms:
        with pytest.raises(ValueError, match="new groups"):
            model.predict(idata, data=unseen)


def test_group_predictions_need_about_the_size_of_their_result():
    model = bmb.Model("y ~ x + (x|g)", DATA, family="pzy")
    idata, rows = prior_as_fit(model, 200), DATA.iloc[np.arange(20_000) % N]
    tracemalloc.start()
    model.predict(idata, data=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * idata.posterior["mu"].nbytes


def test_refits_keep_the_terms_of_the_whole_table():
    year = np.r_[1999, 2000 + np.arange(N - 1) % 4]  # one fold lacks the first
    data = DATA.assign(year=year, i=np.r_[DATA["i"][1:], 7])  # and the other this level
    model = bmb.Model("y ~ scale(year) + C(x > 0) + C(i) + (1|year)", data, family="pzy")
    quick = {**QUIET, "chains": 1, "draws": 200, "tune": 200}
    result = refit_loo(model, prior_as_fit(model), np.arange(N) // 60, **quick)
    spread = np.abs(DATA["y"] - DATA["y"].median()).mean()
    assert result.elpd / N == pytest.approx(-1 - np.log(2 * spread), abs=0.35)
