"""The error law, its fit and the far rows' second explanation, against SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy_law import Law, posterior_mode

from bambi_pzy import pzy_weights
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.prediction.error_law import ErrorLaw
from bambi_pzy.core.prediction.law_fit import Tally, fit_law
from bambi_pzy.core.weighting.leverage.far_values import impute_far_values

SKEWED = np.array([-0.3, 0.2, 0.4, 1.0, -1.5])
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t(3)": lambda rng, n: rng.standard_t(3, n),
    "skewed": lambda rng, n: rng.gamma(3, size=n) - 2.7,
    "coded": lambda rng, n: np.where(rng.random(n) < 0.08, 1e6, rng.normal(size=n)),
}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-size, size) for size in (2, 1, 1, 4, 6)]))
def test_densities_and_chances_match_scipy(numbers):
    law, oracle, grid = ErrorLaw.of(np.array(numbers)), Law(numbers), np.linspace(-30, 30, 41)
    np.testing.assert_allclose(law.log_pdf(grid), np.log(oracle.pdf(grid)), rtol=1e-9)
    chances = np.exp(law.log_chance(grid[:-1], grid[1:]))
    np.testing.assert_allclose(chances, np.diff(oracle.cdf(grid)), rtol=1e-6)
    shares = np.linspace(0.001, 0.999, 21)
    np.testing.assert_allclose(Law(numbers, outliers=False).cdf(law.quantile(shares)), shares)


def test_the_sd_is_that_of_the_ordinary_errors():
    oracle = Law(SKEWED, outliers=False)
    mass, mean, square = (
        integrate.quad(lambda e, k=k: e**k * oracle.pdf(e), -np.inf, np.inf)[0] for k in range(3)
    )
    assert mass == pytest.approx(1)
    assert ErrorLaw.of(SKEWED).sd == pytest.approx(np.sqrt(square - mean**2))


@pytest.mark.parametrize("bounds", [None, (-1, 0.5), (2, np.inf), (-np.inf, -4)])
def test_draws_follow_the_law(bounds):
    rng, oracle = np.random.default_rng(0), Law(SKEWED)
    drawn = ErrorLaw.of(SKEWED).draw(
        rng, np.zeros((20_000, 1)), np.ones((1, 1)), np.ones(1), bounds
    )
    low, high = oracle.cdf(np.array(bounds or (-np.inf, np.inf)))
    assert stats.kstest((oracle.cdf(drawn.ravel()) - low) / (high - low), "uniform").pvalue > 0.001


def test_modified_responses_match_scipy():
    rng, law, oracle = np.random.default_rng(0), ErrorLaw.of(SKEWED), Law(SKEWED)
    mu, sigma = 3 * rng.normal(size=(50, 9)), rng.uniform(1, 2, (50, 1))
    y, weights, ones = rng.uniform(-1, 2, 9), rng.uniform(0.1, 1, 9), np.ones(9)
    rate, side = weights / sigma, np.resize([-1, 0, 1], 9)
    density, below = oracle.pdf((y - mu) * rate) * rate, oracle.cdf((y - mu) * rate)
    within = oracle.cdf((2 - mu) * rate) - oracle.cdf((-1 - mu) * rate)
    for response, expected in [
        (Response(y, censoring=1.0 * side), np.choose(side + 1, [below, density, 1 - below])),
        (Response(y, lower=-ones, upper=2 * ones), density / within),
        (Response(y, counts=np.arange(9.0)), density ** np.arange(9)),
    ]:
        np.testing.assert_allclose(law.log_density(response, mu, sigma, weights), np.log(expected))


def assert_same_law(numbers, expected):
    grid = np.linspace(-5, 5, 41)
    np.testing.assert_allclose(Law(numbers).cdf(grid), Law(expected).cdf(grid), atol=0.004)


@pytest.mark.parametrize("n", [30, 2000])
@pytest.mark.parametrize("noise", NOISES)
def test_the_fit_is_the_posterior_mode(noise, n):
    errors, tally = NOISES[noise](np.random.default_rng(n), n), Tally()
    tally.add_errors(errors[None], np.ones(n))
    expected = posterior_mode(lambda law: np.log(law.pdf(errors)).sum())
    assert_same_law(fit_law(tally).numbers, expected)


def test_so_it_is_of_censored_and_truncated_errors():
    errors, tally = np.random.default_rng(0).standard_t(5, 1000), Tally()
    seen, cut = errors[(errors > -1) & (errors < 1)], np.count_nonzero(errors >= 1)
    tally.add_errors(seen[None], np.ones(len(seen)))
    counts = np.array([cut, -cut - len(seen)], dtype=float)
    tally.add_intervals(np.array([[1.0, -1]]), np.full((1, 2), np.inf), counts)
    expected = posterior_mode(
        lambda law: np.log(law.pdf(seen)).sum() + counts @ np.log(1 - law.cdf(np.array([1, -1])))
    )
    grid = np.linspace(-1, 3, 9)
    found, expected = (1 - Law(each).cdf(grid) for each in (fit_law(tally).numbers, expected))
    np.testing.assert_allclose(found / found[0], expected / expected[0], atol=0.01)


def test_a_far_value_is_replaced_by_its_regression_on_the_others():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([5, -3], [[4, 4.8], [4.8, 9]], 4000)  # correlation 0.8
    geometry = pzy_weights(X, rng.normal(size=4000))._law.geometry
    rows = np.array([[-999.0, 7.0, 99.0], [0.0, 50.0, 99.0]])
    imputed, variance = impute_far_values(geometry, rows, np.repeat([[2.0], [1.0]], 3, axis=1))
    np.testing.assert_allclose(imputed, [[5 + 3 * 4.8 / 9, 7, 5], [0, -0.6, -3]], atol=0.2)
    np.testing.assert_allclose(variance, [4 * 4 * 0.36, 9 * 0.36, 16 + 9 + 4 * 4.8], rtol=0.15)


def test_a_code_does_not_make_the_tail_of_another_column_wrong():
    rng = np.random.default_rng(0)
    geometry = pzy_weights(rng.normal(size=(500, 2)), rng.normal(size=500))._law.geometry
    rows = np.array([[-999.0, -999], [5, 99]])
    imputed, _ = impute_far_values(geometry, rows, np.ones((2, 2)))
    np.testing.assert_allclose(imputed[1], [5, 0], atol=0.2)
