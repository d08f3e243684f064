"""`PZY(quantile=q)`, from the model to every result."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import (
    QUIET,
    SAVED,
    assert_same_posterior,
    assert_usable,
    classic,
    draws,
    fitted_means,
    line,
    quantile_regression,
)
from scipy import stats

import bambi_pzy
from bambi_pzy import PZY, PZYWarning


def model_of(data, q, formula="y ~ x", **arguments):
    return bmb.Model(formula, data, family=PZY(quantile=q), **arguments)


def estimates(model):
    table = bambi_pzy.summary(model, model.fit(**QUIET)).coefficients
    return table["estimate"].to_numpy(), table["sd"].to_numpy()


@pytest.fixture(scope="module")
def fit():
    model = model_of(line(300, noise="exponential"), 0.9)
    return model, model.fit(**QUIET)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_engel_agrees_with_linear_programming(q):
    data = bambi_pzy.load_data("engel")
    model = model_of(data, q, "foodexp ~ income")
    (mean, sd), rows = estimates(model), bambi_pzy.weight_table(model)
    weights = (rows["weight"] / rows["scale"]).to_numpy()
    exact = quantile_regression(data["income"], data["foodexp"].to_numpy(), weights, q)
    assert (np.abs(mean[:2] - exact) < 0.5 * sd[:2]).all()


def test_the_posterior_is_that_of_scipys_density():
    data, q, sigma = line(60, noise="exponential"), 0.9, 0.8
    model = model_of(data, q, "y ~ 1", priors={"Intercept": bmb.Prior("Flat"), "sigma": sigma})
    scale = sigma * np.exp(-(stats.norm.ppf(q) ** 2) / 2) / (2 * np.sqrt(q * (1 - q)))
    grid, y = np.linspace(0, 12, 3000), data["y"].to_numpy()
    logs = stats.laplace_asymmetric.logpdf(y, np.sqrt(q / (1 - q)), grid[:, None], scale)
    mass = np.exp(logs @ model.pzy_design.likelihood.exponents).cumsum()
    shares = np.interp(draws(model.fit(4000, **QUIET), "Intercept"), grid, mass / mass[-1])
    assert stats.kstest(shares, "uniform").statistic < 0.025


@pytest.mark.parametrize("scale", [(), ("sigma ~ x",)], ids=["paths", "sweeps"])
def test_our_samplers_agree_with_nuts(scale):
    data = line(150).eval("y = x + (y - x) * exp(x / 3)").assign(n=np.arange(150) % 3 + 1)
    data.loc[:5, "y"] = 999
    model = model_of(data, 0.85, bmb.Formula("weighted(y, n) ~ x", *scale))
    ours = model.fit(2000, **QUIET)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, model.fit(2000, inference_method="nutpie", **QUIET))


def test_the_samplers_agree_on_a_wide_factor(monkeypatch):
    data = line(900).assign(g=pd.Categorical(np.arange(900) % 70))
    model = model_of(data, 0.75, "y ~ x + g")
    sweeps = model.fit(**QUIET)
    monkeypatch.setattr("bambi_pzy.core.sampling.sampler.FEWEST_WIDE", 999)
    paths = model.fit(**QUIET)
    assert "step_size" in set(paths.sample_stats.data_vars) - set(sweeps.sample_stats.data_vars)
    assert_same_posterior(sweeps, paths)


def test_a_quantile_mirrors_its_complement():
    data = line(400, noise="lognormal")
    (mean, sd), (mirrored, other) = map(
        estimates, (model_of(data, 0.9), model_of(data.eval("y = -y"), 0.1))
    )
    assert (np.abs(mean - mirrored * [-1, -1, 1]) < 0.12 * sd).all()
    np.testing.assert_allclose(sd, other, rtol=0.1)


@pytest.mark.filterwarnings("ignore:.* rows lie far from the others")
def test_intervals_cover_despite_wrong_rows():
    covered, truth = [], np.array([1 + stats.lognorm.ppf(0.9, 1), 1])
    for seed in range(60):
        data = line(400, seed, "lognormal")
        data.loc[:29, "y"], data.loc[30:59, "x"] = 999999, -999
        idata = model_of(data, 0.9).fit(500, **QUIET | {"chains": 1})
        ranks = [
            np.mean(draws(idata, name) < t)
            for name, t in zip(("Intercept", "x"), truth, strict=True)
        ]
        covered.append(np.abs(np.subtract(ranks, 0.5)) < 0.4)
    assert np.mean(covered) == pytest.approx(0.8, abs=0.1)


def test_a_spline_with_an_offset_follows_the_quantile():
    data = line(3000).eval("o = 5 * cos(7 * x)").eval("y = y + o + sin(x)")
    model, new = model_of(data, 0.9, "y ~ bs(x, df=6) + offset(o)"), data[data["x"].abs() < 2]
    truth = new.eval("1 + x + o + sin(x)") + stats.norm.ppf(0.9)
    assert np.abs(fitted_means(model, model.fit(200, **QUIET), new) - truth).mean() < 0.1


def test_a_rounded_quantile_does_not_stick():
    data = line(3000).eval("y = y - 0.8 * x").round({"y": 0})
    (level, slope, _), (_, sd, _) = estimates(model_of(data, 0.9))
    assert level == pytest.approx(1 + stats.norm.ppf(0.9), abs=0.15)
    assert abs(slope - 0.2) < 2.5 * sd < 0.1


@pytest.mark.parametrize(("q", "noise"), [(0.05, "t2"), (0.5, "lognormal"), (0.95, "lognormal")])
def test_predictions_put_the_share_below_mu(q, noise):
    model, new = model_of(line(2000, noise=noise), q), line(400, 1, noise)
    result = model.predict(model.fit(**QUIET), "response", new, inplace=False, random_seed=1)
    drawn = result.posterior_predictive["y"]
    assert float((drawn < result.posterior["mu"]).mean()) == pytest.approx(q, abs=0.002)
    # The rest of the law is that of the rows, and not the working likelihood's.
    low, high = np.quantile(drawn, [0.1, 0.9], axis=(0, 1))
    assert new["y"].between(low, high).mean() == pytest.approx(0.8, abs=0.09)


def test_prior_predictions_do_too():
    model = model_of(line(), 0.9)
    model.build()
    prior = model.prior_predictive(300, random_seed=1)
    below = prior.prior_predictive["y"] < prior.prior["mu"]
    assert float(below.mean()) == pytest.approx(0.9, abs=0.01)


def test_loo_agrees_with_refits(fit):
    model, idata = fit
    loo = az.loo(model.compute_log_likelihood(idata, inplace=False))
    refits = bambi_pzy.refit_loo(model, idata, 30, random_seed=1, progressbar=False)
    assert refits.elpd == pytest.approx(loo.elpd, abs=6)


def test_calibration_widens_for_clusters_alone():
    data = line(1000).rename_axis("unit").reset_index()
    for rows, cluster, ratio in ((data, None, 1), (pd.concat([data] * 4), "unit", 2)):
        model = model_of(rows, 0.8)
        idata = model.fit(**QUIET)
        adjusted = bambi_pzy.calibrate(model, idata, cluster)
        assert draws(adjusted, "x").std() / draws(idata, "x").std() == pytest.approx(ratio, rel=0.3)


def test_tools_work_and_name_the_quantile(fit):
    model, idata = fit[0], fit[1].copy()
    legend = bambi_pzy.plot_fit(model, idata).get_legend_handles_labels()[1]
    for text in (model, bambi_pzy.summary(model, idata), legend):
        assert "0.9 quantile" in str(text)
    at_zero = bmb.interpret.predictions(model, idata, {"x": [0.0]}).summary["estimate"]
    assert at_zero.item() == pytest.approx(draws(idata, "Intercept").mean())
    levels = bambi_pzy.k_sensitivity(model, (1, 4), **QUIET).query("term == 'Intercept'")
    np.testing.assert_allclose(levels["estimate"], at_zero.item(), atol=0.05)
    compared = bambi_pzy.compare_families("y ~ x", model.data, ["pzy", model.family], **QUIET)
    assert "quantile=0.9" in str(compared)
    assert_usable(model, idata)


def test_a_saved_fit_serves_its_own_quantile_alone(fit, tmp_path):
    model, idata = fit
    idata.to_netcdf(tmp_path / "fit.nc")
    saved, twin = az.from_netcdf(tmp_path / "fit.nc"), model_of(model.data[::-1], 0.9)
    scores = [
        own.compute_log_likelihood(result, inplace=False).log_likelihood["y"].to_numpy()
        for own, result in ((model, idata), (twin, saved))
    ]
    np.testing.assert_allclose(scores[0], scores[1][..., ::-1], atol=1e-6)
    for q in (0.8, None):
        with pytest.raises(ValueError, match=rf"quantile=0\.9, but the model has quantile={q}"):
            model_of(model.data, q).predict(saved)
    for plain in (classic("stars_cyg").fit(**QUIET), az.from_netcdf(SAVED / "format_1.nc")):
        with pytest.raises(ValueError, match=r"quantile=None, but the model has quantile=0\.5"):
            classic("stars_cyg", PZY(quantile=0.5)).predict(plain)


@pytest.mark.parametrize("q", [0, 1, 90, -0.1, np.nan, True, "0.9", [0.1, 0.9]])
def test_a_quantile_is_one_share(q):
    with pytest.raises(ValueError, match="'quantile' must be one number strictly between 0 and 1"):
        PZY(quantile=q)


@pytest.mark.parametrize(
    ("name", "value"), [("noise", "normal"), ("method", "quadrant"), ("adjust", False)]
)
def test_other_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=f"'quantile' cannot be used with {name}={value!r}"):
        PZY(quantile=0.9, **{name: value})


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + (1|g)", "group-specific terms.*'g'"),
        ("censored(y, side) ~ x", "a censored"),
        ("truncated(y, -9) ~ x", "a censored or truncated"),
    ],
)
def test_other_models_are_refused(formula, cause):
    data = line().assign(g=np.arange(100) % 10, side=["none"] * 90 + ["right"] * 10)
    with pytest.raises(ValueError, match=f"'quantile' cannot be used with {cause}"):
        model_of(data, 0.9, formula)


def test_too_few_rows_beyond_are_counted():
    with pytest.warns(PZYWarning, match=r"about 3 of the 60 good rows lie below the 0\.05 quant"):
        model_of(line(60), 0.05)
    model_of(line(60).assign(n=2), 0.05, "weighted(y, n) ~ x")


def test_ties_at_the_quantile_are_named():
    data = line(300).eval("y = y.clip(0)")
    with pytest.warns(PZYWarning, match=r"tied at 0\. A fit to the 0\.1 quantile"):
        model_of(data, 0.1)
    model_of(data, 0.9)
