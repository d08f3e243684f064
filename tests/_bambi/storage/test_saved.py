"""A saved fit keeps its results, and serves only the model that it was fitted by."""

from dataclasses import replace

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import SAVED, fitted_means, line, weights_of
from scipy import stats

from bambi_pzy import PZY, PZYWarning, calibrate, k_sensitivity, pzy_weights, refit_loo
from bambi_pzy.core.numerics.fingerprint import Fingerprint
from bambi_pzy.core.weighting.weights import compute_weights

FORMAT_1 = SAVED / "format_1.nc"
DATA = line(90).assign(z=np.exp(np.sin(np.arange(90)) * 2), g=list("abc") * 30)
NEW = pd.DataFrame({"x": [0.0, 9, 1], "z": [1.0, 2, 70], "g": list("abc"), "y": [0.0, 3, 5]})


@pytest.fixture(scope="module")
def fit():
    model = bmb.Model("y ~ x + z + g", DATA, family="pzy")
    return model, model.fit(200, random_seed=1)


def change_the_rule(monkeypatch):
    """From now on, models get other weights, another law and other centres."""

    def other_rule(problem, settings):
        result = compute_weights(problem, replace(settings, k=settings.k / 4))
        columns = replace(result.columns, centre=result.columns.centre + 0.1)
        return replace(result, settings=settings, columns=columns)

    monkeypatch.setattr("bambi_pzy._bambi.design.design.compute_weights", other_rule)


def scores(model, idata, data=None):
    group = model.compute_log_likelihood(idata, data, inplace=False).log_likelihood
    return next(iter(group.data_vars.values())).to_numpy()


def test_a_saved_fit_outlasts_a_new_rule_and_any_order(fit, tmp_path, monkeypatch):
    model, idata = fit
    idata.to_netcdf(tmp_path / "fit.nc")
    saved, order = az.from_netcdf(tmp_path / "fit.nc"), np.random.default_rng(0).permutation(90)
    change_the_rule(monkeypatch)
    rounded = DATA.assign(x=np.nextafter(DATA["x"], 9), y=np.nextafter(DATA["y"], -9))
    fresh = bmb.Model("y ~ g + z + x", rounded.iloc[order], family="pzy")
    assert np.abs(weights_of(fresh) - weights_of(model)[order]).max() > 0.1

    np.testing.assert_allclose(scores(fresh, saved), scores(model, idata)[..., order], atol=1e-9)
    np.testing.assert_allclose(scores(fresh, saved, NEW), scores(model, idata, NEW))
    for group, call in {
        "posterior_predictive": lambda m, i: m.predict(i, "response", NEW, False, random_seed=1),
        "log_prior": lambda m, i: m.compute_log_prior(i, inplace=False),
    }.items():
        found, expected = call(fresh, saved)[group], call(model, idata)[group]
        xr.testing.assert_allclose(found.to_dataset(), expected.to_dataset())
    found, expected = (calibrate(*pair).posterior["x"].std() for pair in ((fresh, saved), fit))
    assert float(found) == pytest.approx(float(expected))


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ g", "y ~ poly(x, 2) + bs(z, df=4)"])
def test_any_law_survives_netcdf(formula, family, tmp_path):
    model = bmb.Model(formula, DATA, family=family)
    idata = model.fit(100, random_seed=1)
    idata.to_netcdf(tmp_path / "fit.nc")
    saved, fresh = (
        az.from_netcdf(tmp_path / "fit.nc"),
        bmb.Model(formula, DATA[::-1], family=family),
    )
    np.testing.assert_allclose(scores(fresh, saved, DATA), scores(model, idata, DATA))


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x + z + g", DATA.eval("x = 2 * x"), "other values of 'x' than"),
        ("y ~ x + z + g", DATA.eval("z = z + 0.001"), "other values of 'z' than"),
        ("y ~ x + z + g", DATA.assign(x=np.roll(DATA["x"], 1)), "other rows"),
        ("y ~ x + z + g", DATA.replace({"g": {"c": "d"}}), "other levels of 'g'"),
        ("y ~ x + g", DATA, "with 'z', which the model lacks"),
        ("y ~ 0 + x + z", DATA, "with 'Intercept', 'g', which"),
        ("y ~ x * z + g", DATA, "no draws of 'x:z'"),
        ("y ~ x + z + g + offset(z)", DATA, r"without 'offset\(z\)'"),
        ("weighted(y, n) ~ x + z + g", DATA.assign(n=2), "with 'y', which"),
    ],
)
def test_another_model_refuses_the_fit(fit, formula, data, message):
    other, idata = bmb.Model(formula, data, family="pzy"), fit[1].copy()
    for call in (other.predict, other.compute_log_likelihood, other.compute_log_prior):
        with pytest.raises(ValueError, match=message):
            call(idata)
    xr.testing.assert_identical(idata, fit[1])


