"""The adjusted likelihood: its power, its counts and its jitter."""

import re

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, SHORT, assert_same_posterior, draws, line, weights_of
from scipy import optimize, stats

from bambi_pzy import PZY, refit_loo
from bambi_pzy.core.likelihood.noise import Normal
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.likelihood.rounding import cells_of, is_rounded


def likelihood_of(formula, data, **settings):
    return bmb.Model(formula, data, family=PZY(**settings)).pzy_design.likelihood


def ratings(n, seed=0):
    g = np.arange(n) % 2
    y = np.round(3 + 0.3 * g + np.random.default_rng(seed).normal(size=n))
    return pd.DataFrame({"g": g, "y": y.clip(1, 5)})


@pytest.mark.parametrize(
    ("noise", "laplace", "normal"), [("normal", 2 / np.pi, 0.97), ("uniform", 0.5, 1)]
)
def test_the_power_is_the_asymptotic_one(noise, laplace, normal):
    data = line(4000, noise=noise)
    assert likelihood_of("y ~ x", data).power == pytest.approx(laplace, abs=0.05)
    assert likelihood_of("y ~ x", data, noise="normal").power == pytest.approx(normal, abs=0.04)


def test_a_rare_level_does_not_lower_the_power():
    data = line(4000).assign(rare=np.arange(4000) < 2)
    data.loc[:1, "y"] += [-1.5, 1.5]
    assert likelihood_of("y ~ x + rare", data).power == pytest.approx(2 / np.pi, abs=0.05)


@pytest.mark.parametrize("noise", ["laplace", "normal"])
@pytest.mark.parametrize("n", [30, 300])
def test_plain_intervals_cover(n, noise):
    covered = []
    for seed in range(120):
        rng = np.random.default_rng([n, seed])
        data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
        data["y"] = rng.normal(size=n) + 15 * (np.arange(n) < n // 10)
        idata = bmb.Model("y ~ a + b + c", data, family=PZY(noise=noise)).fit(
            600, 150, chains=1, random_seed=seed
        )
        covered += [np.prod(np.quantile(draws(idata, x), [0.025, 0.975])) < 0 for x in "abc"]
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("noise", ["laplace", "normal"])
def test_rows_set_aside_do_not_shrink_sigma(noise):
    data = line(2000)
    data.loc[:599, "y"] += 1000
    idata = bmb.Model("y ~ x", data, family=PZY(noise=noise)).fit(random_seed=1)
    assert draws(idata, "sigma").mean() == pytest.approx(np.sqrt(2 / np.pi), rel=0.05)


@pytest.mark.parametrize("noise", ["laplace", "normal"])
@pytest.mark.parametrize("counted", [False, True])
def test_a_shift_on_a_rating_scale(noise, counted):
    data, formula = ratings(20_000), "weighted(y, count) ~ g" if counted else "y ~ g"
    rows = data.value_counts().reset_index() if counted else data
    idata = bmb.Model(formula, rows, family=PZY(noise=noise)).fit(random_seed=1)
    assert draws(idata, "g").mean() == pytest.approx(0.29, abs=0.04)
    assert 0.01 < draws(idata, "g").std() < 0.03
    np.testing.assert_array_equal(next(iter(idata.observed_data.values())), rows["y"])


def test_jitter_ignores_order_and_units_and_follows_the_observed_response():
    data = ratings(600).assign(x=line(600)["x"], base=line(600, 1)["x"] / 10)
    other = data.eval("x = 1e6 * x + 5").sample(frac=1, random_state=0)
    other[["y", "base"]] *= 10
    first, second = (
        likelihood_of("y ~ g + x + offset(base)", rows, noise="laplace") for rows in (data, other)
    )
    np.testing.assert_allclose(second.jitter, 10 * first.jitter[:, other.index], atol=1e-9)
    assert stats.kstest(first.jitter[0] + 0.5, "uniform").statistic < 0.02


def test_what_counts_as_rounded():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=300)
    assert is_rounded(np.round(normal))
    assert is_rounded(np.round(30 * normal) / 10)
    assert is_rounded(np.log1p(rng.poisson(3, 300)))
    assert not is_rounded(normal)
    assert not is_rounded(rng.choice(normal, 300))
    assert not is_rounded(np.where(normal < 0.3, 0, 1000 + normal))


def test_a_code_or_a_stray_value_does_not_change_the_cells():
    cells = cells_of(np.array([*[1, 2, 3, 4, 5] * 20, 3.27, 99, 99, 99]))
    np.testing.assert_array_equal(cells[:, :100], 0.5)
    assert cells.max() == 0.5
    assert not cells[:, 100].any()


