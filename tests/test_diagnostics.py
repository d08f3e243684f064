"""Calibration, sensitivity to k, and the plots."""

from itertools import combinations

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import SHORT, classic, draws, line, weights_of
from matplotlib.text import Text

import bambi_pzy as pzy


def test_k_sensitivity_matches_separate_fits():
    priors = {"log_te": bmb.Prior("Normal", mu=2, sigma=0.5)}
    table = pzy.k_sensitivity(classic("stars_cyg", priors=priors), random_seed=1)
    assert list(table["k"].unique()) == [1, 2, 3, 5]
    for row in table.query("term == 'log_te'").itertuples():
        model = classic("stars_cyg", pzy.PZY(k=row.k), priors=priors)
        slope = draws(model.fit(random_seed=2), "log_te")
        expected = [slope.mean(), *np.quantile(slope, [0.025, 0.975])]
        assert [row.estimate, row.lower, row.upper] == pytest.approx(expected, abs=0.08)
        assert row.down_weighted == (weights_of(model) < 1).sum()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def labels(ax):
    return [text.get_text() for text in ax.texts if text.arrow_patch]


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


def test_plot_weights_shows_the_factors(family):
    model = classic("hbk", family)
    shown = lines(pzy.plot_weights(model))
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
    assert axes[0].get_xticklabels()[0].get_text() == "2\n(14)"
    assert len(pzy.plot_k_sensitivity(classic("hbk"), ax=plt.subplots()[1]).lines) == 3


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
    for ax in axes:
        ax.figure.set_size_inches(size)
        ax.figure.canvas.draw()
        boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_visible()]
        assert len(boxes) >= 5
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert set(labels(ax)) <= set(data.index)
        assert ax.texts[0].get_color() == "white"
