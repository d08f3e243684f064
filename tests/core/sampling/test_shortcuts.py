"""The shortcuts that make fits quick leave the results exact."""

from dataclasses import replace

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import weights_of

from bambi_pzy import PZY
from bambi_pzy.core.likelihood.noise import Laplace
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.estimators import bisquare_loss
from bambi_pzy.core.sampling.chains import Run
from bambi_pzy.core.sampling.hmc.mode import MedianRegression, find_mode
from bambi_pzy.core.sampling.hmc.shortlist import build_shortlist, linear_term
from bambi_pzy.core.sampling.hmc.smoothing import inverse_jumps, smoothed_sum, smoothing_for
from bambi_pzy.core.sampling.hmc.target import build_target, evaluate, move_axes, workspace_for
from bambi_pzy.core.sampling.hmc.transition import (
    STATISTICS,
    UNIFORMS,
    State,
    bandwidth_for,
    transition,
)
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.regression import Regression
from bambi_pzy.core.sampling.sampler import sample
from bambi_pzy.core.weighting.columns.subsample import _systematic


def regression_of(X, y, subsample=None):
    return Regression(
        predictors=X,
        y=y,
        rates=np.ones(len(y)),
        exponents=np.ones(len(y)),
        noise=Laplace(),
        centring=Centring(np.zeros(len(X)), True),
        start=np.zeros(len(X) + 1),
        priors=np.array([Prior(Shape.NORMAL, 0, 10)] * (len(X) + 1), dtype=float),
        scale=Prior(float(Shape.NORMAL), 0.0, 10.0),
        subsample=subsample,
    )


def target_of(n, p):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(p, n))
    return build_target(MedianRegression.of(regression_of(X, X[0] + rng.normal(size=n))))


def by_level(kind):
    rng = np.random.default_rng(0)
    if kind == "rare levels":
        g = np.repeat(np.arange(5), [1, 2, 4, 10, 60_000])
        return g, rng.normal(size=len(g))
    if kind == "median between two ratings":
        g = np.repeat(np.arange(4), 50_000)
        return g, np.where(g == 2, np.arange(len(g)) % 2, np.round(g + rng.normal(size=len(g))))
    if kind == "ratings in uneven levels":
        g = np.minimum(rng.zipf(1.6, 30_000), 15) - 1
        return g, np.round(0.3 * g + rng.normal(size=len(g)))
    g = rng.integers(30, size=3000)
    return g, rng.normal(size=len(g))


def exact_moments(y, weights):
    """Integrate exp(-sum(weights * |y - mu|)) on a fine grid. Return its mean and sd."""
    values, codes = np.unique(y, return_inverse=True)
    mass = np.bincount(codes, weights)
    knots = np.r_[values[0] - 30, values, values[-1] + 30]
    slopes = 2 * np.r_[0, np.cumsum(mass)] - mass.sum()
    loss = np.r_[0, np.cumsum(slopes * np.diff(knots))]
    grid = knots[loss.argmin()] + np.sinh(np.linspace(-18, 18, 200_001)) * 1e-6
    density = np.exp(loss.min() - np.interp(grid, knots, loss)) * np.gradient(grid)
    mean = np.average(grid, weights=density)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=density))


@pytest.mark.parametrize(
    "kind", ["rare levels", "median between two ratings", "ratings in uneven levels", "many levels"]
)
def test_level_medians_match_quadrature(kind):
    g, y = by_level(kind)
    data = pd.DataFrame({"g": pd.Categorical(g), "y": y})
    priors = {"g": bmb.Prior("Flat"), "sigma": 1}
    model = bmb.Model("y ~ 0 + g", data, family=PZY(adjust=False), priors=priors)
    idata = model.fit(draws=20_000, random_seed=1)
    values, weights = idata.posterior["g"], weights_of(model)
    exact = np.transpose([exact_moments(y[g == j], weights[g == j]) for j in range(g.max() + 1)])
    for statistic, method, truth in zip(("mean", "std"), ("mean", "sd"), exact, strict=True):
        error = getattr(values, statistic)(("chain", "draw")) - truth
        assert (abs(error) < 4.5 * az.mcse(values, method=method)).all()
    assert az.ess(values).min() > 8000
    assert not idata.sample_stats["diverging"].any()
    assert idata.sample_stats["n_steps"].mean() < 50


def test_a_rare_level_stays_within_the_shortlist():
    g, y = by_level("rare levels")
    regression = regression_of(np.eye(5)[g].T[:4], y)
    target = build_target(MedianRegression.of(regression))
    draws = sample(regression, np.random.default_rng(0), Run()).coefficients.reshape(-1, 5)
    radii = np.linalg.norm(np.linalg.solve(target.root, (draws - target.centre).T), axis=0)
    assert radii.max() < target.shortlist.limit
    assert len(target.shortlist.reach) < len(y) / 5
    # A row alone in its level leaves its coefficient about as uncertain as the noise.
    assert np.linalg.norm(target.root[1]) == pytest.approx(np.sqrt(2) * np.abs(y).mean(), rel=0.5)


