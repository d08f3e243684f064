"""The weights against their formulas, published results and planted outliers."""

import dataclasses
import shutil
import subprocess
from functools import partial

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import CLASSIC, classic, draws, line, median_slopes, weights_of
from scipy import sparse

from bambi_pzy import PZY, load_data, pzy_weights, weight_table
from bambi_pzy.core.regression.estimators import median_regression
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.pilot.relative_scale import interpolate, knots_and_scores

SLOPES = {"animals": ["np.log(body)"], "stars_cyg": ["log_te"], "hbk": ["X1", "X2", "X3"]}


def arrays(name):
    data = load_data(name)
    if name == "animals":
        return np.log(data[["body"]].to_numpy()), np.log(data["brain"].to_numpy())
    return data.iloc[:, :-1].to_numpy(), data.iloc[:, -1].to_numpy()


def law(d, a, g=1):
    return np.where(d <= a, 1, np.abs(1 + g**2 * (d**2 - a**2)) ** -0.5)


def cutoff(d, k):
    return np.median(d) + k * np.median(np.abs(d - np.median(d)))


def simulated(n, p):
    rng = np.random.default_rng(n)
    X = rng.standard_t(3, (n, p)) @ rng.normal(size=(p, p))
    return X, X.sum(axis=1) + rng.normal(size=n)


@pytest.mark.parametrize("k", [1, 2, 3.5])
@pytest.mark.parametrize(
    "source", [*CLASSIC, (12, 1), (20, 5), (201, 4), (20_000, 3), "signs agree"]
)
def test_quadrant_is_the_gallery_recipe(source, k):
    if source == "signs agree":
        X = np.arange(20.0)[:, None]
        y = X[:, 0] + np.sin(X[:, 0]) / 10
    else:
        X, y = arrays(source) if isinstance(source, str) else simulated(*source)
    Z = np.column_stack([y, X])
    centred = Z - np.median(Z, axis=0)
    scaled = centred / np.median(np.abs(centred), axis=0)
    R = np.corrcoef(np.sign(centred).T)

    def distance(rows, correlation):
        return np.sqrt(np.sum(rows @ np.linalg.pinv(correlation, rcond=1e-12) * rows, axis=1))

    d = distance(scaled, R)
    result = pzy_weights(X, y, k=k, method="quadrant")
    np.testing.assert_allclose(result.weights, law(d, cutoff(d, k)), atol=1e-10, rtol=0)
    np.testing.assert_allclose(result.distances, d, atol=1e-7)
    np.testing.assert_allclose(result.leverage, distance(scaled[:, 1:], R[1:, 1:]), atol=1e-10)
    np.testing.assert_allclose(result.location, np.median(Z, axis=0))


def test_planted_rows_get_the_weights_that_their_true_distances_call_for():
    """The expected values are by hand, for a standard normal predictor and noise."""
    rng = np.random.default_rng(0)
    x, error = rng.normal(size=(2, 100_000))
    x[:7], error[:7] = [0, 0, 0, 0, 3, 3, 3], [2, -3, 5, 10, 0, 2, 20]
    result = pzy_weights(x, 1 + 2 * x + error, k=1.5)
    np.testing.assert_allclose(result.leverage[:7], x[:7], atol=0.15)
    np.testing.assert_allclose(result.residual[:7], error[:7], rtol=0.05, atol=0.05)
    np.testing.assert_allclose(result.distances[:7], np.hypot(x, error)[:7], rtol=0.05)
    # The joint distance is Rayleigh's, whose median is 1.177 and whose MAD is 0.448.
    assert result.cutoff == pytest.approx(1.177 + 1.5 * 0.448, rel=0.04)
    expected = [1, 1 / 3.75, 1 / 19.75, 1 / 94.75, 1, 1, 1 / 394.75 / 2.565]
    np.testing.assert_allclose(result.weights[:7], expected, rtol=0.2)
    assert result.predictive_weight[:7].min() > 0.95


def test_the_relative_scale_interpolates_as_numpy_does():
    rng = np.random.default_rng(0)
    new = np.append(3 * rng.normal(size=20_000), [0, 1, -1e50, 1e50])
    for values in (rng.normal(size=300), rng.poisson(1.0, 300), rng.random(300) < 0.2):
        knots, scores = knots_and_scores(1.0 * values)
        expected = np.interp(new, knots, scores)
        np.testing.assert_allclose(interpolate(new, knots, scores), expected, atol=1e-12)


