"""The default weights under each kind of contamination, and on correct but awkward tables."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import draws, line, median_slopes, weights_of
from hypothesis import given, settings
from hypothesis import strategies as st

from bambi_pzy import PZY, PZYWarning, pzy_weights, weight_table


def normal_table(rng, n, p, slope):
    X = rng.normal(size=(n, p))
    return X, slope * X.sum(axis=1) + rng.normal(size=n)


def wild_cluster(rng):
    X, y = normal_table(rng, 500, 3, 0)
    X[:100] = 0.3 * X[:100] + [3, 0, 0]
    y[:100] = 10_000
    return X, y, 0, np.arange(500) < 100


def coded(slope, count, code):
    def make(rng):
        X, y = normal_table(rng, 1000, 1, slope)
        X[:count] = code
        return X, y, slope, np.arange(1000) < count

    return make


def rare_column_with_codes(count):
    def make(rng):
        x = 1.0 * (np.arange(1000) >= 980)
        y = 3 * x + rng.normal(size=1000)
        x[:count] = 99
        return x[:, None], y, 3, x == 99

    return make


def rating_with_codes(rng):
    x = rng.integers(1, 6, 1000).astype(float)
    y = 0.1 * x + rng.normal(size=1000)
    x[:100] = 9
    return x[:, None], y, 0.1, x == 9


def one_of_many_columns(rng):
    X, y = normal_table(rng, 1000, 100, 1)
    X[:100, 0] += 10
    return X, y, 1, np.arange(1000) < 100


def scattered_cells(rng):
    X, y = normal_table(rng, 1000, 20, 1)
    bad = rng.random(X.shape) < 0.04
    return X + 10 * bad, y, 1, bad.any(axis=1)


CASES = {
    "wild cluster": wild_cluster,
    "small slope, -999": coded(0.1, 100, -999),
    "small slope, 9": coded(0.1, 100, 9),
    "301 codes": coded(1, 301, -999),
    "440 codes": coded(1, 440, 99),
    "19 codes": rare_column_with_codes(19),
    "more codes than ones": rare_column_with_codes(50),
    "rating": rating_with_codes,
    "100 columns": one_of_many_columns,
    "cells": scattered_cells,
}


@pytest.mark.parametrize("case", CASES)
def test_the_slope_is_nearly_as_precise_as_from_the_clean_rows(case):
    errors = []
    for seed in range(3 if case == "100 columns" else 12):
        X, y, truth, bad = CASES[case](np.random.default_rng(seed))
        clean = np.column_stack([X, np.ones(len(y))])[~bad]
        standard_error = np.sqrt(np.linalg.inv(clean.T @ clean)[0, 0])
        errors.append((median_slopes(X, y, pzy_weights(X, y).weights)[0] - truth) / standard_error)
    assert np.sqrt(np.mean(np.square(errors))) < 2


def test_codes_are_not_called_good_leverage():
    X, y, _, bad = coded(0.1, 100, -999)(np.random.default_rng(0))
    assert set(pzy_weights(X, y).kind[bad]) == {"bad leverage"}


@pytest.mark.filterwarnings("ignore::bambi_pzy.PZYWarning")
@pytest.mark.parametrize("fault", ["wild cluster", "codes", "35% codes", "shift"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + I(x ** 2)",
        "y ~ x * z",
        "y ~ x * h",
        "y ~ bs(x, df=4)",
        "y ~ x + (1|g)",
        "y ~ x + (x|g)",
        "censored(y, status) ~ x",
        ("y ~ x", "sigma ~ x"),
    ],
    ids=str,
)
def test_bad_rows_have_no_pull_in_any_kind_of_model(formula, fault):
    rng, n = np.random.default_rng(1), 1000
    x, g = rng.normal(size=n), rng.permutation(n) % 100
    y = 0.1 * x + rng.normal(size=n) + ("|g" in formula) * rng.normal(size=100)[g]
    data = pd.DataFrame({"x": x, "z": rng.normal(size=n), "g": g, "h": np.resize(list("ab"), n)})
    bad = np.arange(n) < {"wild cluster": 200, "codes": 100, "35% codes": 350, "shift": 50}[fault]
    cut = (y > 1) & ~bad & ("censored" in formula)
    data = data.assign(y=np.where(cut, 1, y), status=np.where(cut, "right", "none"))
    if fault == "wild cluster":
        data.loc[bad, "x"], data.loc[bad, "y"] = 3 + 0.3 * x[bad], 10_000
    else:
        data.loc[bad, "x"] = x[bad] + 1000 if fault == "shift" else -999
    formula = bmb.Formula(*formula) if isinstance(formula, tuple) else formula
    weights = weights_of(bmb.Model(formula, data, family="pzy"))
    # The sum below bounds their score for the slope. The good rows' score has sd √n.
    assert weights[bad] @ data["x"][bad].abs() < np.sqrt(n)
    assert np.mean(weights[~bad] < 0.5) < 0.12


@st.composite
def contaminations(draw):
    """Up to 44% of the rows, in one or two clusters or streaks, as a function of their distance."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, p = draw(st.integers(260, 500)), draw(st.integers(1, 5))
    X = getattr(rng, draw(st.sampled_from(["normal", "lognormal", "uniform"])))(size=(n, p))
    slopes = rng.normal(size=p) * draw(st.sampled_from([0, 0.1, 1, 10]))
    y = X @ slopes + rng.normal(size=n)
    bad = np.arange(int(n * draw(st.sampled_from([0.1, 0.3, 0.4, 0.44]))))
    distance = draw(st.sampled_from([1e3, 1e6, 1e18]))
    for rows in np.array_split(bad, draw(st.integers(1, 2))):
        tightness = draw(st.sampled_from([0, 1e-3, 0.3, 1]))
        across = draw(st.sampled_from([0, 2, 4, distance]))
        up = draw(st.sampled_from([-distance, distance] + [0] * (across == distance)))
        reach = distance ** -rng.random(len(rows)) if draw(st.booleans()) else np.ones(len(rows))
        X[rows] = tightness * X[rows] + across * np.outer(reach, rng.normal(size=p))
        y[rows] = tightness * y[rows] + up * reach
    return X, y, slopes, len(bad)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(contaminations())
