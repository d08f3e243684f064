"""The rest of a Bambi and ArviZ script works, and other families are left alone."""

import copy
import importlib
import inspect
import pickle

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import SAVED, SHORT, classic, draws, line, run_python, weights_of
from scipy import stats

import bambi_pzy
from bambi_pzy import PZY, weight_table


def test_other_families_behave_as_before_the_import():
    code = """
import warnings, bambi as bmb, numpy as np, pandas as pd
rng = np.random.default_rng(0)
data = pd.DataFrame({"x": rng.uniform(1, 2, 30), "y": rng.normal(size=30)})
def run():
    model = bmb.Model("y ~ np.log(x)", data, family="t")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        idata = model.fit(50, 50, chains=1, random_seed=1, quiet=True, nuts_sampler_kwargs={})
        model.predict(idata, kind="response", random_seed=1, sample_new_groups=False)
    places = {(w.filename, w.lineno) for w in caught if w.category is FutureWarning}
    return str(model), places, idata.posterior_predictive["y"].values.tolist(), list(idata.children)
before = run()
import bambi_pzy
assert "<string>" in dict(before[1]) and run() == before
print("same")
"""
    assert "same" in run_python(code)


def test_methods_keep_their_signatures_and_survive_a_reload(model):
    importlib.reload(bambi_pzy)
    assert "inference_method" in inspect.signature(bmb.Model.fit).parameters
    assert "draws" in model.fit.__doc__
    assert str(model).count("Weights:") == 1


def test_an_unsupported_bambi_is_refused():
    code = """
import bambi
bambi.__version__ = "0.23.0"
try:
    import bambi_pzy
except ImportError as error:
    print(error)
"""
    assert "works with Bambi 0.22, but Bambi 0.23.0 is installed" in run_python(code)


def test_print_shows_the_weights():
    model = classic("hbk", PZY(k=3, method="quadrant"))
    count = (weights_of(model) < 1).sum()
    assert f"method = quadrant, k = 3; {count} of 75 rows down-weighted, 14 below 0.5" in str(model)
    assert repr(model) == str(model)


def test_the_published_graph_has_scale_sigma_over_w(stars):
    model = classic("stars_cyg", PZY(adjust=False))
    model.fit(random_seed=1)
    graph = model.backend.model
    point = graph.initial_point()
    outputs = graph.replace_rvs_by_values([graph["mu"], graph["sigma"]])
    mu, sigma = graph.compile_fn(outputs, inputs=graph.value_vars)(point)
    expected = stats.laplace.logpdf(stars["log_light"], mu, sigma / weights_of(model)).sum()
    assert graph.compile_logp(graph.observed_RVs)(point) == pytest.approx(expected)
    assert "Laplace" in model.graph().source
    assert set(model.plot_priors(draws=100).data.data_vars) == {"Intercept", "log_te", "sigma"}


def test_default_priors_ignore_a_wild_row():
    def scales(data):
        model = bmb.Model("y ~ x", data, family="pzy")
        priors = [term.prior for term in model.parameters["mu"].terms.values()]
        return [float(prior.args["sigma"]) for prior in (*priors, model.parameters["sigma"].prior)]

    data = line(500)
    spread = data["y"].std()
    assert scales(data) == pytest.approx(
        [2.5 * spread, 2.5 * spread / data["x"].std(), spread], rel=0.15
    )
    assert scales(pd.concat([data, data[:1] * 1e9])) == pytest.approx(scales(data), rel=0.02)


def test_set_priors_and_aliases(model):
    default = str(model.parameters["mu"].terms["log_te"].prior)
    model.set_priors({"log_te": bmb.Prior("Normal", mu=-2, sigma=0.001)})
    model.set_alias({"log_te": "slope", "sigma": "s", "log_light": "light", "mu": "m"})
    idata = model.fit(random_seed=1, idata_kwargs={"log_likelihood": True})
    model.predict(idata, kind="response")
    assert draws(idata, "slope").mean() == pytest.approx(-2, abs=0.001)
    assert set(idata.posterior.data_vars) == {"Intercept", "slope", "s", "m"}
    assert "light" in idata.log_likelihood
    assert "light" in idata.posterior_predictive
    model.set_priors({"log_te": None})
    assert str(model.parameters["mu"].terms["log_te"].prior) == default