@pytest.mark.parametrize("growth", [0.02, 0.3, 1])
def test_the_growth_is_learnt(growth):
    rng = np.random.default_rng(0)
    x = rng.laplace(size=50_000)
    first = pzy_weights(x, rng.laplace(size=50_000))
    noise = rng.laplace(size=50_000) / law(first.leverage, first.cutoff, growth)
    assert pzy_weights(x, x + noise).growth == pytest.approx(growth, rel=0.25, abs=0.03)


@pytest.mark.parametrize(
    ("name", "gallery"), [("animals", [0.705]), ("stars_cyg", [2.78]), ("hbk", [0.13, 0.10, -0.06])]
)
def test_quadrant_slopes_match_the_gallery(name, gallery):
    idata = classic(name, PZY(method="quadrant", adjust=False)).fit(random_seed=1, draws=4000)
    for slope, expected in zip(SLOPES[name], gallery, strict=True):
        assert abs(draws(idata, slope).mean() - expected) < 0.2 * draws(idata, slope).std()


def test_unadjusted_intervals_are_near_the_papers():
    paper = np.array([(0.67, 0.83), (1.96, 3.98), (-0.06, 0.19), (-0.11, 0.14), (-0.24, 0.01)])
    ends = []
    for name, slopes in SLOPES.items():
        idata = classic(name, PZY(adjust=False)).fit(random_seed=1, draws=4000)
        ends += [np.quantile(draws(idata, slope), [0.025, 0.975]) for slope in slopes]
    assert np.sqrt(np.mean(((ends - paper) / np.diff(paper)) ** 2)) < 0.2


@pytest.mark.parametrize("noise", [1, 2])
def test_no_bias_on_a_large_clean_table(noise):
    errors = []
    for seed in range(10):
        data = line(100_000, seed).eval(f"y = x + {noise} * (y - x)")
        errors.append(
            draws(bmb.Model("y ~ x", data, family="pzy").fit(random_seed=1), "x").mean() - 1
        )
    assert abs(np.mean(errors)) < 3 * 1.3 * noise / np.sqrt(10 * 100_000)


@pytest.mark.parametrize(("n", "replicates"), [(1000, 20), (30_000, 2)])
def test_thirty_percent_bad_leverage(n, replicates):
    errors = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
        data["y"] = data.sum(axis=1) + rng.normal(size=n)
        data.loc[: 0.3 * n, "a"] += 10
        idata = bmb.Model("y ~ a + b + c", data, family="pzy").fit(random_seed=1)
        errors.append(draws(idata, "a").mean() - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.1


@pytest.mark.parametrize(("n", "p"), [(12, 1), (20, 5)])
def test_few_clean_rows_lose_little(n, p, family):
    rng, low, errors = np.random.default_rng(0), [], []
    for _ in range(300):
        X = rng.normal(size=(n, p))
        y = X.sum(axis=1) + rng.normal(size=n)
        weights = pzy_weights(X, y, method=family.method).weights
        low.append(np.mean(weights < 0.5))
        errors.append([median_slopes(X, y, w) - 1 for w in (weights, np.ones(n))])
    weighted, plain = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert weighted < 1.25 * plain
    if family.method == "mm":  # the gallery's formula fixes quadrant's share, at about a tenth
        assert np.mean(low) <= 0.05


def test_kinds_on_the_classic_sets():
    hbk = weight_table(classic("hbk"))["kind"]
    assert list(hbk) == ["bad leverage"] * 10 + ["good leverage"] * 4 + ["regular"] * 61
    stars = weight_table(classic("stars_cyg"))
    assert list(stars.index[stars["kind"] == "bad leverage"] + 1) == [11, 20, 30, 34]
    lightest = load_data("animals")["species"][np.argsort(weights_of(classic("animals")))[:3]]
    assert set(lightest) == {"Dipliodocus", "Triceratops", "Brachiosaurus"}


@pytest.mark.parametrize("p", [1, 3, 10])
def test_clean_rows_are_regular(p, family):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(2000, p))
    result = pzy_weights(X, X.sum(axis=1) + rng.normal(size=2000), method=family.method)
    assert np.mean(result.kind == "regular") >= 0.9


