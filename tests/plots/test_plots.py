"""The plots."""

from itertools import combinations

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import SHORT, classic, draws, fitted_means, line, weights_of
from known_fits import fit_at, panel
from matplotlib.text import Text
from scipy import stats

import bambi_pzy as pzy


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def labels(ax):
    return [text.get_text() for text in ax.texts if text.arrow_patch]


def points(ax):
    """Every row that is drawn, sorted along the x-axis."""
    shown = np.vstack([xy for label, xy in lines(ax).items() if label.endswith(")")])
    return shown[np.argsort(shown[:, 0])]


def censored_line(n=100):
    data = line(n)
    return data.assign(
        y=data["y"].clip(upper=1.5), status=np.where(data["y"] > 1.5, "right", "none")
    )


def test_plot_fit_on_a_transformed_axis_with_another_family():
    model, other = classic("animals"), classic("animals", "gaussian")
    idata, fit = model.fit(random_seed=1), other.fit(**SHORT)
    ax = plt.subplots()[1]
    assert (
        pzy.plot_fit(model, idata, others={"gaussian": (other, fit)}, labels="species", ax=ax) is ax
    )
    assert ax.get_xlabel() == "np.log(body)"
    for label, source in [("pzy, 95% interval", idata), ("gaussian", fit)]:
        slope = np.polyfit(*lines(ax)[label].T, 1)[0]
        assert slope == pytest.approx(draws(source, "np.log(body)").mean())
    assert set(labels(ax)[:3]) == {"Dipliodocus", "Triceratops", "Brachiosaurus"}
    assert "mu" not in idata.posterior


def test_plot_fit_holds_other_predictors_at_typical_values():
    data = line().assign(z=np.arange(100.0), g=list("abbb") * 25).eval("y = y + z + 5 * (g == 'b')")
    model = bmb.Model("y ~ g + x + z", data, family="pzy")
    idata = model.fit(random_seed=1)
    slope, level = np.polyfit(*lines(pzy.plot_fit(model, idata))["pzy, 95% interval"].T, 1)
    assert (slope, level) == pytest.approx((1, 1 + 49.5 + 5), abs=0.4)
    ax = pzy.plot_fit(model, idata, "g")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["a", "b"]
    assert np.diff(lines(ax)["pzy, 95% interval"][:, 1]) == pytest.approx([5], abs=0.7)
    for arguments, name in [
        ({"x": "y"}, "'x'"),
        ({"labels": "w"}, "'labels'"),
        ({"prob": 95}, "'prob'"),
    ]:
        with pytest.raises(ValueError, match=name):
            pzy.plot_fit(model, idata, **arguments)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + offset(level)", "y ~ x + (1|g)"])
def test_plot_fit_shows_partial_residuals(formula):
    data = panel()
    model = bmb.Model(formula, data, family="pzy")
    idata = model.fit(random_seed=1, draws=200)
    ax, order = pzy.plot_fit(model, idata), np.argsort(data["x"])
    x, y = points(ax).T
    residuals = data["y"] - fitted_means(model, idata)
    np.testing.assert_allclose(x, data["x"][order])
    on_line = np.interp(x, *lines(ax)["pzy, 95% interval"].T)
    np.testing.assert_allclose(y - on_line, residuals[order], atol=1e-8)
    assert ax.get_ylabel() == "y, partial residual"


@pytest.mark.parametrize("dtype", [int, str, "category"])
def test_plot_fit_of_a_panel_draws_the_band_of_a_central_level(dtype):
    data = panel().eval("x = x + 30 * (g == 'g00')").eval("y = y + 30 * (g == 'g00')")
    data["g"] = data["g"].str[1:].astype(dtype)
    model = bmb.Model("y ~ x + C(g)", data, family="pzy")
    ax = pzy.plot_fit(model, model.fit(random_seed=1, draws=200))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.ptp(y[x == x[np.abs(x).argmin()]]) < 2.5  # for g00 it is over 6


def test_plot_fit_tells_kinds_and_censored_rows_apart():
    data = censored_line()
    data.loc[:2, ["x", "y", "status"]] = [[-8, -7, "none"], [-8, 1, "none"], [0, -9, "none"]]
    model = bmb.Model("censored(y, status) ~ x", data, family="pzy")
    ax = pzy.plot_fit(model, fit_at(Intercept=1, x=1, sigma=0.8))
    markers = {tuple(xy): line.get_marker() for line in ax.lines for xy in line.get_xydata()}
    marker = pd.Series([markers[row] for row in zip(data["x"], data["y"], strict=True)])
    assert list(marker[:3]) == ["s", "x", "+"]
    assert (marker == "^").equals(data["status"] == "right")


def test_plot_residuals_shows_bambis_residuals_and_scipys_quantiles():
    data = panel()
    model = bmb.Model("y ~ x + (1|g)", data, family="pzy")
    idata = model.fit(random_seed=1, draws=200)
    before, mu = idata.copy(deep=True), fitted_means(model, idata)
    residuals = (data["y"] - mu) / (draws(idata, "sigma").mean() * np.sqrt(np.pi / 2))
    left, right = pzy.plot_residuals(model, idata)
    np.testing.assert_allclose(points(left), np.column_stack([mu, residuals])[np.argsort(mu)])
    quantiles = stats.norm.ppf((np.arange(len(mu)) + 0.5) / len(mu))
    np.testing.assert_allclose(points(right), np.column_stack([quantiles, np.sort(residuals)]))
    xr.testing.assert_identical(idata, before)
    with pytest.raises(ValueError, match="'ax' must hold 2"):
        pzy.plot_residuals(model, idata, ax=left)


