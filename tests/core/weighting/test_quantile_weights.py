"""The weights, the relative scale and the power of a quantile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.weights import compute_weights

LOG_NORMAL = stats.lognorm(1)


def table(n, noise=LOG_NORMAL, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2, n))
    return X, X.sum(axis=0) + noise.rvs(size=n, random_state=rng)


def weigh(X, y, q, **more):
    return compute_weights(Problem(X, y, ("a", "b"), **more), Settings(quantile=q))


@pytest.mark.parametrize("skewed_predictor", [False, True])
def test_a_long_tail_keeps_its_weight(skewed_predictor):
    X, y = table(2000)
    if skewed_predictor:
        X[0], y = np.exp(X[0]), y - X[0] + np.exp(X[0])
    tail = y - X.sum(axis=0) > LOG_NORMAL.ppf(0.95)
    assert np.mean(weigh(X, y, None).rows.weights[tail] < 0.5) > 0.95
    rows = weigh(X, y, 0.95).rows
    assert np.mean(rows.weights[tail] < 0.5) < 0.03
    assert np.mean(rows.kind[tail] == "vertical outlier") < 0.03


@pytest.mark.parametrize("fault", ["response", "code", "leverage"])
def test_wrong_rows_lose_theirs(fault):
    (X, y), wrong = table(1000), np.arange(1000) < 80
    if fault == "response":
        y[wrong] = 999999
    else:
        X[0, wrong] = -999 if fault == "code" else X[0, wrong] - 10
    weights = weigh(X, y, 0.95).rows.weights
    assert weights[wrong].max() < 0.01
    assert np.mean(weights[~wrong] < 0.5) < 0.01


def test_each_side_has_its_own_gap():
    X, y = table(2000)
    y[:2] = X[:, :2].sum(axis=0) + np.array([9, -7])
    above, below = weigh(X, y, 0.5).rows.weights[:2]
    assert above > 0.99
    assert below < 0.02


def test_far_rows_that_crowd_a_tail_lose_weight_without_a_gap():
    X, y = table(2000, stats.t(3))
    X[0, :200] += 5
    assert np.median(weigh(X, y, 0.1).rows.weights[:200]) < 0.1


def test_rows_above_a_floor_are_no_outliers():
    X, y = table(2000, stats.norm())
    y = y.clip(0)
    y[:100] = 999999
    weights = weigh(X, y, 0.9).rows.weights
    assert weights[:100].max() < 1e-6
    assert weights[100:].min() > 0.5


@pytest.mark.parametrize("q", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("noise", [stats.norm(), stats.t(3), LOG_NORMAL], ids=["z", "t", "log"])
def test_the_power_is_that_of_the_true_density(noise, q):
    """The posterior's variance is loss / (power f), and a sample quantile's q (1 - q) / f²."""
    at = noise.ppf(q)
    loss = q * noise.expect(lambda e: e - at, lb=at) - (1 - q) * noise.expect(
        lambda e: e - at, ub=at
    )
    expected = noise.pdf(at) * loss / (q * (1 - q))
    assert weigh(*table(20_000, noise), q).power == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("q", [0.1, 0.95])
def test_the_scale_follows_the_density_at_the_quantile(q):
    """One level's noise is log-normal: tighter than the other's below, and far wider above."""
    X, _ = table(20_000)
    X[0], errors = X[0] > 0, np.random.default_rng(1).normal(size=20_000)
    scale = weigh(X, X[1] + np.where(X[0], np.exp(errors), errors), q).rows.scale
    ratio = np.median(scale[X[0] == 1]) / np.median(scale[X[0] == 0])
    assert ratio == pytest.approx(np.exp(stats.norm.ppf(q)), rel=0.25)


def test_counts_act_as_repeated_rows():
    X, y = table(3000, stats.norm())
    rows = np.vstack([X, y]).round()
    distinct, counts = np.unique(rows, axis=1, return_counts=True)
    counted = weigh(distinct[:2], distinct[2], 0.9, counts=counts.astype(float))
    assert counted.power == pytest.approx(weigh(rows[:2], rows[2], 0.9).power, rel=0.1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.03, 0.97), st.floats(-6, 6))
def test_mirror_units_and_order_change_nothing(seed, q, log_unit):
    X, y = table(300, seed=seed)
    y[:10], order = 500, np.random.default_rng(seed).permutation(300)
    own, unit = weigh(X, y, q), 10**log_unit
    other = weigh(X[:, order] / unit, unit * (7 - y[order]), 1 - q)
    np.testing.assert_allclose(other.rows.weights, own.rows.weights[order], atol=1e-6)
    np.testing.assert_allclose(other.rows.scale, own.rows.scale[order], rtol=1e-5)
    assert other.power == pytest.approx(own.power, rel=1e-5)
