"""The fast sampler is exact, and honours what it is asked."""

import _thread
import logging
import signal
import threading
import time

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import QUIET, SHORT, assert_same_posterior, classic, draws, line, weights_of
from scipy import stats

from bambi_pzy import PZY
from bambi_pzy.core.likelihood.noise import Laplace
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.chains import Run
from bambi_pzy.core.sampling.convergence import clearly_mixed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.hmc.shortlist import absolute_sum, build_shortlist
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.regression import Regression
from bambi_pzy.core.sampling.sampler import sample

P = bmb.Prior


@pytest.mark.parametrize("tilt", [0.0, 0.9])
@pytest.mark.parametrize(("n", "p"), [(7, 1), (500, 3), (20_000, 4), (3000, 20)])
def test_shortlisted_sum_is_the_full_sum(n, p, tilt):
    rng = np.random.default_rng(n)
    design, residual = rng.standard_t(3, (p, n)), rng.laplace(size=n)
    design[:, 0], residual[1] = 0, 0
    design[:, n // 2 :], residual[n // 2 :] = (
        design[:, 2:3],
        np.resize([0, 0.01, -0.01], n - n // 2),
    )
    root = rng.normal(size=(p, p)) / np.sqrt(n * p)
    shortlist = build_shortlist(design, residual, root, tilt=tilt)
    scratch = np.zeros(len(shortlist.reach), np.float32), np.zeros(len(shortlist.reach), np.intp)
    for radius in np.geomspace(1e-6, 1e6, 100):
        u, gradient = radius * rng.normal(size=p), np.zeros(p)
        moved = residual - root @ u @ design
        total, _ = absolute_sum(shortlist, u, gradient, *scratch)
        assert total == pytest.approx((np.abs(moved) + tilt * moved).sum(), rel=1e-12)
        np.testing.assert_allclose(gradient, -(design @ (np.sign(moved) + tilt)) @ root, atol=1e-9)


def test_simulation_based_calibration():
    rng, n, ranks = np.random.default_rng(0), 15, []
    X, weights = rng.normal(size=(2, n)), rng.uniform(0.1, 1, n)
    table = [
        Prior(Shape.NORMAL, 1, 2),
        Prior(Shape.STUDENT, 0, 1, 4),
        Prior(Shape.LAPLACE, -1, 0.5),
    ]
    for _ in range(1000):
        truth = np.array(
            [rng.normal(1, 2), rng.standard_t(4), rng.laplace(-1, 0.5), rng.gamma(3, 0.5)]
        )
        y = rng.laplace(truth[0] + truth[1:3] @ X, truth[3] / weights)
        regression = Regression(
            predictors=X,
            y=y,
            rates=weights,
            exponents=np.ones(n),
            noise=Laplace(),
            centring=Centring(np.zeros(2), True),
            start=np.zeros(3),
            priors=np.array(table, dtype=float),
            scale=Prior(float(Shape.GAMMA), 0.0, 0.5, 3.0),
        )
        result = sample(regression, rng, Run(draws=190, tune=200, chains=1))
        ranks.append(
            (np.column_stack([result.coefficients[0], result.sigma[0]])[9::10] < truth).sum(0)
        )
    for parameter in np.transpose(ranks):
        assert stats.chisquare(np.bincount(parameter, minlength=20)).pvalue > 0.002


CONFLICT = {
    "Intercept": P("Normal", mu=3, sigma=0.1),
    "X1": P("Normal", mu=-1, sigma=0.05),
    "X2": P("Laplace", mu=1, b=0.02),
    "X3": P("StudentT", nu=30, mu=0.5, sigma=0.1),
    "sigma": P("HalfNormal", sigma=0.1),
}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"priors": CONFLICT},
        {"priors": CONFLICT, "center_predictors": False},
        {"auto_scale": False},
    ],
)
def test_agrees_with_nuts(settings):
    model = classic("hbk", **settings)
    fast, nuts = model.fit(random_seed=1), model.fit(inference_method="pymc", draws=2000, **QUIET)
    assert fast.posterior.attrs["inference_method"] == "pzy"
    assert nuts.posterior.attrs["inference_method"] == "pymc"
    assert_same_posterior(fast, nuts)


