"""Cross-validation of group terms: a needless one gains nothing, and a real one keeps its score."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, SHORT, draws, weights_of
from scipy.special import logsumexp
from scipy_law import Law

from bambi_pzy import PZY, refit_loo, summary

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


@pytest.mark.parametrize("noise", ["normal", "Laplace"])
def test_compare_does_not_prefer_a_needless_term(noise):
    # One table in twenty gains more than its error by chance, so three are averaged.
    tables = (table(400, 3, noise, seed=seed) for seed in range(3))
    gains = [gain_in_errors(*(loo(*fitted(f, data)) for f in (GROUPED, FLAT))) for data in tables]
    assert np.mean(gains) < 1


def test_nor_beside_a_real_term_which_it_does_prefer():
    data = table(200, 3, sd=0.7)
    both = fitted(f"{GROUPED} + (1|h)", data)
    real = loo(*fitted(GROUPED, data))
    assert -3 < gain_in_errors(loo(*both), real) < 1
    assert gain_in_errors(real, loo(*fitted(FLAT, data))) > 4


@pytest.mark.parametrize("whole_groups", [False, True])
def test_nor_do_refits(whole_groups):
    data = table(400, 3)
    folds = (data["g"] if whole_groups else data.index).to_numpy() % 6
    fits = fitted(GROUPED, data), fitted(FLAT, data, PZY(noise="normal"))
    assert gain_in_errors(*(refit_loo(*fit, folds, random_seed=1) for fit in fits)) < 1


def test_refits_of_a_needless_term_agree_with_loo_and_with_nuts():
    data = table(20, 3)
    model, idata = fitted("y ~ offset(x) + (1|g)", data)  # no fold can learn a relative scale
    exact = refit_loo(model, idata, draws=500, random_seed=1)
    assert exact.elpd == pytest.approx(loo(model, idata).elpd, abs=1)
    folds = data["g"].to_numpy() % 2
    ours = refit_loo(model, idata, folds, random_seed=1)
    nuts = refit_loo(model, idata, folds, inference_method="nutpie", **QUIET)
    np.testing.assert_allclose(nuts.elpd_i, ours.elpd_i, atol=0.1)


def test_a_clear_term_is_scored_by_its_predictive_density():
    data = table(12, 8, sd=1.5)
    model, idata = fitted(GROUPED, data, PZY(trust_leverage=True))  # every predictive weight is 1
    model.compute_log_likelihood(idata)
    weights = loo(model, idata).log_weights.transpose("chain", "draw", ...)
    sigma = idata.posterior["sigma"].values[..., None]
    density = Law.of(idata).pdf((data["y"].values - idata.posterior["mu"].values) / sigma) / sigma
    expected = logsumexp(weights, axis=(0, 1), b=density).sum()
    # LOO also pays for the three numbers of the law's shape, which their priors hold back.
    assert 0 < expected - loo(model, idata).elpd < 2


@pytest.mark.parametrize("noise", NOISES)
def test_a_needless_term_changes_neither_the_weights_nor_the_spread_of_predictions(noise):
    data = table(300, 10, noise)
    (flat, laplace), (grouped, normal) = fitted(FLAT, data), fitted(GROUPED, data)
    assert np.abs(weights_of(flat) - weights_of(grouped)).mean() < 0.003
    sds = [
        draws(i, "sigma").mean() * summary(m, i).error_sd
        for m, i in ((flat, laplace), (grouped, normal))
    ]
    assert sds[1] == pytest.approx(sds[0], rel=0.02)


def test_nor_the_weights_of_a_table_so_large_that_its_pilot_takes_a_sample():
    for seed in range(3):
        data = table(500, 24, "Laplace", seed=seed)
        flat, grouped = (weights_of(bmb.Model(f, data, family="pzy")) for f in (FLAT, GROUPED))
        assert grouped.mean() == pytest.approx(flat.mean(), abs=3e-4)


@pytest.mark.parametrize("adjust", [False, True])
def test_under_normal_noise_sigma_is_the_mean_size_of_a_normal_error(adjust):
    data = table(300, 10, "uniform")
    idata = fitted(FLAT, data, PZY(noise="normal", adjust=adjust))[1]
    expected = data.eval("y - x").std() * np.sqrt(2 / np.pi)
    assert draws(idata, "sigma").mean() == pytest.approx(expected, rel=0.01)
