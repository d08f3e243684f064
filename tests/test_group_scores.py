"""Cross-validation of group terms: a needless one gains nothing, and a real one keeps its score."""

import json

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, SHORT, draws, weights_of
from scipy import stats
from scipy.special import logsumexp

from bambi_pzy import PZY, refit_loo
from bambi_pzy.core.doubt import DoubtfulTerm, as_noise, doubt_of

FLAT, GROUPED = "y ~ x", "y ~ x + (1|g)"
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Laplace": lambda rng, n: rng.laplace(size=n),
    "uniform": lambda rng, n: 4 * rng.random(n),
    "skewed": lambda rng, n: rng.exponential(size=n),
    "near outliers": lambda rng, n: rng.normal(size=n) + 5 * (rng.random(n) < 0.08),
}


def table(groups, size, noise="normal", sd=0, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x = rng.normal(size=len(g))
    y = x + NOISES[noise](rng, len(g)) + sd * rng.normal(size=groups)[g]
    return pd.DataFrame({"x": x, "y": y, "g": g, "h": rng.permutation(g)})


def fitted(formula, data, family="pzy"):
    model = bmb.Model(formula, data, family=family)
    return model, model.fit(**SHORT)


def loo(model, idata):
    return az.loo(model.compute_log_likelihood(idata, inplace=False), pointwise=True)


def gain_in_errors(larger, smaller):
    dse = az.compare({"larger": larger, "smaller": smaller}, round_to="none")["dse"].max()
    return (larger.elpd - smaller.elpd) / dse


def doubts(idata):
    return json.loads(idata.posterior.attrs.get("pzy_doubts", "{}"))


@pytest.mark.parametrize("noise", ["normal", "Laplace"])
def test_compare_does_not_prefer_a_needless_term(noise):
    # One table in twenty gains more than its error by chance, so three are averaged.
    tables = (table(400, 3, noise, seed=seed) for seed in range(3))
    gains = [gain_in_errors(*(loo(*fitted(f, data)) for f in (GROUPED, FLAT))) for data in tables]
    assert np.mean(gains) < 1


def test_nor_beside_a_real_term_which_it_does_prefer():
    data = table(200, 3, sd=0.7)
    both = fitted(f"{GROUPED} + (1|h)", data)
    assert doubts(both[1]) == {"1|h": [1]}
    real = loo(*fitted(GROUPED, data))
    assert -3 < gain_in_errors(loo(*both), real) < 1
    assert gain_in_errors(real, loo(*fitted(FLAT, data))) > 4


@pytest.mark.parametrize("whole_groups", [False, True])
def test_nor_do_refits(whole_groups):
    data = table(400, 3)
    folds = (data["g"] if whole_groups else data.index).to_numpy() % 6
    fits = fitted(GROUPED, data), fitted(FLAT, data, PZY(noise="normal"))
    assert gain_in_errors(*(refit_loo(*fit, folds, random_seed=1) for fit in fits)) < 1


def test_refits_of_a_doubtful_term_agree_with_loo_and_with_nuts():
    data = table(20, 3)
    model, idata = fitted(GROUPED, data)
    assert doubts(idata) == {"1|g": [1]}
    exact = refit_loo(model, idata, draws=500, random_seed=1)
    assert exact.elpd == pytest.approx(loo(model, idata).elpd, abs=1)
    folds = data["g"].to_numpy() % 2
    ours = refit_loo(model, idata, folds, random_seed=1)
    nuts = refit_loo(model, idata, folds, inference_method="nutpie", **QUIET)
    np.testing.assert_allclose(nuts.elpd_i, ours.elpd_i, atol=0.1)


def test_a_clear_term_is_scored_by_its_predictive_density():
    data = table(12, 8, sd=1.5)
    model, idata = fitted(GROUPED, data, PZY(trust_leverage=True))  # every predictive weight is 1
    assert not doubts(idata)
    model.compute_log_likelihood(idata)
    weights = loo(model, idata).log_weights.transpose("chain", "draw", ...)
    density = stats.laplace.logpdf(
        data["y"], idata.posterior["mu"], idata.posterior["sigma"].values[..., None]
    )
    expected = logsumexp(weights + density, axis=(0, 1)).sum()
    assert loo(model, idata).elpd == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("doubt", [0.5, 1])
def test_only_the_priors_share_is_moved_and_the_moments_stay(doubt):
    """With a known sd and rows of unit noise, the posterior of the effects is normal."""
    rng, sd, rows, levels = np.random.default_rng(0), 0.5, 4, 300
    v = 1 / (rows + sd**-2)
    totals = rng.normal(0, np.sqrt(rows + (rows * sd) ** 2), levels)
    effects = rng.normal(v * totals, np.sqrt(v), (4000, levels))
    weights, sigma = rng.uniform(0.2, 1, levels), np.ones((4000, 1))
    term = DoubtfulTerm.of(np.arange(levels), effects, doubt)
    mu, wider = as_noise(effects, sigma, weights, [term])
    assert v - mu.var(axis=0).mean() == pytest.approx(doubt * v**2 / sd**2, rel=0.1)
    np.testing.assert_allclose(mu.mean(axis=0), effects.mean(axis=0))
    np.testing.assert_allclose(
        mu.var(axis=0) + stats.laplace.var(scale=wider[0] / weights),
        effects.var(axis=0) + stats.laplace.var(scale=1 / weights),
    )


def test_doubt_ignores_units_and_a_shift_that_all_levels_share():
    rng = np.random.default_rng(0)
    needless = np.abs(rng.normal(size=(1000, 1))) * rng.normal(size=(1000, 50))
    real, shared = rng.normal([-1, 0, 2], 0.1, (1000, 3)), rng.standard_cauchy((1000, 1))
    for unit in (1e-30, 1, 1e30):
        assert doubt_of(unit * (needless + shared)) == 1
        assert doubt_of(unit * (real + shared)) == doubt_of(unit * shared) == 0


@pytest.mark.parametrize("noise", NOISES)
def test_a_needless_term_changes_neither_the_weights_nor_sigma(noise):
    data = table(300, 10, noise)
    (flat, laplace), (grouped, normal) = fitted(FLAT, data), fitted(GROUPED, data)
    assert np.abs(weights_of(flat) - weights_of(grouped)).mean() < 0.003
    for idata in (normal, fitted(FLAT, data, PZY(noise="normal"))[1]):
        assert draws(idata, "sigma").mean() == pytest.approx(draws(laplace, "sigma").mean(), 0.008)


def test_nor_the_weights_of_a_table_so_large_that_its_pilot_takes_a_sample():
    for seed in range(3):
        data = table(500, 24, "Laplace", seed=seed)
        flat, grouped = (weights_of(bmb.Model(f, data, family="pzy")) for f in (FLAT, GROUPED))
        assert grouped.mean() == pytest.approx(flat.mean(), abs=3e-4)


def test_sigma_is_the_mean_absolute_residual_under_normal_noise():
    data = table(300, 10, "uniform")
    idata = fitted(FLAT, data, PZY(noise="normal"))[1]
    assert draws(idata, "sigma").mean() == pytest.approx(data.eval("abs(y - x - 2)").mean(), 0.01)
    published = fitted(FLAT, data, PZY(noise="normal", adjust=False))[1]
    expected = data.eval("y - x").std() * np.sqrt(2 / np.pi)
    assert draws(published, "sigma").mean() == pytest.approx(expected, rel=0.01)