def test_interpret(stars, model, idata):
    slope = draws(idata, "log_te").mean()
    table = bmb.interpret.predictions(model, idata, {"log_te": [4.0, 4.5]}).summary
    assert np.diff(table["estimate"]) == pytest.approx([slope / 2])
    table = bmb.interpret.comparisons(model, idata, {"log_te": [4.0, 5.0]}).summary
    assert table["estimate"].mean() == pytest.approx(slope)
    table = bmb.interpret.slopes(model, idata, {"log_te": 4.0}).summary
    assert table["estimate"].mean() == pytest.approx(slope, rel=1e-4)
    bands = bmb.interpret.predictions(
        model, idata, {"log_te": [3.5, 4.4]}, target="log_light"
    ).summary
    far, near = np.diff(bands.filter(regex="lower|upper"), axis=1).ravel()
    assert far > 3 * near


def test_interpret_plots():
    model = bmb.Model("y ~ x * g", line().assign(g=list("ab") * 50), family="pzy")
    idata = model.fit(random_seed=1)
    for plot in (
        bmb.interpret.plot_predictions(model, idata, ["x", "g"]),
        bmb.interpret.plot_comparisons(model, idata, "g", "x"),
        bmb.interpret.plot_slopes(model, idata, "x", "g"),
    ):
        figure = plot.plot()._figure if hasattr(plot, "plot") else plot
        assert figure.axes[0].has_data()


def test_arviz(model, idata):
    model.compute_log_likelihood(idata)
    model.compute_log_prior(idata)
    model.predict(idata, kind="response", random_seed=1)
    names = ["Intercept", "log_te", "sigma"]
    assert az.summary(idata, var_names=names, round_to="none")["r_hat"].max() < 1.01
    assert not az.diagnose(idata, var_names=names)
    assert az.psense_summary(idata, var_names=names)["prior"].max() < 0.1
    pit = az.loo_pit(idata)["log_light"]
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    loo = az.loo(idata, pointwise=True)
    for collection in (
        az.plot_compare(az.compare({"a": idata, "b": idata})),
        az.plot_khat(loo),
        az.plot_loo_pit(idata),
        az.plot_ppc_dist(idata),
        az.plot_ppc_pit(idata),
        az.plot_rank(idata, var_names=names),
        az.plot_energy(idata),
    ):
        assert any(ax.has_data() for ax in collection.viz["figure"].item().axes)


def test_a_subclass_and_a_local_function():
    class Mine(bmb.Model):
        def fit(self, **kwargs):
            return super().fit(draws=150, **kwargs)

        def predict(self, idata):
            return bmb.Model.predict(self, idata, inplace=False)

    def half(values):
        return values / 2

    model = Mine("y ~ half(x)", line(500), family="pzy")
    idata = model.predict(model.fit(random_seed=1))
    assert idata.posterior["mu"].shape == (4, 150, 500)
    assert draws(idata, "half(x)").mean() == pytest.approx(2, abs=0.3)


def test_a_subclass_may_call_bambis_fit_by_name():
    class Mine(bmb.Model):
        def fit(self, **kwargs):
            return bmb.Model.fit(self, **kwargs)

    model = Mine("y ~ x", line(), family="pzy")
    idata = model.fit(idata_kwargs={"log_likelihood": True}, **SHORT)
    fair = model.compute_log_likelihood(idata, inplace=False)
    xr.testing.assert_equal(idata.log_likelihood["y"], fair.log_likelihood["y"])
    assert idata.posterior.attrs["pzy_k"] == 2
    assert type(model).__name__ == "Mine"
    assert type(type(model)("y ~ x", line(), family="t")) is Mine


