"""Offsets in the formula of sigma, against weighted least squares and a textbook meta-analysis."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import QUIET, assert_same_posterior, assert_usable, draws, weights_of
from scipy.optimize import minimize_scalar

import bambi_pzy
from bambi_pzy import PZY

PRECISIONS = bmb.Formula("y ~ x", "sigma ~ 1 + offset(np.log(se))")
META = bmb.Formula("y ~ 1 + (1|study)", "sigma ~ 0 + offset(np.log(0.7979 * se))")


def measurements(n=300):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, n))
    return pd.DataFrame({"x": x, "z": z, "se": np.exp(1.5 * z), "y": x + np.exp(1.5 * z) * noise})


def studies(tau, k=40):
    rng = np.random.default_rng(1)
    se = 0.25 * np.exp(rng.normal(0, 0.6, k))
    return pd.DataFrame({"y": rng.normal(0.5, np.hypot(tau, se)), "se": se, "study": range(k)})


def test_precisions_give_weighted_least_squares():
    data = measurements()
    model = bmb.Model(PRECISIONS, data, family=PZY(noise="normal"))
    idata = model.fit(random_seed=1)
    (slope, _), covariance = np.polyfit(data["x"], data["y"], 1, w=1 / data["se"], cov=True)
    error = np.sqrt(covariance[0, 0])
    assert draws(idata, "x").mean() == pytest.approx(slope, abs=0.3 * error)
    assert draws(idata, "x").std() == pytest.approx(error, rel=0.15)
    assert np.exp(draws(idata, "sigma_Intercept").mean()) == pytest.approx(0.8, rel=0.1)
    assert (weights_of(model) < 0.5).mean() < 0.01


def test_a_row_is_judged_by_its_own_error():
    data = measurements()
    precise, vague = data["se"].idxmin(), data["se"].idxmax()
    data.loc[[precise, vague], "y"] = data["x"] + data["se"].max() / 10
    weights = weights_of(bmb.Model(PRECISIONS, data, family="pzy"))
    assert weights[precise] < 0.01
    assert weights[vague] > 0.9


def test_the_units_of_the_errors_move_only_the_intercept_of_sigma():
    first, second = (
        bmb.Model(PRECISIONS, data, family="pzy").fit(random_seed=1)
        for data in (measurements(), measurements().eval("se = se * 1e9"))
    )
    second.posterior["sigma_Intercept"] += np.log(1e9)
    assert_same_posterior(first, second)


def test_nuts_predictions_refits_and_saved_fits_use_the_offset(tmp_path):
    data = measurements(100).eval("se = se ** 0.5")
    formula = bmb.Formula("y ~ x", "sigma ~ z + offset(np.log(se))")
    model = bmb.Model(formula, data, family="pzy")
    idata = model.fit(random_seed=1)
    assert_same_posterior(idata, model.fit(inference_method="pymc", draws=2000, **QUIET))
    idata.to_netcdf(tmp_path / "fit.nc")
    saved, new = xr.load_datatree(tmp_path / "fit.nc"), data.iloc[[0, 0]].assign(se=[1, 7])
    sigma = model.predict(saved, data=new, inplace=False).posterior["sigma"]
    np.testing.assert_allclose(sigma[..., 1], 7 * sigma[..., 0])
    assert_usable(model, idata)
    refits = bambi_pzy.refit_loo(model, idata, folds=10, random_seed=1)
    assert refits.elpd == pytest.approx(az.loo(idata).elpd, abs=6)


@pytest.mark.parametrize("tau", [0.1, 0.3, 2])
def test_a_meta_analysis_is_the_textbooks(tau):
    data = studies(tau)
    y, variance = data["y"].to_numpy(), data["se"].to_numpy() ** 2

    def restricted_deviance(tau):
        w = 1 / (variance + tau**2)
        return np.log(w.sum()) - np.log(w).sum() + w @ (y - np.average(y, weights=w)) ** 2

    reml = minimize_scalar(restricted_deviance, bounds=(0, 10)).x
    w = 1 / (variance + reml**2)
    idata = bmb.Model(META, data, family="pzy").fit(random_seed=1)
    mean, sd, error = draws(idata, "Intercept"), draws(idata, "1|study_sigma"), w.sum() ** -0.5
    assert mean.mean() == pytest.approx(np.average(y, weights=w), abs=0.3 * error)
    assert mean.std() == pytest.approx(error, rel=0.15)
    # Near 0 the restricted likelihood is skewed, so tau's oracle is its mean, and not its mode.
    grid = np.linspace(0, 4, 4001)[1:] - 0.0005
    mass = np.exp((restricted_deviance(reml) - np.vectorize(restricted_deviance)(grid)) / 2)
    assert sd.mean() == pytest.approx(np.average(grid, weights=mass), abs=0.2 * sd.std())
    assert max(float(own.max()) for own in az.rhat(idata).data_vars.values()) < 1.01


def test_a_wild_study_is_set_aside():
    data = studies(0.3)
    data.loc[:2, "y"] += 20
    model = bmb.Model(META, data, family="pzy")
    idata = model.fit(random_seed=1)
    assert weights_of(model)[:3].max() < 0.05
    assert draws(idata, "Intercept").mean() == pytest.approx(data["y"][3:].mean(), abs=0.1)
    assert draws(idata, "1|study_sigma").mean() < 0.5


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_error_of_zero_is_refused_by_name():
    data = measurements()
    data.loc[7, "se"] = 0
    with pytest.raises(ValueError, match=r"log\(se\).* is infinite .* position 7"):
        bmb.Model(PRECISIONS, data, family="pzy")