def test_agrees_with_a_model_written_in_pymc(stars):
    model = classic("stars_cyg", PZY(adjust=False))
    idata = model.fit(random_seed=1)
    x = stars["log_te"].to_numpy()
    priors = {name: term.prior.args for name, term in model.parameters["mu"].terms.items()}
    with pm.Model():
        level, slope = (
            pm.Normal("level", **priors["Intercept"]),
            pm.Normal("log_te", **priors["log_te"]),
        )
        intercept = pm.Deterministic("Intercept", level - slope * np.median(x))
        sigma = pm.HalfStudentT("sigma", **model.parameters["sigma"].prior.args)
        pm.Laplace(
            "y", intercept + slope * x, sigma / weights_of(model), observed=stars["log_light"]
        )
        plain = pm.sample(2000, **QUIET)
    del plain.posterior["level"]
    assert_same_posterior(idata, plain)


SLOPE_PRIORS = [
    (P("Normal", mu=2, sigma=0.3), stats.norm(2, 0.3).logpdf),
    (P("Normal"), stats.norm().logpdf),
    (P("StudentT", nu=3, mu=0, sigma=0.3), stats.t(3, 0, 0.3).logpdf),
    (P("Laplace", mu=0.5, b=0.1), stats.laplace(0.5, 0.1).logpdf),
    (P("Cauchy", alpha=0, beta=0.2), stats.cauchy(0, 0.2).logpdf),
    (P("Flat"), np.zeros_like),
]
SIGMA_PRIORS = [
    (P("HalfNormal", sigma=0.4), stats.halfnorm(0, 0.4).logpdf),
    (P("HalfStudentT", nu=5, sigma=0.2), stats.t(5, 0, 0.2).logpdf),
    (P("HalfCauchy", beta=0.1), stats.halfcauchy(0, 0.1).logpdf),
    (P("Exponential", lam=6), stats.expon(0, 1 / 6).logpdf),
    (P("Gamma", alpha=20, beta=8), stats.gamma(20, 0, 1 / 8).logpdf),
    (P("Gamma", mu=2, sigma=0.5), stats.gamma(16, 0, 1 / 8).logpdf),
    (P("InverseGamma", alpha=9, beta=2), stats.invgamma(9, 0, 2).logpdf),
    (P("InverseGamma", mu=2, sigma=1), stats.invgamma(6, 0, 10).logpdf),
    (P("LogNormal", mu=-1, sigma=0.2), stats.lognorm(0.2, 0, np.exp(-1)).logpdf),
    (P("HalfFlat"), np.zeros_like),
    (2, None),
]


@pytest.mark.parametrize(
    ("slope", "sigma"),
    [(prior, SIGMA_PRIORS[0]) for prior in SLOPE_PRIORS]
    + [(SLOPE_PRIORS[0], prior) for prior in SIGMA_PRIORS[1:]],
)
def test_each_prior_matches_quadrature(slope, sigma):
    data = line(14).eval("y = y - 1")
    priors = {"x": slope[0], "sigma": sigma[0]}
    model = bmb.Model("y ~ 0 + x", data, family=PZY(adjust=False), priors=priors)
    idata = model.fit(inference_method="pzy", random_seed=1, draws=5000)
    b = np.linspace(-4, 6, 2001)[:, None]
    s = np.linspace(0.02, 8, 2000) if sigma[1] else np.array([2.0])
    total = np.abs(data["y"].to_numpy() - b * data["x"].to_numpy()) @ weights_of(model)
    log = -14 * np.log(s) - total[:, None] / s + slope[1](b) + (sigma[1](s) if sigma[1] else 0)
    mass = np.exp(log - log.max()) / np.exp(log - log.max()).sum()
    assert ("sigma" in idata.posterior) == bool(sigma[1])
    for name in idata.posterior.data_vars:
        grid = {"x": b, "sigma": s}[name]
        mean = (mass * grid).sum()
        sd = np.sqrt((mass * (grid - mean) ** 2).sum())
        assert draws(idata, name).mean() == pytest.approx(mean, abs=0.05 * sd)
        assert draws(idata, name).std() == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize("route", ["pzy", "pymc"])