def test_a_copy_fits_as_the_original(model, idata):
    twin = copy.copy(model)
    np.testing.assert_array_equal(draws(twin.fit(random_seed=1), "log_te"), draws(idata, "log_te"))
    assert twin.data is model.data
    assert type(type(model)("y ~ x", line(), family="t")) is bmb.Model


def test_one_family_serves_two_tables():
    family = PZY(k=3)
    first = classic("hbk", family)
    before = weights_of(first)
    second = classic("animals", first.family)
    assert (len(weights_of(second)), second.family.k, second.family is family) == (28, 3, False)
    np.testing.assert_array_equal(weights_of(first), before)


def test_editing_a_table_or_a_fit_later_does_not_reach_the_model(stars, model, idata):
    before = weight_table(model)
    stars.loc[0, :] = 100.0
    idata.observed_data["log_light"].values[:] = 0
    idata.constant_data["pzy_weight"].values[:] = 0
    pd.testing.assert_frame_equal(weight_table(model), before)
    np.testing.assert_array_equal(draws(model.fit(random_seed=1), "log_te"), draws(idata, "log_te"))


def test_cloudpickle(tmp_path, idata):
    # A script, because Bambi pickles its caller's variables and pytest's cannot be pickled.
    save = """
import bambi as bmb, bambi_pzy, cloudpickle, pathlib
class Mine(bmb.Model):
    pass
def make(kind=bmb.Model):
    return kind("log_light ~ log_te", bambi_pzy.load_data("stars_cyg"), family="pzy")
models = [make(), make(), make(), make(Mine)]
models[1].build()
def with_calls(power=2):
    data = bambi_pzy.load_data("stars_cyg").assign(g=[*"abcd"] * 11 + [*"abc"])
    formula = bmb.Formula("I(log_light) ~ (I(log_te**power)|C(g))", "sigma ~ I(log_te)")
    return bmb.Model(formula, data, family="pzy")
cloudpickle.dumps(with_calls())
models[2].fit()
pathlib.Path("models.pkl").write_bytes(cloudpickle.dumps(models))
"""
    run_python(save, cwd=tmp_path)
    for twin in pickle.loads((tmp_path / "models.pkl").read_bytes()):
        np.testing.assert_array_equal(
            draws(twin.fit(random_seed=1), "log_te"), draws(idata, "log_te")
        )
        assert "Laplace" in twin.graph().source


@pytest.mark.parametrize("route", ["pzy", "pymc"])
def test_a_saved_fit_serves_a_fresh_model_in_a_new_process(tmp_path, route):
    model = classic("stars_cyg", PZY(k=3))
    idata = model.fit(inference_method=route, **SHORT)
    idata.to_netcdf(tmp_path / "fit.nc")
    code = """
import arviz as az, bambi as bmb, bambi_pzy
data = bambi_pzy.load_data("stars_cyg")
model = bmb.Model("log_light ~ log_te", data, family=bambi_pzy.PZY(k=3))
idata = az.from_netcdf("fit.nc")
model.predict(idata, kind="response", data=data[:5], random_seed=1)
model.compute_log_likelihood(idata)
idata.to_netcdf("used.nc")
"""
    run_python(code, cwd=tmp_path)
    used = xr.load_datatree(tmp_path / "used.nc")
    model.predict(idata, kind="response", data=model.data[:5], random_seed=1)
    model.compute_log_likelihood(idata)
    for group in ("posterior_predictive", "log_likelihood"):
        np.testing.assert_allclose(used[group]["log_light"], idata[group]["log_light"])
    np.testing.assert_array_equal(used.constant_data["pzy_weight"], weights_of(model))
    assert (used.posterior.attrs["pzy_k"], used.posterior.attrs["pzy_method"]) == (3, "mm")


def test_format_1_still_opens(model):
    idata = xr.load_datatree(SAVED / "format_1.nc")
    assert idata.posterior.attrs["pzy_format"] == 1
    scored = model.compute_log_likelihood(idata, inplace=False)
    np.testing.assert_allclose(
        scored.log_likelihood["log_light"], idata.log_likelihood["log_light"]
    )


