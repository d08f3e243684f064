"""Correlated effects and group weights through Bambi, against NUTS, SciPy and real refits."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import QUIET, assert_same_posterior, draws
from scipy import stats
from scipy_law import Law

from bambi_pzy import PZY, calibrate, refit_loo, summary


def panel(groups=14, size=7, correlation=0.7, seed=0):
    rng = np.random.default_rng(seed)
    g, x = (
        np.repeat(np.arange(groups), size),
        np.resize(np.arange(size, dtype=float), groups * size),
    )
    effects = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], groups)
    y = 1 + x + 2 * effects[g, 0] + 0.5 * effects[g, 1] * x + rng.normal(size=len(g))
    data = pd.DataFrame({"y": y, "x": x, "g": g, "f": rng.choice(list("abc"), len(g))})
    return data.assign(h=rng.integers(6, size=len(g)))


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ x + (0 + x|g) + (1|g)", {"noncentered": False}),
        ("y ~ x + (1|h) + (f|g)", {}),
        ("y ~ x + (x|g)", {"family": PZY(noise="laplace"), "center_predictors": False}),
    ],
)
def test_agrees_with_nuts(formula, arguments):
    model = bmb.Model(formula, panel(), **{"family": "pzy"} | arguments)
    ours = model.fit(random_seed=1, omit_offsets=False)
    long = {"draws": 1000, "target_accept": 0.9, "omit_offsets": False}
    nuts = model.fit(inference_method="nutpie", **long, **QUIET)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, nuts)
    xr.testing.assert_equal(ours.posterior["g_corr"][0, 0] * 0, nuts.posterior["g_corr"][0, 0] * 0)


def test_the_correlation_is_found_and_reported():
    model = bmb.Model("y ~ x + (x|g)", panel(300), family="pzy")
    idata = model.fit(random_seed=1)
    assert list(idata.posterior["g__pair_dim"].values) == ["Intercept, x"]
    row = summary(model, idata).coefficients.loc["g_corr[Intercept, x]"]
    assert row["lower"] < 0.7 < row["upper"] < row["lower"] + 0.2
    assert "g_corr ~ LKJ(2), of Intercept, x" in str(model)


@pytest.mark.parametrize(
    "arguments",
    [
        {"family": PZY(correlated=False)},
        {"priors": {"x|g": bmb.Prior("Laplace", mu=0, b=bmb.Prior("HalfNormal"))}},
    ],
)
def test_the_ways_to_independent_effects(arguments):
    arguments = {"family": "pzy", "noncentered": False} | arguments
    model = bmb.Model("y ~ x + (x|g)", panel(), **arguments)
    model.build()
    assert {"1|g", "x|g"} <= {variable.name for variable in model.backend.model.free_RVs}
    assert "g_corr" not in model.backend.model.named_vars
    assert "LKJ" not in str(model)


def test_a_shifted_predictor_changes_no_slope_or_prediction():
    data, new = panel(), pd.DataFrame({"x": [0.0, 3, 9], "g": [0, 1, 99]})
    found = []
    for shift in (0, 1000 * data["x"].std()):
        model = bmb.Model("y ~ x + (x|g)", data.assign(x=data["x"] + shift), family="pzy")
        idata = model.fit(random_seed=len(found))
        model.predict(idata, data=new.assign(x=new["x"] + shift), sample_new_groups=True)
        found.append(
            xr.DataTree.from_dict(
                {"posterior": idata.posterior.to_dataset()[["x", "x|g", "x|g_sigma", "mu"]]}
            )
        )
    assert_same_posterior(*found)


def test_the_priors_apply_at_the_centre():
    data = panel().eval("x = x + 40")
    sds = {"1|g": 3, "x|g": 0.5}
    priors = {
        name: bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=sd))
        for name, sd in sds.items()
    }
    model = bmb.Model("y ~ x + (x|g)", data, family="pzy", priors=priors)
    model.build()

    def at_centre(group):
        a, b, r = (group[name].values.ravel() for name in ("1|g_sigma", "x|g_sigma", "g_corr"))
        sd = np.sqrt(a**2 + 2 * 43 * r * a * b + (43 * b) ** 2)
        return sd, (r * a + 43 * b) / sd

    sd, correlation = at_centre(model.prior_predictive(2000, random_seed=1).prior)
    assert stats.kstest(sd, stats.halfnorm(0, 3).cdf).pvalue > 0.001
    assert stats.kstest(correlation, stats.beta(2, 2, -1, 2).cdf).pvalue > 0.001

    idata = model.fit(**QUIET)
    model.compute_log_prior(idata)
    sd, correlation = at_centre(idata.posterior)
    expected = stats.halfnorm(0, 3).logpdf(sd), stats.beta(2, 2, -1, 2).logpdf(correlation)
    found = [idata.log_prior[name].values.ravel() for name in ("1|g_sigma", "g_corr")]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.isfinite(az.psense(idata, var_names=["x"])["x"])


def test_new_groups_are_scored_under_the_correlation():
    data, family = panel(8, 5, -0.9), PZY(trust_leverage=True)  # every predictive weight is 1
    model = bmb.Model("y ~ x + (x|g)", data, family=family)
    folds = (data["g"] == 0).to_numpy()
    found = refit_loo(model, model.fit(**QUIET), folds, draws=8000, random_seed=1).elpd_i[folds]

    priors = {name: term.prior for name, term in model.parameters["mu"].terms.items()}
    priors["sigma"] = model.parameters["sigma"].prior
    fit = bmb.Model("y ~ x + (x|g)", data[~folds], family=family, priors=priors).fit(random_seed=1)
    names = "Intercept", "x", "sigma", "1|g_sigma", "x|g_sigma", "g_corr"
    a, b, sigma, first, second, r = (fit.posterior[name].values.ravel() for name in names)
    z = stats.norm.ppf((np.arange(200)[:, None] + 0.5) / 200)
    for x, y, score in zip(data["x"], data["y"], found, strict=False):
        sd = np.sqrt(first**2 + 2 * r * first * second * x + (second * x) ** 2)
        density = Law.of(fit).pdf((y - a - b * x - sd * z) / sigma) / sigma
        assert score == pytest.approx(np.log(density.mean()), abs=0.08)


def test_calibration_does_not_depend_on_the_predictors_zero():
    found = []
    for shift in (0, 2000):
        data = panel(40).eval(f"x = x + {shift}")
        model = bmb.Model("y ~ x + (x|g)", data, family="pzy")
        idata = model.fit(random_seed=1)
        found.append(draws(calibrate(model, idata, cluster="g"), "x").std())
    assert found[1] == pytest.approx(found[0], rel=0.05)
    assert found[0] == pytest.approx(draws(idata, "x").std(), rel=0.15)


def test_a_fit_from_before_correlations_opens_under_the_defaults():
    old = bmb.Model("y ~ x + (x|g)", panel(), family=PZY(correlated=False))
    new, idata = bmb.Model("y ~ x + (x|g)", panel(), family="pzy"), old.fit(**QUIET)
    with pytest.raises(ValueError, match="correlated=False"):
        new.predict(idata)
    del idata.posterior.attrs["pzy_correlated"]
    for call, group in (
        ("compute_log_likelihood", "log_likelihood"),
        ("compute_log_prior", "log_prior"),
    ):
        ours, theirs = (getattr(model, call)(idata, inplace=False)[group] for model in (new, old))
        xr.testing.assert_allclose(ours.to_dataset(), theirs.to_dataset())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + (x||g)", dict, "correlated=False"),
        ("y ~ x + (x|g)", lambda: {"correlated": "no"}, "'correlated' must be True or False"),
        ("y ~ g_corr + (x|g)", dict, "the correlations within 'g'"),
    ],
)
def test_bad_input(formula, family, message):
    with pytest.raises(ValueError, match=message):
        bmb.Model(formula, panel().eval("g_corr = sin(x)"), family=PZY(**family())).fit(**QUIET)
