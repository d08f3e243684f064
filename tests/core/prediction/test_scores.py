"""Outliers neither reverse a comparison nor widen predictions."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import SCORED, SHORT, grouped, line
from scipy import stats
from scipy.special import logsumexp
from scipy_law import Law

from bambi_pzy import PZY, compare_families, summary

FAULTS = {
    "one typo": ("y", 400, lambda y: y + 1000),
    "near responses": ("y", 12, lambda y: y + 10),
    "coded responses": ("y", 12, lambda y: 999999),
    "shifted x": ("x", 10, lambda x: x + 10),
    "coded x": ("x", 10, lambda x: -999),
    "coded z": ("z", 10, lambda z: -999),
}


def table(seed, fault=None):
    data = line(400, seed).assign(z=line(400, seed + 50)["x"]).eval("y = y + z")
    if fault:
        column, step, change = FAULTS[fault]
        data[column] = data[column].mask(data.index % step == 0, change(data[column]))
    return data


def fit(formula, data, family="pzy"):
    model = bmb.Model(formula, data, family=family)
    return model, model.fit(**SHORT, **SCORED)


def gains(fault):
    """Return what the true slope gains by LOO, and on new rows with the same fault."""
    scores = []
    for formula in ("y ~ z + x", "y ~ z"):
        model, idata = fit(formula, table(0, fault))
        held = model.compute_log_likelihood(idata, table(1, fault), inplace=False).log_likelihood
        scores.append([az.loo(idata).elpd, logsumexp(held["y"], axis=(0, 1)).sum()])
    return np.subtract(*scores)


@pytest.mark.filterwarnings("ignore:40 rows lie far")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_true_slope_keeps_its_gain(fault):
    assert (gains(fault) > 0.7 * gains(None)).all()


def test_the_clean_gain_is_that_of_the_true_densities():
    data = table(0)
    with_x = stats.norm.logpdf(data.eval("y - z - x"), 1).sum()
    without = stats.norm.logpdf(data.eval("y - z"), 1, np.sqrt(2)).sum()
    assert gains(None)[0] == pytest.approx(with_x - without, abs=8)


@pytest.mark.parametrize("family", ["pzy", PZY(adjust=False)], ids=str)
def test_stacking_does_not_underflow_on_a_gross_row(family):
    data = table(0, "one typo")
    result = compare_families(["y ~ z + x", "y ~ z"], data, [family], **SHORT)
    assert result.table["weight"].max() > 0.9
    if family == "pzy":
        assert az.compare(result.fits).loc["y ~ z + x", "weight"] > 0.9


def test_a_group_term_keeps_its_gain_beside_coded_responses():
    data = grouped([8] * 30).eval("y = y - 0.85 * effect")
    found = []
    for rows in (data, data.assign(y=data["y"].mask(data["bad"], 999999))):
        larger, smaller = (az.loo(fit(f, rows)[1]).elpd for f in ("y ~ x + (1|g)", "y ~ x"))
        found.append(larger - smaller)
    assert found[1] > 0.7 * found[0] > 30


def test_loo_takes_any_selection_of_draws_with_zero_counts():
    _, idata = fit("weighted(y, n) ~ x", line().assign(n=[0, 1, 2, 1] * 25))
    whole = az.loo(idata).elpd
    for some in ({"draw": slice(1, None, 2)}, {"draw": slice(200, None)}, {"chain": [1]}):
        assert az.loo(idata.isel(some)).elpd == pytest.approx(whole, abs=1)


@pytest.mark.parametrize("fault", [None, "coded responses"])
def test_predictions_are_of_ordinary_rows_unless_outliers_are_asked_for(fault):
    model, idata = fit("y ~ z + x", table(0, fault))
    new = pd.DataFrame({"x": np.zeros(20), "z": 0.0})
    ordinary, spoiled = (
        model.predict(idata, "response", new, False, random_seed=1, outliers=outliers)
        .posterior_predictive["y"]
        .to_numpy()
        for outliers in (False, True)
    )
    shares = [0.025, 0.25, 0.75, 0.975]
    np.testing.assert_allclose(np.quantile(ordinary, shares), stats.norm.ppf(shares, 1), atol=0.2)
    assert np.abs(ordinary - 1).max() < 10
    assert np.mean(np.abs(spoiled - 1) > 4) == pytest.approx(0.07 if fault else 0, abs=0.02)


def test_outliers_must_be_a_flag_of_responses(model, idata):
    with pytest.raises(ValueError, match="'outliers'"):
        model.predict(idata, "response", outliers="yes")
    with pytest.raises(ValueError, match="'outliers'"):
        model.predict(idata, outliers=True)


@pytest.mark.parametrize("noise", ["normal", "gumbel", "t2"])
@pytest.mark.parametrize("route", ["laplace", "normal"])
def test_prediction_intervals_cover_new_rows(noise, route):
    model, idata = fit("y ~ x", line(3000, noise=noise), PZY(noise=route))
    new = line(3000, 1, noise)
    model.predict(idata, "response", new, random_seed=1)
    ranks = (idata.posterior_predictive["y"] < new["y"].to_numpy()).mean(("chain", "draw"))
    assert float((abs(ranks - 0.5) < 0.25).mean()) == pytest.approx(0.5, abs=0.04)
    assert float((abs(ranks - 0.5) < 0.475).mean()) == pytest.approx(0.95, abs=0.025)


def test_summary_describes_the_law_and_gives_the_sd_for_r2():
    data = line(2000)
    model, idata = fit("y ~ x", data)
    result = summary(model, idata)
    assert f"{Law.of(idata).gross:.1%} gross" in str(result)
    model.predict(idata)
    idata.posterior["sd"] = result.error_sd * idata.posterior["sigma"]
    assert float(idata.posterior["sd"].mean()) == pytest.approx(data.eval("y - x").std(), rel=0.02)
    r2 = az.bayesian_r2(idata, pred_mean="mu", scale="sd", summary=False)
    assert np.mean(r2) == pytest.approx(data.corr().iloc[0, 1] ** 2, abs=0.025)