@pytest.mark.parametrize(("n", "p", "step"), [(50, 1, 0.6), (3000, 20, 0.6), (3000, 2, 4.8)])
def test_a_transition_is_reversible(n, p, step):
    target = target_of(n, p)

    def move(position, momentum):
        state, proposal = State(position.copy(), np.zeros(p + 2)), State(*np.zeros((2, p + 2)))
        room, momentum, statistics = workspace_for(target), momentum.copy(), np.zeros(1, STATISTICS)
        density, _ = evaluate(target, position, 0.0, state.gradient, room)
        evaluate(target, position, bandwidth_for(step), state.gradient, room)
        accept = np.array([(0.5, 0.5, 0.0)], UNIFORMS)[0]
        transition(target, room, state, proposal, density, step, momentum, accept, statistics[0])
        return state.position, momentum, statistics["energy_error"][0]

    for start, push in np.random.default_rng(0).normal(size=(20, 2, p + 2)):
        end, momentum, error = move(start, push)
        back, returned, error_back = move(end, -momentum)
        assert np.linalg.norm(end - start) > 0.1
        np.testing.assert_allclose([back, -returned], [start, push], atol=1e-4)
        assert error_back == pytest.approx(-error, abs=1e-3)


def test_the_smoothed_gradient_tends_to_the_true_one():
    rng = np.random.default_rng(0)
    design, residual = rng.standard_t(3, (20, 3000)), rng.laplace(size=3000)
    root = np.eye(20) / 100
    shortlist = build_shortlist(design, residual, root)
    smoothing = smoothing_for(shortlist, inverse_jumps(shortlist, 1.0), np.eye(20))
    gap = np.zeros(len(shortlist.reach), np.float32)
    for radius in (0.1, 1, 3):
        u, gradient = radius * rng.normal(size=20), np.zeros(20)
        moved = residual - root @ u @ design
        total = smoothed_sum(shortlist, smoothing, u, 1e-6, gradient, gap)
        assert total == pytest.approx(np.abs(moved).sum(), rel=1e-5)
        np.testing.assert_allclose(gradient, -(design @ np.sign(moved)) @ root, atol=1e-3)


@pytest.mark.parametrize("stretch", [0.05, 3])
def test_moving_the_axes_keeps_the_density(stretch):
    rng, old = np.random.default_rng(0), target_of(5000, 3)
    shift, axes = stretch * rng.normal(size=5), np.eye(5) + stretch * rng.normal(size=(5, 5))
    new = move_axes(old, shift, axes)
    assert (new.shortlist is old.shortlist) == (stretch < 1)
    for z in rng.normal(size=(20, 5)):
        before, after = np.zeros((2, 5))
        expected, _ = evaluate(old, shift + axes @ z, 0.0, before, workspace_for(old))
        for gradient in (after, np.zeros(0)):
            found, _ = evaluate(new, z, 0.0, gradient, workspace_for(new))
            assert found == pytest.approx(expected, 1e-12)
        np.testing.assert_allclose(after, before @ axes, atol=1e-7)


@pytest.mark.parametrize("subsample", ["typical", "misleading"])
@pytest.mark.parametrize(
    ("noise", "tilt"),
    [("normal", 0.0), ("lognormal", 0.0), ("poisson", 0.0), ("normal", -0.8), ("lognormal", 0.9)],
)
def test_globbing_rows_finds_the_mode_of_all(noise, tilt, subsample):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 100_000))
    y = 0.1 * X[0] + getattr(rng, noise)(size=100_000)
    rows = np.arange(4000) if subsample == "typical" else np.argsort(y)[-4000:]
    regression = replace(MedianRegression.of(regression_of(X, y, rows)), tilt=tilt)
    quick = find_mode(regression)
    whole = find_mode(replace(regression, subsample=None))
    np.testing.assert_allclose(
        quick.residual, regression.residual - quick.step @ regression.regressors, atol=1e-12
    )
    assert np.linalg.norm(np.linalg.solve(whole.root, quick.step - whole.step)) < 2
    assert quick.log_sigma == pytest.approx(whole.log_sigma, abs=whole.log_sigma_sd / 4)


@pytest.mark.parametrize("shape", ["normal", "standard_cauchy", "poisson", "nearly constant"])
def test_binned_picks_are_those_of_a_full_sort(shape):
    rng, n = np.random.default_rng(0), 50_000
    if shape == "nearly constant":
        score = np.where(np.arange(n) % 1000 == 1, rng.normal(size=n), 0)
    else:
        score = getattr(rng, shape)(size=n).astype(float)
    chances = np.where(score > 2, 1, 300 / (n + np.pi))
    order = np.argsort(score)
    total = np.cumsum(chances[order])
    half = np.floor(total[-1] / 2 - 0.5)
    expected = order[np.searchsorted(total, total[-1] / 2 + np.arange(-half - 0.5, half + 1))]
    np.testing.assert_array_equal(np.sort(score[_systematic(score, chances)]), score[expected])


def test_results_do_not_depend_on_where_arrays_lie_in_memory():
    rng = np.random.default_rng(0)
    for n in range(4, 40):
        values, shortlist = rng.normal(size=n), target_of(100, n - 1).shortlist
        results = set()
        for gap in (0, 1000):  # compiled loops take another path when arrays are close together
            memory = np.zeros(2 * n + gap)
            given, filled = memory[:n], memory[n + gap :]
            given[:] = values
            results.add((bisquare_loss(given, 3.0), linear_term(shortlist, given, filled)))
        assert len(results) == 1