@pytest.mark.parametrize("decimals", [0, 12])
def test_a_sampled_table_ignores_order_and_units_and_keeps_rare_levels(decimals):
    rng, n = np.random.default_rng(0), 60_000
    level = np.append(np.repeat([0, 1], 12), rng.integers(2, 4, n - 24))
    x = (3 * rng.normal(size=n) + 100 * (level == 0) - 100 * (level == 1)).round(decimals)
    X = np.column_stack([x, rng.normal(size=n).round(decimals + 1), np.eye(4)[level, 1:]])
    y = (x + 500 * (level < 2) + 3 * rng.normal(size=n)).round(decimals)
    y[[0, 12]] += 100
    weights = pzy_weights(X, y).weights
    assert weights[[0, 12]].max() < 0.01
    assert min(np.median(weights[level == j]) for j in range(4)) > 0.9
    order = rng.permutation(n)
    again = pzy_weights(X[order, ::-1] * 1e-7, y[order] * 1e11).weights
    np.testing.assert_allclose(again, weights[order], atol=1e-6)


def test_median_regression_matches_linear_programming():
    X, y = simulated(2000, 3)
    design = Regressors(np.vstack([np.ones(2000), X.T]))
    found = design.coefficients(median_regression(design, y))[1:]
    np.testing.assert_allclose(found, median_slopes(X, y, np.ones(2000)), atol=0.01)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with robustbase")
def test_distances_and_residuals_agree_with_robustbase(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3))
    y = X.sum(axis=1) + rng.normal(size=2000) + 20 * (np.arange(2000) < 100)
    np.savetxt(tmp_path / "d.txt", np.column_stack([y, X]))
    script = """library(robustbase); set.seed(1); d <- read.table("d.txt"); f <- lmrob(V1 ~ ., d)
        z <- resid(f) / lmrob(V1 ~ ., d[-(1:100), ])$scale  # outliers would inflate its scale
        write.table(cbind(sqrt(covMcd(d[-1])$mah), z), "o.txt", col.names = F, row.names = F)"""
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    leverage, residual = np.loadtxt(tmp_path / "o.txt").T
    result = pzy_weights(X, y)
    np.testing.assert_allclose(result.leverage, leverage, rtol=0.08, atol=0.05)
    np.testing.assert_allclose(result.residual, residual, rtol=0.05, atol=0.2)