def test_no_minority_of_rows_can_carry_the_fit_away(table):
    X, y, slopes, count = table
    found = median_slopes(X, y, pzy_weights(X, y).weights)
    assert np.abs((X[count:] - X[count:].mean(axis=0)) @ (found - slopes)).mean() < 20


@pytest.mark.filterwarnings("ignore:.*hold most of its information")
def test_too_few_ordinary_rows_are_reported():
    rng = np.random.default_rng(0)
    X, y = normal_table(rng, 100, 20, 1)
    data = pd.DataFrame(X + 30 * (rng.random(X.shape) < 0.15)).add_prefix("x")
    with pytest.warns(PZYWarning, match="rows have no outlying value.*cannot be trusted"):
        bmb.Model(f"y ~ {' + '.join(data)}", data.assign(y=y), family="pzy")


@pytest.mark.parametrize(("share", "most"), [(0.1, 0.1), (0.2, 0.2), (0.3, 0.37)])
def test_bias_under_near_and_far_clusters(share, most):
    """The limits are 0.45, 0.5 and 0.7 of the mean bias of R's lmrob on this grid."""
    rng, count, biases = np.random.default_rng(0), int(400 * share), []
    for spread in (0.3, 1):
        for across in (1.5, 3, 5, 10):
            for up in (2, 3.5, 5, 10, 100):
                X, y = normal_table(rng, 400, 3, 0)
                X[:count] = spread * X[:count] + [across, 0, 0]
                y[:count] = spread * y[:count] + up
                biases.append(median_slopes(X, y, pzy_weights(X, y).weights)[0])
    assert np.mean(biases) < most


def test_outliers_in_twenty_rows_are_caught():
    """R's lmrob gives 79% of such rows a weight below 0.3."""
    rng, caught = np.random.default_rng(0), []
    for _ in range(200):
        X, y = normal_table(rng, 20, 3, 1)
        y[:2] = X[:2].sum(axis=1) + 5
        caught.append(pzy_weights(X, y).weights[:2] < 0.3)
    assert np.mean(caught) > 0.7


def test_a_skewed_predictor_keeps_its_good_rows():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 3))
    result = pzy_weights(X, X.sum(axis=1) + rng.normal(size=2000))
    assert np.mean(result.weights < 0.5) < 0.02
    assert np.mean(result.predictive_weight) > 0.97


def test_the_end_of_a_curve_is_predicted_as_well_as_its_middle():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"years": rng.gamma(2, 9, 500).clip(max=55).round()})
    data["y"] = data.eval("0.03 * years - 0.0005 * years ** 2") + 0.45 * rng.normal(size=500)
    table = weight_table(bmb.Model("y ~ years + I(years ** 2)", data, family="pzy"))
    assert table["predictive_weight"][data["years"] >= 48].min() > 0.6


def test_a_panel_whose_predictor_seldom_changes():
    rng = np.random.default_rng(0)
    state, year = np.divmod(np.arange(48 * 7), 7)
    tax = rng.lognormal(-1, 0.8, 48)[state] * (1 - 0.03 * year)
    tax += 0.2 * (rng.random(48) < 0.15)[state] * (year >= rng.integers(1, 7, 48)[state])
    data = pd.DataFrame({"tax": tax, "state": state.astype(str), "year": year})
    design = np.column_stack([tax, np.eye(48)[state], np.eye(7)[year, 1:]])
    standard_error, errors = 0.2 * np.sqrt(np.linalg.inv(design.T @ design)[0, 0]), []
    for seed in range(8):
        data["y"] = rng.normal(size=48)[state] - 0.64 * tax + 0.2 * rng.normal(size=len(tax))
        idata = bmb.Model("y ~ tax + state + C(year)", data, family="pzy").fit(
            250, 250, random_seed=seed, compute_convergence_checks=False
        )
        errors.append(draws(idata, "tax").mean() + 0.64)
    assert np.sqrt(np.mean(np.square(errors))) < 1.8 * standard_error