def test_an_unknown_format_is_refused(model, idata):
    idata.posterior.attrs["pzy_format"] = 99
    with pytest.raises(ValueError, match=r"pzy_format=99.*Upgrade"):
        model.predict(idata)


def test_bare_draws_serve_only_while_the_weights_are_the_same(fit, monkeypatch):
    model, idata = fit
    bare = xr.DataTree.from_dict({"posterior": idata.posterior.to_dataset()})
    np.testing.assert_array_equal(scores(model, bare), scores(model, idata))
    change_the_rule(monkeypatch)
    with pytest.raises(ValueError, match="lacks the groups"):
        scores(bmb.Model("y ~ x + z + g", DATA, family="pzy"), bare)


def test_rows_are_found_when_rounding_swaps_their_keys():
    rng = np.random.default_rng(0)
    first = rng.normal(size=500)
    rows = {"a": first[None]}
    units = Fingerprint(np.zeros(2), np.ones(2), np.zeros(2), np.zeros((2, 0)))
    rows["b"] = -rows["a"] * np.cos(1) / np.cos(2)  # every first key is zero, up to rounding
    order = rng.permutation(500)
    moved = {name: np.nextafter(values[:, order], 9) for name, values in rows.items()}
    np.testing.assert_array_equal(Fingerprint.of(rows, like=units).find(moved), order)


@pytest.mark.parametrize("order", ["same", "reversed", "sorted"])
@pytest.mark.parametrize("new_rule", [False, True])
def test_format_1_keeps_its_scores_and_means(stars, order, new_rule, monkeypatch):
    idata = xr.load_datatree(FORMAT_1)
    if new_rule:
        change_the_rule(monkeypatch)
    rows = {"same": stars, "reversed": stars[::-1], "sorted": stars.sort_values("log_light")}[order]
    model = bmb.Model("log_light ~ log_te", rows, family="pzy")
    expected = idata.log_likelihood["log_light"].to_numpy()[..., rows.index]
    np.testing.assert_allclose(scores(model, idata), expected)
    means = idata.posterior.to_dataset().mean()
    line = float(means["Intercept"]) + float(means["log_te"]) * rows["log_te"]
    np.testing.assert_allclose(fitted_means(model, idata), line)


def format_2_model(data):
    return bmb.Model(bmb.Formula("y ~ x + g", "sigma ~ z"), data, family="pzy")


# Rounded, and with remote values of x and z, so that every part of the format is in use.
AWKWARD = DATA.round({"y": 0})
AWKWARD.loc[[3, 4], "x"], AWKWARD.loc[5, "z"] = [-999, -998], 1000


@pytest.mark.parametrize("new_rule", [False, True])
def test_format_2_keeps_its_scores(new_rule, monkeypatch):
    idata = xr.load_datatree(FORMAT_1.with_name("format_2.nc"))
    if new_rule:
        change_the_rule(monkeypatch)
    model = format_2_model(AWKWARD[::-1])
    np.testing.assert_allclose(scores(model, idata), idata.log_likelihood["y"][..., ::-1])
    np.testing.assert_allclose(scores(model, idata, NEW), idata["new_rows"]["y"])


def group_model(data):
    """Return a model with a needless term, so that all that format 3 adds is in use."""
    return bmb.Model("y ~ x + (1|g)", data, family="pzy")


@pytest.mark.parametrize("name", ["format_2_groups", "format_3"])
@pytest.mark.parametrize("new_rule", [False, True])
def test_group_fits_keep_their_scores(name, new_rule, monkeypatch):
    idata = xr.load_datatree(FORMAT_1.with_name(f"{name}.nc"))
    if new_rule:
        change_the_rule(monkeypatch)
    model = group_model(DATA[::-1])
    np.testing.assert_allclose(scores(model, idata, NEW), idata["new_rows"]["y"])
    # Format 3 moved each row's draws by one number for a doubtful term, which is no longer done.
    shifts = scores(model, idata) - idata.log_likelihood["y"].to_numpy()[..., ::-1]
    np.testing.assert_allclose(shifts.std(axis=(0, 1)), 0, atol=1e-9)
    np.testing.assert_allclose(shifts, 0, atol=0.1 if name == "format_3" else 1e-9)


# Noise that varies by level and along x, and codes in both x and y: all that format 4 adds.
UNEQUAL = DATA.assign(
    y=DATA["x"] + DATA.eval("(y - x - 1) * exp(x / 2)") * np.resize([5, 1, 1], 90)
)
UNEQUAL.loc[[4, 7], "x"], UNEQUAL.loc[8, "y"] = [-999, -998], 999