@pytest.mark.parametrize("moved", [["x"], ["y"], ["x", "y"]])
def test_one_row_cannot_drag_the_posterior(moved, route, family):
    def slope(distance, route):
        data = line(60).eval("y = 3 * y")
        data.loc[0, moved] = distance
        fit = bmb.Model("y ~ x", data, family=family).fit(
            inference_method=route, draws=2000, **QUIET
        )
        return draws(fit, "x")

    start, near, far = slope(0.5, "pzy"), slope(500, "pzy"), slope(1e12, route)
    assert far.mean() == pytest.approx(near.mean(), abs=0.15 * near.std())
    assert far.std() == pytest.approx(near.std(), rel=0.12)
    assert far.mean() == pytest.approx(start.mean(), abs=start.std())


@pytest.mark.parametrize(
    ("settings", "arguments", "reason"),
    [
        ({"priors": {"x": P("Uniform", lower=2, upper=3)}}, {}, "prior of 'x'"),
        ({"priors": {"x": P("Normal", mu=0, tau=4)}}, {}, "prior of 'x'"),
        ({"priors": {"x": P("Normal", dist=pm.Logistic)}}, {}, "prior of 'x'"),
        ({"priors": {"x": P("Normal", sigma=-1)}}, {}, "prior of 'x'"),
        ({"priors": {"sigma": P("Weibull", alpha=1, beta=1)}}, {}, "prior of 'sigma'"),
        ({"potentials": [("x", lambda x: -(x**2))]}, {}, "potentials"),
        ({}, {"discard_tuned_samples": False}, "discard_tuned_samples"),
        ({}, {"nuts": {"max_treedepth": 5}}, "max_treedepth"),
    ],
)
def test_demanding_the_fast_sampler_gives_the_reason(settings, arguments, reason):
    with pytest.raises(ValueError, match=reason):
        bmb.Model("y ~ x", line(), family="pzy", **settings).fit(
            inference_method="pzy", **arguments
        )


def test_the_route_is_chosen_at_fit_time():
    model = bmb.Model("y ~ x", line(), family="pzy")
    assert model.fit().posterior.attrs["inference_method"] == "pzy"
    model.set_priors({"x": P("Uniform", lower=2, upper=3)})
    idata = model.fit(**SHORT)
    assert idata.posterior.attrs["inference_method"] == "pymc"
    assert draws(idata, "x").min() >= 2


def test_tree_is_laid_out_as_bambis():
    data = line().assign(g=list("abcd") * 25, h=list("uuvvv") * 20)
    model = bmb.Model("y ~ poly(x, 2) + g + h", data, family="pzy")
    model.set_alias({"g": "group", "sigma": "s", "y": "response"})
    fast, nuts = model.fit(**SHORT), model.fit(inference_method="pymc", **SHORT)
    assert set(fast.children) == set(nuts.children)
    assert list(fast.posterior.data_vars) == list(nuts.posterior.data_vars)
    for group in fast.children.keys() - {"sample_stats"}:
        xr.testing.assert_equal(*(0 * fit[group].to_dataset() for fit in (fast, nuts)))
    assert set(fast.sample_stats.data_vars) <= set(nuts.sample_stats.data_vars)


def test_a_seed_fixes_the_draws_for_any_cores(model):
    one, three, other = (model.fit(random_seed=s, cores=c) for s, c in [(5, 1), (5, 3), (6, 1)])
    xr.testing.assert_equal(one.posterior.to_dataset(), three.posterior.to_dataset())
    assert not np.array_equal(draws(one, "log_te"), draws(other, "log_te"))
    assert not np.array_equal(*one.posterior["log_te"][:2])


def test_sampler_arguments_are_honoured(model):
    idata = model.fit(120, 0, chains=3)
    assert dict(idata.posterior.sizes) == {"chain": 3, "draw": 120}
    assert idata.posterior.attrs["tuning_steps"] == 0
    for target, arguments in [
        (0.6, {"target_accept": 0.6}),
        (0.97, {"nuts": {"target_accept": 0.97}}),
    ]:
        rate = model.fit(random_seed=1, **arguments).sample_stats["acceptance_rate"].mean()
        assert float(rate) == pytest.approx(target, abs=0.15 * (1 - target) + 0.01)