@pytest.mark.parametrize("noise", ["laplace", "normal"])
def test_nuts_draws_from_the_same_adjusted_posterior(noise):
    data = ratings(150).assign(x=line(150)["x"], n=np.resize([1, 3, 0, 2], 150))
    data.loc[:9, "y"] = 99
    model = bmb.Model("weighted(y, n) ~ g + x", data, family=PZY(noise=noise))
    own = model.fit(inference_method="pzy", random_seed=1)
    assert_same_posterior(own, model.fit(inference_method="pymc", **QUIET))


@pytest.mark.parametrize("noise", ["laplace", "normal"])
def test_loo_of_rounded_responses_is_that_of_refits(noise):
    model = bmb.Model("y ~ g", ratings(60), family=PZY(noise=noise))
    idata = model.fit(random_seed=1, idata_kwargs={"log_likelihood": True})
    exact = refit_loo(model, idata, random_seed=1, draws=1000, tune=200)
    assert az.loo(idata).elpd == pytest.approx(exact.elpd, abs=2)


def test_the_normal_density_matches_scipy():
    rng = np.random.default_rng(0)
    mu, sigma = 9 * rng.normal(size=(50, 9)), rng.uniform(1, 2, (50, 1))
    y, weights, side = rng.uniform(-1, 2, 9), rng.uniform(0.1, 1, 9), np.resize([-1.0, 0, 1], 9)
    sd = sigma * np.sqrt(np.pi / 2) / weights
    normal = stats.norm(mu, sd)
    tails = [normal.logcdf(y), normal.logpdf(y), normal.logsf(y)]
    cases = [(Response(y, censoring=side), np.choose(side.astype(int) + 1, tails))]
    for upper in (2, np.inf):
        expected = stats.truncnorm((-1 - mu) / sd, (upper - mu) / sd, mu, sd).logpdf(y)
        cases.append((Response(y, lower=np.full(9, -1), upper=np.full(9, upper)), expected))
    for response, expected in cases:
        np.testing.assert_allclose(
            Normal().log_density(response, mu, sigma, weights), expected, atol=1e-12
        )


@pytest.mark.parametrize("bound", [-0.2, 1])
def test_truncation_does_not_flatten_the_slope(bound):
    data = line(20_000).query(f"y > {bound}")
    likelihood, x = likelihood_of(f"truncated(y, {bound}) ~ x", data), data["x"].to_numpy()

    def slope(log_density):
        def loss(at):
            return -log_density(at[0] + at[1] * x[None], np.exp(at[None, 2:])).mean()

        return optimize.minimize(loss, [1, 1, 0]).x[1]

    def truncated_normal(mu, sd):
        return stats.norm.logpdf(data["y"], mu, sd) - stats.norm.logsf(bound, mu, sd)

    assert slope(likelihood.log_density) == pytest.approx(slope(truncated_normal), rel=0.02)


@pytest.mark.filterwarnings("ignore:.*hold most of its information")
def test_a_code_among_the_predictors_of_sigma():
    data = line(800).eval("y = x + (y - 1 - x) * exp(x / 2)")
    data.loc[:79, "x"] = -999
    formula = bmb.Formula("y ~ x", "sigma ~ x")
    with pytest.warns(UserWarning, match="80 values of 'x' lie far from the others"):
        model = bmb.Model(formula, data, family="pzy")
    idata = model.fit(**SHORT, idata_kwargs={"log_likelihood": True})
    assert draws(idata, "x").mean() == pytest.approx(1, abs=0.12)
    assert draws(idata, "sigma_x").mean() == pytest.approx(0.5, abs=0.12)
    assert weights_of(model)[:80].max() < 0.01
    assert idata.log_likelihood["y"].mean(("chain", "draw")).min() > -100


def test_the_model_says_what_it_fits():
    data = ratings(200).assign(h=np.arange(200) % 20)
    for formula, family, expected in [
        ("y ~ g", PZY(), r"Normal noise.*so short a scale"),
        ("y ~ g", PZY(noise="laplace"), r"Laplace noise, power = 0\.\d\d, ties spread"),
        ("y ~ g", PZY(adjust=False), "Laplace noise, not adjusted\n"),
        ("y ~ g + (1|h)", PZY(), r"Normal noise, power = 1.00 \(.*group variances\)"),
        ("y ~ g + (1|h)", PZY(noise="laplace"), "Laplace noise"),
        ("truncated(y, 0) ~ g", PZY(), "Normal noise.*flatten"),
    ]:
        assert re.search(f"Likelihood: {expected}", str(bmb.Model(formula, data, family=family)))


@pytest.mark.parametrize("settings", [{"noise": "gaussian"}, {"noise": None}, {"adjust": "no"}])
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=f"'{next(iter(settings))}' must be"):
        PZY(**settings)


@pytest.mark.parametrize("other", [{"adjust": False}, {"noise": "normal"}])
def test_a_fit_of_another_likelihood_is_refused(stars, idata, other):
    model = bmb.Model("log_light ~ log_te", stars, family=PZY(**other))
    with pytest.raises(ValueError, match=f"model has .*{next(iter(other))}="):
        model.compute_log_likelihood(idata)
