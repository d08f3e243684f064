"""Ordinary formulas and tables give the right fit."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, SHORT, draws, fitted_means, line, weights_of
from scipy.linalg import null_space

from bambi_pzy import PZYWarning, weight_table
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.collinearity import collinear_columns

# The graph takes the weights as given, so one method is enough on NUTS.
each_method_and_route = pytest.mark.parametrize(
    ("family", "route"), [("mm", "pzy"), ("quadrant", "pzy"), ("mm", "pymc")], indirect=["family"]
)
N = 400


def table():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=N),
        "z": rng.normal(size=N),
        "g": rng.choice(list("abc"), N),
        "h": rng.choice(list("uv"), N),
        "flag": rng.random(N) < 0.15,
        "dummy": (rng.random(N) < 0.3).astype(int),
        "zeros": np.where(rng.random(N) < 0.7, 0, rng.lognormal(size=N)),
        "rating": rng.choice(5, N, p=[0.05, 0.2, 0.4, 0.25, 0.1]) + 1,
        "count": rng.poisson(1.2, N),
        "amount": rng.lognormal(3, 1, N),
        "time": 1.7e12 + 1e5 * rng.normal(size=N),
        "year": rng.integers(1990, 2020, N),
        "rare": ["one", "two", "two", "three", "three", "three", *rng.choice(list("st"), N - 6)],
    }
    return pd.DataFrame(columns).assign(unused=lambda d: pd.Categorical(d["g"], list("0abcd")))


MEANS = {
    "1": "3 + 0 * x",
    "g": "5 * (g == 'b')",
    "g * h": "5 * (g == 'b') * (h == 'u')",
    "0 + g:h": "100 + 5 * (g == 'b')",
    "0 + x": "2 * x",
    "0 + g + time": "(g == 'b') + (time - 1.7e12) / 1e5",
    "x + flag + dummy": "x + 3 * flag - dummy",
    "x + unused": "x + (g == 'b')",
    "x + rare": "x + 20 * (rare == 'three')",
    "x * g": "x * (1 + 3 * (g == 'b'))",
    "x:g": "x * (1 + 3 * (g == 'b'))",
    "x * z": "2 * x * z",
    "x:z": "2 * x * z",
    "x + offset(amount)": "x + amount",
    "poly(x, 3)": "x ** 3 / 3",
    "bs(x, df=6)": "x ** 2",
    "scale(x)": "x",
    "x + I(x ** 2)": "x ** 2",
    "year + I(year ** 2)": "(year - 2005) ** 2 / 50",
    "x + zeros": "x + 2 * zeros",
    "zeros": "2 * zeros",
    "rating + count": "rating + 2 * count",
    "amount": "amount / 10",
}


def planted(terms, contaminated):
    data = table()
    mean = data.eval(MEANS[terms]).to_numpy(dtype=float)
    data["y"] = mean + np.random.default_rng(1).normal(size=N)
    if contaminated:
        data.loc[N - 32 : N - 17, "y"] += 50
        for name in ("x", "zeros", "amount", "time", "count", "year"):
            data.loc[N - 16 :, name] += np.ceil(10 * data[name].std()).astype(int)
    return data, mean


@pytest.mark.parametrize("contaminated", [False, True])
@pytest.mark.parametrize("terms", MEANS)
def test_formulas(terms, contaminated, family):
    data, mean = planted(terms, contaminated)
    model = bmb.Model(f"y ~ {terms}", data, family=family)
    idata = model.fit(inference_method="pzy", random_seed=1)
    assert max(float(values.max()) for values in az.rhat(idata).data_vars.values()) < 1.02
    assert np.abs(fitted_means(model, idata) - mean)[: N - 32].mean() < 0.25
    weights = weights_of(model)
    assert np.mean(weights[: N - 32] < 0.5) < 0.2
    assert not contaminated or weights[N - 32 : N - 16].max() < 0.2


@pytest.mark.parametrize(
    "terms", ["1", "0 + g:h", "x * g", "x + offset(amount)", "bs(x, df=6)", "x + zeros"]
)
def test_formulas_on_nuts(terms):
    data, mean = planted(terms, contaminated=True)
    model = bmb.Model(f"y ~ {terms}", data, family="pzy")
    idata = model.fit(inference_method="pymc", **SHORT)
    assert np.abs(fitted_means(model, idata) - mean)[: N - 32].mean() < 0.25


@pytest.mark.parametrize("value", [1e2, 1e5, 1e8])
@pytest.mark.parametrize("terms", ["poly(x, 2)", "poly(x, 3)", "bs(x, df=5)", "x + I(x ** 2)"])
@pytest.mark.filterwarnings("ignore:These columns are collinear")
def test_a_far_row_does_not_straighten_a_curve(terms, value, family):
    data = line(300).eval("y = y + x ** 2")
    data.loc[0, "x"] = value
    model = bmb.Model(f"y ~ {terms}", data, family=family)
    errors = fitted_means(model, model.fit(random_seed=1)) - data.eval("1 + x + x ** 2")
    assert errors[1:].abs().mean() < 0.2


@pytest.mark.parametrize("coding", ["text", "reference", "number"])
def test_a_distant_level_keeps_its_weight(family, coding):
    data, far = line(N), np.arange(N) < N / 8
    labels = {"text": ("b", "a"), "reference": ("a", "b"), "number": (7.5, 2.5)}[coding]
    data = data.assign(g=np.where(far, *labels), x=data["x"] + 20 * far, y=data["y"] + 90 * far)
    model = bmb.Model("y ~ x + g", data, family=family)
    assert np.median(weights_of(model)[far]) > 0.8
    idata = model.fit(random_seed=1)
    assert draws(idata, "x").mean() == pytest.approx(1, abs=0.2)
    assert (data["y"] - fitted_means(model, idata))[far].median() == pytest.approx(0, abs=0.2)


@pytest.mark.filterwarnings("ignore::bambi_pzy.PZYWarning")
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_wild_row_in_a_tiny_level_does_not_move_the_slope(family, size, column):
    data = line().assign(g=["tiny"] * size + ["a"] * 50 + ["b"] * (50 - size))
    before = draws(bmb.Model("y ~ x + g", data, family=family).fit(random_seed=1), "x")
    data.loc[0, column] = 1e12
    after = draws(bmb.Model("y ~ x + g", data, family=family).fit(random_seed=1), "x")
    assert after.mean() == pytest.approx(before.mean(), abs=before.std())
    assert after.std() == pytest.approx(before.std(), rel=0.3)


@each_method_and_route
@pytest.mark.parametrize(
    ("x_unit", "x_zero", "y_unit", "y_zero"), [(1e-7, 0, 1e11, 0), (1e5, 1.7e12, 1e4, 1.7e12)]
)
def test_units_and_order(family, route, x_unit, x_zero, y_unit, y_zero):
    data, _ = planted("x + zeros", contaminated=True)
    model = bmb.Model("y ~ x + zeros + g", data, family=family)
    other = data.assign(x=data["x"] * x_unit + x_zero, y=data["y"] * y_unit + y_zero)
    other = bmb.Model("y ~ g + zeros + x", other.sample(frac=1, random_state=0), family=family)
    pd.testing.assert_frame_equal(weight_table(other).sort_index(), weight_table(model), atol=1e-5)
    expected, found = model.fit(random_seed=1), other.fit(inference_method=route, **QUIET)
    for name, unit in [("x", y_unit / x_unit), ("sigma", y_unit)]:
        a, b = draws(expected, name), draws(found, name) / unit
        assert b.mean() == pytest.approx(a.mean(), abs=0.15 * a.std())
        assert b.std() == pytest.approx(a.std(), rel=0.12)


@pytest.mark.parametrize(
    "dtype",
    ["int8", "uint8", "int64", "float32", "Int16", "Float64", "int32[pyarrow]", "float[pyarrow]"],
)
def test_dtypes(dtype, family):
    data = (table()[["x", "z"]] * 10 + 60).round().assign(g=table()["g"], flag=table()["flag"])
    data["y"] = (data["x"] + np.random.default_rng(1).normal(size=N) * 5).round()
    suffix = "[pyarrow]" if "pyarrow" in dtype else ""
    kinds = {
        "x": dtype,
        "z": dtype,
        "y": dtype,
        "g": f"string{suffix}",
        "flag": "bool[pyarrow]" if suffix else "boolean",
    }
    held, results = data.astype(kinds), []
    for frame in (data, held):
        model = bmb.Model("y ~ x * z + I(x ** 2) + np.log(z) + g + flag", frame, family=family)
        idata = model.fit(random_seed=1, draws=100, compute_convergence_checks=False)
        model.compute_log_likelihood(idata, data=frame[:7])
        results.append((weights_of(model), idata.log_likelihood["y"]))
    for clean, found in zip(*results, strict=True):
        np.testing.assert_array_equal(found, clean)
    pd.testing.assert_frame_equal(held, data.astype(kinds))


def test_integer_timestamps_do_not_overflow():
    data = line().assign(t=lambda d: (1.7e12 + 1e11 * d["x"]).astype("int64"))
    found, expected = (
        bmb.Model("y ~ I(t ** 2)", d, family="pzy") for d in (data, data.astype(float))
    )
    np.testing.assert_array_equal(weights_of(found), weights_of(expected))


@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_missing_values_with_repeated_labels(dtype):
    data = (
        line(60)
        .astype(dtype)
        .assign(g=list("abc") * 20, other=np.nan)
        .set_index(np.arange(60) // 3)
    )
    data.iloc[4, 0] = data.iloc[9, 1] = data.iloc[30, 2] = None
    model = bmb.Model("y ~ x + g", data, family="pzy", dropna=True)
    kept = data.iloc[np.delete(np.arange(60), [4, 9, 30])]
    pd.testing.assert_frame_equal(
        weight_table(model), weight_table(bmb.Model("y ~ x + g", kept, family="pzy"))
    )
    assert weight_table(model).index.equals(kept.index)
    assert len(model.data) == 60
    assert len(fitted_means(model, model.fit(random_seed=1))) == 57


@each_method_and_route
@pytest.mark.parametrize("error", [50, 1e12])
def test_an_exact_line_with_one_outlier(family, route, error):
    data = pd.DataFrame({"x": np.arange(20.0)}).eval("y = 1 + 2 * x")
    data.loc[5, "y"] += error
    model = bmb.Model("y ~ x", data, family=family)
    assert weights_of(model).argmin() == 5
    assert weights_of(model)[5] < 0.5
    slope = draws(model.fit(inference_method=route, **SHORT), "x")
    assert slope.mean() == pytest.approx(2, abs=0.01)
    assert 0 < slope.std() < 0.05


@each_method_and_route
def test_a_mostly_tied_response(family, route):
    data = line()
    data.loc[:59, "y"] = 0.0
    with pytest.warns(PZYWarning, match="60 of 100 values of 'y' are tied at 0") as caught:
        model = bmb.Model("y ~ x", data, family=family)
    assert caught[0].filename == __file__
    idata = model.fit(inference_method=route, **SHORT)
    assert abs(draws(idata, "x").mean()) < 0.1
    assert 0.05 < draws(idata, "sigma").mean() < 1


@each_method_and_route
def test_collinear_columns(family, route):
    data = line(N).eval("twice = 2 * x + 1").assign(z=np.sin(np.arange(N)))
    with pytest.warns(PZYWarning, match="collinear or empty: 'x', 'twice'\\."):
        model = bmb.Model("y ~ x + z + twice", data, family=family)
    idata = model.fit(inference_method=route, **SHORT)
    assert (draws(idata, "x") + 2 * draws(idata, "twice")).mean() == pytest.approx(1, abs=0.2)
    assert draws(idata, "x").std() > 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("case", ["full rank", "by level", "all levels", "empty", "twice"])
def test_collinear_columns_beside_a_factor_are_those_of_the_null_space(case, intercept):
    rng = np.random.default_rng(0)
    g, (x, z) = rng.integers(15, size=3000), rng.normal(size=(2, 3000))
    levels = np.eye(16)[g].T[int(case != "all levels") : 15 + (case == "empty")]
    other = {"by level": 1.0 * (g == 3) + 2 * (g == 7), "twice": 2 * x}.get(case, z)
    predictors, weights = np.vstack([x, levels, other]), rng.uniform(0.1, 1, 3000)
    centring = Centring(predictors.mean(axis=1) * intercept, intercept)
    expected = (np.abs(null_space((centring.columns(predictors) * weights).T)) > 1e-6).any(axis=1)
    np.testing.assert_array_equal(collinear_columns(predictors, weights, centring), expected)


@pytest.mark.parametrize("case", ["full rank", "nested", "a shared level", "by level", "empty"])
def test_collinear_columns_beside_two_factors_are_those_of_the_null_space(case):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(120, size=1500), rng.integers(60, size=1500), rng.normal(size=1500)
    h = {"nested": g // 2, "a shared level": np.where(g == 5, 60, h)}.get(case, h)
    other = 0.3 * (g == 3) + 2 * (h == 7) if case == "by level" else x
    second = np.eye(h.max() + 1 + (case == "empty"))[1:, h]
    predictors, weights = np.vstack([other, np.eye(120)[1:, g], second]), rng.uniform(0.1, 1, 1500)
    centring = Centring(predictors.mean(axis=1), True)
    expected = (np.abs(null_space((centring.columns(predictors) * weights).T)) > 1e-6).any(axis=1)
    assert expected.any() == (case != "full rank")
    np.testing.assert_array_equal(collinear_columns(predictors, weights, centring), expected)


def test_collinearity_with_thousands_of_levels():
    g = np.arange(6000) % 2000
    predictors = np.vstack([g[None] == np.arange(1, 2000)[:, None], g % 2]).astype(float)
    found = collinear_columns(predictors, np.ones(6000), Centring(np.zeros(2000), True))
    assert found.sum() == 1001


def test_an_unused_ordered_level_keeps_its_prior():
    data = line().assign(g=pd.Categorical(list("ab") * 50, list("abc"), ordered=True))
    with pytest.warns(PZYWarning, match=r"'g\[c\]'"):
        model = bmb.Model("y ~ x + g", data, family="pzy")
    found = model.fit(random_seed=1).posterior["g"].sel(g_dim="c").std()
    assert found == pytest.approx(model.parameters["mu"].terms["g"].prior.args["sigma"][1], rel=0.1)


def test_warnings_of_a_missing_term():
    data = line(N).assign(g=["a"] * 340 + ["b"] * 60)
    data.loc[340:, "y"] += 30 * np.resize([-1, 1, 2], 60)
    with pytest.warns(PZYWarning, match="of 60 rows where 'g' is 'b'.*lacks a term"):
        bmb.Model("y ~ x + g", data, family="pzy")
    data = line(N)
    data.loc[: 0.43 * N, "y"] += 1000 * np.resize([-1, 1], int(0.43 * N) + 1)
    with pytest.warns(PZYWarning, match="of 400 rows have a weight below 0.5.*lacks a term"):
        bmb.Model("y ~ x", data, family="pzy")
