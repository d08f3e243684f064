"""Calibration, and sensitivity to k."""

import arviz as az
import bambi as bmb
import numpy as np
import pytest
from helpers import classic, draws, line, weights_of

import bambi_pzy as pzy


def test_calibrated_covariance_is_the_sandwich():
    model = classic("hbk", auto_scale=False)
    idata = model.fit(random_seed=1, idata_kwargs={"log_likelihood": True})
    names = ["Intercept", "X1", "X2", "X3"]
    before = np.array([draws(idata, name) for name in names])
    adjusted = pzy.calibrate(model, idata)
    after = np.array([draws(adjusted, name) for name in names])
    weighted = np.column_stack([np.ones(75), model.data[names[1:]]]) * weights_of(model)[:, None]
    S = np.cov(before)
    np.testing.assert_allclose(
        np.cov(after), S @ weighted.T @ weighted @ S / draws(idata, "sigma").mean() ** 2
    )
    np.testing.assert_allclose(after.mean(axis=1), before.mean(axis=1))
    np.testing.assert_array_equal(draws(idata, "X1"), before[1])
    assert "log_likelihood" not in adjusted.children


def test_calibrated_intervals_cover():
    covered = []
    for seed in range(300):
        model = bmb.Model("y ~ x", line(300, seed), family="pzy")
        idata = model.fit(random_seed=seed, tune=200)
        low, high = np.quantile(draws(pzy.calibrate(model, idata), "x"), [0.025, 0.975])
        covered.append(low < 1 < high)
    assert 0.92 <= np.mean(covered) <= 0.975


def test_calibration_leaves_alone_what_a_prior_determines():
    model = classic("hbk", priors={"X1": bmb.Prior("Normal", mu=0.1, sigma=0.001)})
    adjusted = pzy.calibrate(model, model.fit(random_seed=1))
    assert draws(adjusted, "X1").std() == pytest.approx(0.001, rel=0.1)


def test_calibrated_draws_have_no_log_likelihood(model, idata, tmp_path):
    pzy.calibrate(model, idata).to_netcdf(tmp_path / "adjusted.nc")
    adjusted = az.from_netcdf(tmp_path / "adjusted.nc")
    for call in (model.compute_log_likelihood, lambda fit: pzy.plot_influence(model, fit)):
        with pytest.raises(ValueError, match="not a posterior"):
            call(adjusted)
    with pytest.raises(ValueError, match="already calibrated"):
        pzy.calibrate(model, adjusted)
    grouped = bmb.Model("y ~ x + (1|g)", line().assign(g=np.arange(100) % 5), family="pzy")
    with pytest.raises(ValueError, match="group-specific"):
        pzy.calibrate(grouped, idata)


def test_k_sensitivity_matches_separate_fits():
    priors = {"log_te": bmb.Prior("Normal", mu=2, sigma=0.5)}
    table = pzy.k_sensitivity(classic("stars_cyg", priors=priors), random_seed=1)
    assert list(table["k"].unique()) == [1, 2, 3, 5]
    for row in table.query("term == 'log_te'").itertuples():
        model = classic("stars_cyg", pzy.PZY(k=row.k), priors=priors)
        slope = draws(model.fit(random_seed=2), "log_te")
        expected = [slope.mean(), *np.quantile(slope, [0.025, 0.975])]
        assert [row.estimate, row.lower, row.upper] == pytest.approx(expected, abs=0.08)
        assert row.down_weighted == (weights_of(model) < 1).sum()