def test_result_is_frozen_and_inputs_are_untouched():
    X, y = simulated(50, 2)
    before = X.copy(), y.copy()
    result = pzy_weights(X, y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.cutoff = 1
    with pytest.raises(ValueError, match="read-only"):
        result.weights[0] = 1
    np.testing.assert_array_equal(X, before[0])
    np.testing.assert_array_equal(y, before[1])
    np.testing.assert_allclose(result.for_new_rows(X[:5]), result.predictive_weight[:5])


def test_new_rows_are_matched_by_name():
    X, y = simulated(200, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    result = pzy_weights(frame, y, method="quadrant")
    shuffled = frame[list("cab")].assign(other="text")
    np.testing.assert_allclose(result.for_new_rows(shuffled), result.predictive_weight)
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        result.for_new_rows(frame.rename(columns={"b": "d"}))
    with pytest.raises(ValueError, match="must have 3 columns"):
        result.for_new_rows(X[:, :2])
    with pytest.raises(ValueError, match="'a' is NaN"):
        result.for_new_rows(frame.assign(a=np.nan))


@pytest.mark.parametrize("intercept", [0, 1])
def test_an_absorbed_factor_gives_the_plain_results(intercept):
    rng = np.random.default_rng(0)
    levels = np.eye(30)[:, rng.integers(30, size=400)][intercept:]
    others = [np.ones((intercept, 400)), rng.normal(size=(2, 400)), rng.random((2, 400)) < 0.4]
    matrix = rng.permutation(np.vstack([levels, *others]))
    design, (weights, y) = Regressors(matrix[:, :350]), rng.random((2, 350))
    assert len(design.white) == 4 + intercept
    X = matrix[:, :350].T
    expected = np.linalg.solve(X.T * weights @ X, X.T @ (weights * y))
    np.testing.assert_allclose(design.step(weights, weights * y), X @ expected)
    np.testing.assert_allclose(design.solve(weights, X.T @ (weights * y)), expected)
    np.testing.assert_allclose(design.coefficients(X @ expected), expected)
    np.testing.assert_allclose(
        design.hat(matrix), np.diag(matrix.T @ np.linalg.solve(X.T @ X, matrix))
    )


def two_factors(layout, n=1200):
    """Return the codes of two factors that are both too large to be ordinary columns."""
    rng = np.random.default_rng(0)
    first, second = rng.permutation(n) % 120, rng.permutation(n) % 70
    return first, {
        "crossed": second,
        "nested": first // 2,
        "in two parts": second // 2 * 2 + first % 2,
        "chained": first + second % 2,
    }[layout]


LAYOUTS = ["crossed", "nested", "in two parts", "chained"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_two_absorbed_factors_give_the_plain_results(layout, storage):
    rng, (first, second) = np.random.default_rng(1), two_factors(layout)
    levels = [np.eye(codes.max() + 2)[1:, codes] for codes in (first, second)]  # one is empty
    matrix = rng.permutation(np.vstack([np.ones(1200), rng.normal(size=(2, 1200)), *levels]))
    X, (weights, y) = matrix[:, :1100].T, rng.random((2, 1100))
    design, root = Regressors(storage(X.T)), np.sqrt(weights)
    assert len(design.white) == 2  # the constant is a 0/1 column too
    assert design.rank == np.linalg.matrix_rank(X)
    expected = X @ np.linalg.lstsq(X * root[:, None], y * root, rcond=1e-10)[0]
    close = partial(np.testing.assert_allclose, atol=1e-5)
    close(design.step(weights, weights * y), expected)
    close(X @ design.solve(weights, X.T @ (weights * y)), expected)
    close(X @ design.coefficients(expected), expected)
    inverse = np.linalg.pinv(X, rcond=1e-10)
    close(design.project(y), X @ (inverse @ y))
    for rows in (matrix, matrix[:, -9:]):
        close(design.hat(storage(rows)), np.sum((inverse.T @ rows) ** 2, axis=0))
    hat = np.diag(X[:200] @ np.linalg.pinv(X[:200], 1e-10))
    np.testing.assert_array_equal(Regressors(storage(X[:200].T)).fitted_exactly(), hat > 1 - 1e-9)
    unseen = np.eye(len(matrix))[:, ~matrix.any(axis=1)]
    assert design.hat(storage(unseen)).min() > 1e7


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_sparse_factors_change_no_weight(layout, monkeypatch):
    rng, (first, second) = np.random.default_rng(1), two_factors(layout)
    x, bad = rng.normal(size=1200), rng.random(1200) < 0.08
    y = x + rng.normal(0, 3, 120)[first] + rng.normal(0, 3, 70)[second] + rng.normal(size=1200)
    X = np.column_stack([x + 10 * bad, np.eye(120)[first, 1:], np.eye(70)[second, 1:]])
    y[:12] = 1e12
    found, rows = pzy_weights(X, y).weights, rng.permutation(1200)
    assert found[bad].max() < 0.2
    assert np.mean(found[~bad] < 0.5) < 0.04
    np.testing.assert_allclose(pzy_weights(X[rows], 1e5 * y[rows]).weights, found[rows], atol=1e-6)
    monkeypatch.setattr("bambi_pzy.core.numerics.arrays.FEWEST_SPARSE", np.inf)
    np.testing.assert_allclose(pzy_weights(X, y).weights, found, atol=1e-6)


def test_arrays_and_models_agree_and_a_constant_column_is_ignored(family):
    X, y = arrays("hbk")
    result = pzy_weights(np.column_stack([np.ones(75), X]), y, method=family.method)
    np.testing.assert_allclose(result.weights, weights_of(classic("hbk", family)), atol=1e-9)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((9, 2, 2)), np.arange(9), "'X' must have 1 or 2 dimensions"),
        (np.arange(9), np.arange(8), "'y' must have one value for each of the 9 rows"),
        (pd.DataFrame({"g": list("abcdefghi")}), np.arange(9), "'g' must hold numbers"),
        ([*range(8), np.nan], np.arange(9), r"'X\[:, 0\]' is NaN"),
        (pd.Series(range(9)), pd.Series(range(9))[::-1], "different indexes"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(ValueError, match=message):
        pzy_weights(X, y)


def test_unknown_data_set():
    with pytest.raises(ValueError, match="'name' must be one of"):
        load_data("iris")