@pytest.mark.parametrize("case", ["censored", "truncated", "weighted", "scale"])
def test_quantile_plot_is_straight_under_normal_noise(case):
    data, truth = line(4000), {"Intercept": 1, "x": 1, "sigma": np.sqrt(2 / np.pi)}
    error = data["y"] - 1 - data["x"]
    if case == "censored":
        formula, data = "censored(y, status) ~ x", censored_line(4000)
    elif case == "truncated":
        formula, data = "truncated(y, 0.5) ~ x", data.query("y > 0.5")
    elif case == "weighted":  # half of the rows below the line, each counted twice
        formula = "weighted(y, n) ~ x"
        data = data.assign(n=1 + (error < 0))[(error > 0) | (data.index % 2 == 0)]
    else:
        formula = bmb.Formula("y ~ x", "sigma ~ x")
        data = data.assign(y=1 + data["x"] + error * np.exp(data["x"] / 2))
        truth |= {"sigma_Intercept": np.log(truth.pop("sigma")), "sigma_x": 0.5}
    model = bmb.Model(formula, data, family="pzy")
    x, y = points(pzy.plot_residuals(model, fit_at(**truth))[1]).T
    assert np.abs(x - y)[np.abs(x) < 2].max() < 0.12


@pytest.mark.parametrize("name", ["hbk", "animals"])
def test_plot_weights_shows_the_factors(name, family):
    model = classic(name, family)
    shown = lines(pzy.plot_weights(model))
    if family.method == "mm":
        size, factor = shown["residual factor"].T
        np.testing.assert_allclose(factor, 1 / (1 + np.maximum(size**2 - 9, 0)))
    names = ["leverage factor", "residual factor"] if family.method == "mm" else ["weight"]
    np.testing.assert_allclose(
        np.prod([shown[name][:, 1] for name in names], axis=0), weights_of(model)
    )


def test_outlier_map_names_the_regions():
    model = classic("hbk")
    ax = pzy.plot_outlier_map(model)
    regions = {"regular", "vertical outlier", "good leverage", "bad leverage"}
    assert regions <= {text.get_text() for text in ax.texts}
    expected = pzy.weight_table(model)[["leverage", "residual"]][:10]
    np.testing.assert_allclose(lines(ax)["bad leverage (10)"], expected)


def test_plot_k_sensitivity():
    table = pzy.k_sensitivity(classic("hbk"), ks=(2, 5), random_seed=1)
    axes = pzy.plot_k_sensitivity(table)
    assert [ax.get_ylabel() for ax in axes] == ["X1", "X2", "X3"]
    np.testing.assert_allclose(
        axes[1].lines[0].get_ydata(), table.query("term == 'X2'")["estimate"]
    )
    assert (
        axes[0].get_xticklabels()[0].get_text() == f"2\n({(weights_of(classic('hbk')) < 1).sum()})"
    )
    assert len(pzy.plot_k_sensitivity(classic("hbk"), ax=plt.subplots()[1]).lines) == 3


def test_plot_k_sensitivity_shows_the_terms_that_move_most():
    # Term j moves by j / 100 interval widths, in units that shrink as j grows.
    rows = [(k, f"t{j}", k * j / 100 / 2**j, 1 / 2**j) for k in (1, 2) for j in range(50)]
    table = pd.DataFrame(rows, columns=["k", "term", "estimate", "width"])
    table = table.eval("lower = estimate - width / 2").eval("upper = lower + width")
    table["down_weighted"] = 0
    axes = pzy.plot_k_sensitivity(table)
    assert [ax.get_ylabel() for ax in axes] == [f"t{j}" for j in range(49, 43, -1)]
    assert "44 more are left out" in axes[0].figure.get_suptitle()
    assert axes[0].figure.get_figheight() < 8
    assert "48 more" in pzy.plot_k_sensitivity(table, ax=plt.subplots(2)[1])[0].get_xlabel()
    assert len(pzy.plot_k_sensitivity(table, terms=table["term"][:8])) == 8


@pytest.mark.parametrize("name", ["gaussian", "pzy"])
def test_plot_influence_shows_arviz_values(name):
    model = classic("animals", name)
    idata = model.fit(**SHORT)
    ax = pzy.plot_influence(model, idata)
    shown = np.vstack([xy for label, xy in lines(ax).items() if "limit" in label])
    scored = model.compute_log_likelihood(idata, inplace=False)
    scored["posterior"] = idata["posterior"]
    expected = np.column_stack([pzy.waic(scored).p_i, az.loo(scored, pointwise=True).pareto_k])
    np.testing.assert_allclose(np.sort(shown, axis=0), np.sort(expected, axis=0), atol=1e-6)


@pytest.mark.parametrize("size", [(5, 4), (12, 8)])
@pytest.mark.parametrize("n", [60, 20_000])
def test_labels_are_plain_text_and_do_not_overlap(size, n):
    data = line(n).set_index(pd.Index([f"$_{i}^$ \\x" for i in range(n)]))
    data.iloc[:8] = np.array([9, -9]) + data.iloc[:8] / 50
    model = bmb.Model("y ~ x", data, family="pzy")
    idata = model.fit(random_seed=1, draws=200)
    with plt.style.context("dark_background"):
        axes = [pzy.plot_fit(model, idata), pzy.plot_weights(model), pzy.plot_outlier_map(model)]
        axes.append(pzy.plot_influence(model, idata))
        axes += list(pzy.plot_residuals(model, idata, ax=[plt.subplots()[1] for _ in range(2)]))
    for ax in axes:
        ax.figure.set_size_inches(size)
        ax.figure.canvas.draw()
        boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_visible()]
        assert len(boxes) >= 5
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert set(labels(ax)) <= set(data.index)
        assert ax.texts[0].get_color() == "white"