@pytest.mark.parametrize("new_rule", [False, True])
def test_format_4_keeps_its_scores(new_rule, monkeypatch):
    idata = xr.load_datatree(FORMAT_1.with_name("format_4.nc"))
    assert idata["pzy"]["law_relative_slopes"].size == 2
    if new_rule:
        change_the_rule(monkeypatch)
    model = bmb.Model("y ~ g + x", UNEQUAL[::-1], family="pzy")
    np.testing.assert_allclose(scores(model, idata), idata.log_likelihood["y"][..., ::-1])
    np.testing.assert_allclose(scores(model, idata, NEW), idata["new_rows"]["y"])


def test_a_fit_opens_although_the_default_noise_has_changed():
    data = DATA.round({"y": 0})
    model = bmb.Model("y ~ x", data, family=PZY(noise="laplace"))
    idata, default = model.fit(100, random_seed=1), bmb.Model("y ~ x", data, family="pzy")
    assert "Normal noise" in str(default)
    np.testing.assert_array_equal(scores(default, idata), scores(model, idata))


def test_format_1_tells_rows_apart_in_tables_sorted_by_a_tied_response():
    data = line(200).eval("y = 2 * y").round({"y": 0})
    first, second = (rows.sort_values("y", kind="stable") for rows in (data, data[::-1]))
    model = bmb.Model("y ~ x", first, family=PZY(adjust=False))
    idata = model.fit(100, random_seed=1)
    expected = pd.Series(scores(model, idata).mean(axis=(0, 1)), first.index)
    del idata["pzy"], idata.posterior.attrs["pzy_adjust"]
    idata.posterior.attrs["pzy_format"] = 1
    for rows in (first, second):
        found = scores(bmb.Model("y ~ x", rows, family="pzy"), idata).mean(axis=(0, 1))
        np.testing.assert_allclose(found, expected[rows.index], atol=1e-2)


def test_format_1_is_checked_as_far_as_it_can_be(stars, monkeypatch):
    idata = xr.load_datatree(FORMAT_1)
    for formula, data, message in [
        ("log_light ~ log_te", stars.eval("log_te = 2 * log_te"), "other predictors"),
        ("log_light ~ 1", stars, "'log_te', which the model lacks"),
        ("log_light ~ np.exp(log_te)", stars, "no draws of"),
        ("log_light ~ log_te", stars[1:], "other values of 'log_light'"),
    ]:
        with pytest.raises(ValueError, match=message):
            bmb.Model(formula, data, family="pzy").predict(idata)
    change_the_rule(monkeypatch)
    with pytest.warns(PZYWarning, match="does not hold its default priors"):
        bmb.Model("log_light ~ log_te", stars, family="pzy").compute_log_prior(idata)


def test_the_log_prior_follows_priors_set_after_the_fit(model, idata):
    model.set_priors({"log_te": bmb.Prior("Normal", mu=1, sigma=2)})
    model.compute_log_prior(idata)
    expected = stats.norm.logpdf(idata.posterior["log_te"], 1, 2)
    np.testing.assert_allclose(idata.log_prior["log_te"], expected)


def test_arviz_does_not_take_the_weights_for_a_predictor(stars, model, idata):
    model.predict(idata, kind="response", random_seed=1)
    np.testing.assert_array_equal(idata.constant_data["pzy_weight"], weights_of(model))
    with pytest.raises(ValueError, match="x and y"):
        az.plot_lm(idata)
    idata.constant_data["log_te"] = xr.DataArray(stars["log_te"].to_numpy(), dims="__obs__")
    (ax,) = az.plot_lm(idata).viz["figure"].item().axes
    assert ax.get_xlabel() == "log_te"


def test_trust_leverage_reaches_every_computation_of_weights(monkeypatch):
    seen = []

    def spy(problem, settings):
        seen.append(settings.trust_leverage)
        return compute_weights(problem, settings)

    monkeypatch.setattr("bambi_pzy._bambi.design.design.compute_weights", spy)
    model = bmb.Model("y ~ x", DATA, family=PZY(trust_leverage=True))
    idata = model.fit(100, random_seed=1)
    k_sensitivity(model, [1, 3], draws=100)
    refit_loo(model, idata, 2, draws=100)
    assert seen == [True] * 5
    assert pzy_weights(DATA["x"], DATA["y"], trust_leverage=True).trust_leverage
    assert "trust_leverage" in str(model)
    assert repr(model.family) == "PZY(k=2.0, method='mm', trust_leverage=True)"
    with pytest.raises(ValueError, match="trust_leverage=True, but"):
        bmb.Model("y ~ x", DATA, family="pzy").predict(idata)