def test_a_fit_of_other_settings_or_rows_is_refused(stars, model, idata):
    with pytest.raises(ValueError, match="fitted with k=2 and method='mm'"):
        classic("stars_cyg", PZY(k=3)).compute_log_likelihood(idata)
    with pytest.raises(ValueError, match="other values of 'log_light'"):
        bmb.Model("log_light ~ log_te", stars[:30], family="pzy").predict(idata, kind="response")
    flipped = bmb.Model("log_light ~ log_te", stars[::-1], family="pzy")
    scores = [
        m.compute_log_likelihood(idata, inplace=False).log_likelihood for m in (model, flipped)
    ]
    np.testing.assert_allclose(scores[0]["log_light"][..., ::-1], scores[1]["log_light"], atol=1e-8)


def test_other_inference_methods(model):
    with pytest.raises(ValueError, match="curvature"):
        model.fit(inference_method="laplace")
    approximation = model.fit(inference_method="vi", progressbar=False, random_seed=1)
    assert draws(approximation.sample(500), "log_te").mean() == pytest.approx(3.05, abs=0.4)


@pytest.mark.parametrize("level", [0, 1.7e12])
def test_reordered_rows_never_get_one_anothers_saved_weights(level):
    data = line(200).eval("y = 2 * y").round({"y": 0}).eval(f"y = y + {level}")
    first, second = (rows.sort_values("y", kind="stable") for rows in (data, data[::-1]))
    model = bmb.Model("y ~ x", first, family="pzy")
    idata = model.fit(random_seed=1, idata_kwargs={"log_likelihood": True})
    expected = pd.Series(idata.log_likelihood["y"].mean(("chain", "draw")), first.index)
    for rows in (second, data):
        scored = bmb.Model("y ~ x", rows, family="pzy").compute_log_likelihood(idata, inplace=False)
        found = scored.log_likelihood["y"].mean(("chain", "draw"))
        np.testing.assert_allclose(found, expected[rows.index], atol=1e-2)


def test_saved_weights_outlast_a_change_in_the_weighting_rule(stars):
    model = classic("stars_cyg", PZY(adjust=False))
    idata = model.fit(random_seed=1)
    for name in ("pzy_weight", "pzy_predictive_weight"):
        idata.constant_data[name].values[:] = 0.5
    model.compute_log_likelihood(idata)
    posterior = idata.posterior
    scale = 2 * posterior["sigma"].to_numpy()[..., None]
    expected = stats.laplace.logpdf(stars["log_light"], posterior["mu"], scale)
    np.testing.assert_allclose(idata.log_likelihood["log_light"], expected)


@pytest.mark.parametrize("term", ["x:z", "I(x * z)", "poly(x, 1)", "x:h"])
def test_the_graph_gives_each_row_its_own_group_slope(term):
    data = line(60).assign(z=line(60, 1)["x"], g=np.arange(60) % 5, h=np.arange(60) % 2)
    model = bmb.Model(f"y ~ x + (0 + {term}|g)", data, family="pzy")
    model.build()
    name, graph = f"{term}|g", model.backend.model
    level, slope, effects, mu = pm.draw([graph[n] for n in ("Intercept", "x", name, "mu")])
    values = np.ravel(model.parameters["mu"].terms[name].predictor)
    expected = (
        level + slope * (data["x"] - data["x"].median()) + effects.ravel()[data["g"]] * values
    )
    np.testing.assert_allclose(mu, expected)


def test_an_edited_graph_is_sampled_as_it_stands():
    model = bmb.Model("y ~ x", line(), family="pzy")
    model.build()
    with model.backend.model as graph:
        pm.Potential("pull", -1e4 * graph["x"].sum() ** 2)
        pm.Deterministic("double", 2 * graph["sigma"])
    posterior = model.fit(**SHORT).posterior
    assert float(posterior["x"].mean()) == pytest.approx(0, abs=0.02)
    np.testing.assert_allclose(posterior["double"], 2 * posterior["sigma"])
    with pytest.raises(ValueError, match="graph has been edited"):
        model.fit(inference_method="pzy")