@pytest.mark.parametrize(
    "arguments", [{"draws": 0}, {"tune": -1}, {"chains": 1.5}, {"cores": 0}, {"target_accept": 1}]
)
def test_bad_sampler_arguments(model, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        model.fit(**arguments)


def test_poor_chains_are_reported_and_good_ones_are_not(model, caplog):
    with caplog.at_level(logging.INFO, "pymc"):
        model.fit(random_seed=1)
        assert not caplog.text
        model.fit(100, random_seed=1, target_accept=0.02)
    assert "rhat statistic is larger than 1.01" in caplog.text
    assert "effective sample size per chain is smaller than 100" in caplog.text


def test_the_quick_check_never_clears_what_arviz_would_flag():
    rng = np.random.default_rng(0)
    chains = rng.normal(size=(4, 1000, 300))
    correlation = rng.uniform(-0.9, 0.95, 300)
    for t in range(1, 1000):
        chains[:, t] += correlation * chains[:, t - 1]
    chains[0, :, :100] += rng.uniform(0, 0.5, 100)
    chains[0, :, 100:200] *= rng.uniform(1, 1.6, 100)
    cleared = xr.DataArray(chains[..., clearly_mixed(chains)], dims=("chain", "draw", "j"))
    assert cleared.sizes["j"] > 50
    assert az.rhat(cleared).max() <= 1.01
    assert az.ess(cleared).min() >= 400


@pytest.fixture
def interruptible():
    """Restore Ctrl-C, which a shell has its background jobs ignore."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_the_chains():
    # Left alone, one chain's first stage of warm-up runs for over ten seconds.
    data = line(3000).assign(g=np.arange(3000) % 30)
    model = bmb.Model("y ~ x + C(g)", data, family="pzy")
    model.fit(draws=1, tune=1)
    threads, sent = threading.active_count(), []

    def interrupt():
        sent.append(time.monotonic())
        _thread.interrupt_main()

    threading.Timer(1, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(draws=1, tune=200_000, chains=2, cores=1, target_accept=0.99999)
    assert time.monotonic() - sent[0] < 2
    assert threading.active_count() <= threads + 1


@pytest.mark.parametrize("shown", [True, False])
def test_slow_work_shows_progress(model, capsys, monkeypatch, shown):
    monkeypatch.setattr("bambi_pzy.progress.DELAY", 0)
    model.fit(draws=50_000, progressbar=shown)
    assert ("Sampling" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        ("y ~ x + f", {}),
        ("weighted(rounded, n) ~ 0 + f", {"sigma": 0.8}),
        (
            "y ~ x + f",
            {
                "Intercept": bmb.Prior("Laplace", mu=3, b=0.005),
                "x": bmb.Prior("Flat"),
                "f": bmb.Prior("StudentT", nu=5, mu=1, sigma=0.7),
                "sigma": bmb.Prior("Gamma", mu=0.3, sigma=0.02),
            },
        ),
    ],
)
def test_gibbs_steps_for_a_wide_factor_agree_with_hamiltonian_paths(formula, priors, monkeypatch):
    data = line(260).assign(f=pd.Categorical(np.arange(260) % 65), n=np.resize([1, 2, 1], 260))
    model = bmb.Model(formula, data.assign(rounded=data["y"].round()), PZY(noise="laplace"), priors)
    monkeypatch.setattr(  # with no fallback, which the tight prior would call on
        "bambi_pzy.core.sampling.sampler.sample_langevin",
        lambda *arguments, fallback: sample_langevin(*arguments),
    )
    gibbs = model.fit(random_seed=1)
    monkeypatch.setattr("bambi_pzy.core.sampling.sampler.FEWEST_WIDE", 1000)
    paths = model.fit(random_seed=1)
    assert "n_steps" in paths.sample_stats
    assert "n_steps" not in gibbs.sample_stats
    assert_same_posterior(gibbs, paths)