def test_the_priors_of_many_levels_do_not_pull_a_slope():
    rng, unit = np.random.default_rng(0), np.arange(336) // 7
    tax = (rng.lognormal(-1, 0.7, 48) + 1.2 * (np.arange(48) == 0))[unit] + 0.05 * rng.normal(
        size=336
    )
    y = 0.2 * rng.normal(size=336) + tax.reshape(48, 7).mean(axis=1)[unit] - 0.64 * tax
    data, flat = pd.DataFrame({"y": y, "tax": tax, "unit": unit}), {"common": bmb.Prior("Flat")}
    default, expected = (
        draws(
            bmb.Model("y ~ tax + C(unit)", data, PZY(noise="normal"), priors).fit(random_seed=1),
            "tax",
        )
        for priors in (None, flat)
    )
    # Bambi's widths would pull it by about one posterior sd.
    assert default.mean() == pytest.approx(expected.mean(), abs=0.2 * expected.std())


def test_a_second_hump_that_fits_keeps_narrow_predictions():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=170), rng.uniform(4, 7, 10), rng.normal(100, 3, 120)])
    y = x + rng.normal(size=300) + np.resize([8, -8], 300) * ((x > 4) & (x < 7))
    assert np.median(pzy_weights(x, y).predictive_weight[180:]) > 0.3


@pytest.mark.parametrize("degree", [2, 3, 5])
@pytest.mark.parametrize("whole", [False, True])
def test_powers_held_as_columns_are_weighted_as_those_of_the_formula(degree, whole):
    rng = np.random.default_rng(degree)
    x = np.round(rng.gamma(3, 6, 500), 0 if whole else 9)
    data = pd.DataFrame({"x": x, "z": rng.normal(size=500), "y": x + rng.normal(size=500)})
    powers = range(2, degree + 1)
    data = data.assign(**{f"x{power}": x**power for power in powers})
    written, held = (
        bmb.Model("y ~ z + x + " + " + ".join(map(term.format, powers)), rows, family="pzy")
        for term, rows in (("I(x**{})", data), ("x{}", data[::-1]))
    )
    np.testing.assert_allclose(weights_of(held)[::-1], weights_of(written), atol=1e-4)


@pytest.mark.parametrize("column", ["x", "x2"])
def test_a_bad_cell_beside_a_stored_power_loses_its_weight(column):
    data = line(300).eval("x2 = x ** 2").eval("y = y + x2")
    data.loc[0, column] = 1e6
    model = bmb.Model("y ~ x + x2", data, family="pzy")
    assert weights_of(model)[0] < 1e-4
    assert draws(model.fit(random_seed=1), "x2").mean() == pytest.approx(1, abs=0.2)


def test_a_variable_is_not_taken_for_the_square_of_its_root():
    data = line(300).eval("x = exp(x)").eval("y = y + x")
    data.loc[:29, "x"] += 100
    assert weights_of(bmb.Model("y ~ x + np.sqrt(x)", data, family="pzy"))[:30].max() < 0.05


def test_the_zeros_of_a_product_with_a_factor_are_no_code():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": rng.uniform(1990, 2020, 400), "g": np.resize(list("aaabb"), 400)})
    data["y"] = 0.1 * data["year"] + rng.normal(size=400)
    assert np.mean(weights_of(bmb.Model("y ~ year:g", data, family="pzy")) < 0.5) < 0.02


DOSES = np.repeat([0, 1, 10, 100, 1000.0], 6)


def test_trusted_doses_are_nearly_as_precise_as_least_squares():
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        y = 0.01 * DOSES + rng.normal(size=30)
        weights = pzy_weights(DOSES, y, trust_leverage=True).weights
        errors.append([median_slopes(DOSES, y, weights)[0], np.polyfit(DOSES, y, 1)[0]])
    ours, least_squares = np.sqrt(np.mean(np.square(np.subtract(errors, 0.01)), axis=0))
    assert ours < 1.4 * least_squares


def test_trust_spares_only_rows_that_fit():
    y = 0.1 * DOSES + np.random.default_rng(0).uniform(-1, 1, 30)
    data = pd.DataFrame({"dose": np.append(DOSES, 1e6), "y": np.append(y, 0)})
    data.loc[29, "y"] += 20
    weights = weights_of(bmb.Model("y ~ dose", data, family=PZY(trust_leverage=True)))
    assert (weights[:29] == 1).all()
    assert weights[29:].max() < 0.01


def test_untrusted_doses_are_reported_by_column():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.normal(size=30), "dose": DOSES})
    data["y"] = 0.01 * DOSES + rng.normal(size=30)
    with pytest.warns(PZYWarning, match=r"12 rows .* in 'dose' \(at 100 to 1000\).*trust_leverage"):
        bmb.Model("y ~ age + dose", data, family="pzy")
