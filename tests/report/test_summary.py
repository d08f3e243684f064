"""The summary of a fit."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import SAVED, SHORT, classic, draws, line, weights_of
from known_fits import fit_at, panel
from scipy import stats

import bambi_pzy as pzy
from bambi_pzy.core.diagnostics.measures import contour_probability


def report_on(formula, data, family="pzy", **kwargs):
    model = bmb.Model(formula, data, family=family)
    return pzy.summary(model, model.fit(random_seed=1), **kwargs)


def assert_matches_arviz(report, idata, names):
    options = {"ci_prob": report.prob, "ci_kind": "eti", "round_to": "none"}
    expected = az.summary(idata, var_names=names, **options)
    assert list(report.coefficients.index) == list(expected.index)
    ends = list(expected.columns[2:4])
    np.testing.assert_allclose(
        report.coefficients.iloc[:, :6], expected[["mean", "sd", *ends, "r_hat", "ess_bulk"]], 1e-3
    )


def variances(X, precision):
    return np.diag(np.linalg.inv(X.T @ (X * precision[:, None])))


def test_estimates_are_arvizs_and_nothing_is_changed():
    model = bmb.Model("y ~ x + g", panel(3, 30), family="pzy")
    model.set_alias({"x": "slope", "sigma": "noise"})
    idata = model.predict(model.fit(random_seed=1), inplace=False)
    before = idata.copy(deep=True)
    report = pzy.summary(model, idata, prob=0.8)
    assert_matches_arviz(report, idata, ["Intercept", "slope", "g", "noise"])
    assert "10%" in str(report)
    assert report.warnings == ()
    xr.testing.assert_identical(idata, before)


def test_group_sds_and_scale_terms_are_listed():
    formula = bmb.Formula("y ~ x + (1|g)", "sigma ~ x")
    model = bmb.Model(formula, panel(6, 10), family="pzy")
    model.set_alias({"mu": {"1|g": "level"}})
    idata = model.fit(**SHORT | {"draws": 100, "tune": 100})
    report = pzy.summary(model, idata)
    names = ["Intercept", "x", "sigma_Intercept", "sigma_x", "level_sigma"]
    assert_matches_arviz(report, idata, names)
    assert report.settings["Rows"] == "60; 6 groups of g"
    assert list(report.coefficients["information"].dropna().index) == ["Intercept", "x"]
    assert any("Fit with more draws" in message for message in report.warnings)


def test_information_is_the_ratio_of_least_squares_variances(family):
    model = classic("hbk", family)
    X = np.column_stack([np.ones(75), model.data[["X1", "X2", "X3"]]])
    expected = variances(X, np.ones(75)) / variances(X, weights_of(model) ** 2)
    report = pzy.summary(model, model.fit(random_seed=1))
    np.testing.assert_allclose(report.coefficients["information"][:4], expected)


def test_information_allows_for_counts_and_unequal_noise():
    data = line(noise="t2").assign(n=np.arange(100) % 3, z=np.arange(100) % 2)
    model = bmb.Model(bmb.Formula("weighted(y, n) ~ 0 + x", "sigma ~ z"), data, family="pzy")
    report = pzy.summary(model, fit_at(x=1, sigma_Intercept=0, sigma_z=1))
    full = data["n"] * (data["x"] / np.exp(data["z"])) ** 2
    expected = np.average(weights_of(model) ** 2, weights=full)
    assert report.coefficients.loc["x", "information"] == pytest.approx(expected, rel=1e-3)


def test_warnings_are_repeated_and_collinear_columns_have_no_information():
    data = line().assign(z=np.arange(100) % 7).eval("twice = 2 * x")
    with pytest.warns(pzy.PZYWarning) as raised:
        report = report_on("y ~ x + twice + z", data)
    assert report.warnings[0] == str(raised[0].message)
    assert "Warning: These columns are collinear" in str(report)
    assert list(report.coefficients["information"].dropna().index) == ["Intercept", "z"]


def test_divergences_are_reported():
    idata = fit_at(Intercept=1, x=1, sigma=1)
    idata["sample_stats"] = xr.Dataset({"diverging": idata.posterior["draw"] < 3})
    (message,) = pzy.summary(bmb.Model("y ~ x", line(), family="pzy"), idata).warnings
    assert message.startswith("3 of the draws diverged")


@pytest.mark.parametrize("columns", [2, 10, 400])
def test_joint_measure_is_walds_p_value(columns):
    rng = np.random.default_rng(0)
    mixing, found = rng.normal(size=(columns, columns)) * np.geomspace(1e-6, 1e6, columns), []
    for _ in range(3):
        direction = rng.normal(size=columns)
        mean = direction * np.sqrt(stats.chi2.isf(0.1, columns) / (direction @ direction))
        found.append(contour_probability(rng.normal(mean, 1, (4000, columns)) @ mixing))
    assert np.mean(found) == pytest.approx(0.1, abs=0.015 if columns < 400 else 0.06)
    assert np.isnan(contour_probability(rng.normal(size=(2 * columns, columns))))


def test_factors_and_splines_get_one_joint_measure():
    data = panel(4, 50).assign(idle=list("abcde") * 40)
    terms = report_on("y ~ bs(x, df=4) + g + idle", data).terms
    assert terms["columns"].to_dict() == {"bs(x, df=4)": 4, "g": 3, "idle": 4}
    assert list(terms["p_zero"] < 0.01) == [True, True, False]


@pytest.mark.parametrize(("column", "shift"), [("y", 8), ("y", 1e8), ("x", 10), ("x", 1e8)])
def test_r2_is_that_of_least_squares_on_the_clean_rows(column, shift):
    data = line(2000)
    expected, clean = (
        stats.linregress(data["x"], data["y"]).rvalue ** 2,
        report_on("y ~ x", data).r2,
    )
    data.loc[:39, column] += shift
    assert clean == pytest.approx(expected, abs=0.03)
    assert report_on("y ~ x", data).r2 == pytest.approx(clean, abs=0.03)


def test_r2_counts_group_effects_but_not_offsets():
    data = panel()
    grouped = report_on("y ~ x + (1|g)", data)
    explained = data.eval("x + level").var()
    assert grouped.r2 == pytest.approx(explained / (explained + 1), abs=0.02)
    assert report_on("y ~ x + offset(level)", data).r2 == pytest.approx(
        report_on("y ~ x", data.eval("y = y - level")).r2, abs=0.01
    )


def planted():
    data = line(200).assign(z=np.random.default_rng(1).normal(size=200))
    data.loc[5, "y"] += 1000
    data.loc[6, "x"] += 40
    data.loc[7, ["z", "y"]] += [15, 8]
    return data.set_axis([f"row {i}" for i in range(200)])


def test_lowest_rows_are_named_with_their_cause():
    model = bmb.Model("y ~ x + z", planted(), family="pzy")
    report, table = pzy.summary(model, model.fit(), max_labels=3), pzy.weight_table(model)
    assert report.lowest["column"].to_dict() == {"row 5": "y", "row 6": "x", "row 7": "z"}
    shared = ["weight", "kind", "residual", "leverage"]
    pd.testing.assert_frame_equal(report.lowest[shared], table.nsmallest(3, "weight")[shared])
    assert report.kinds["rows"].to_dict() == table["kind"].value_counts().to_dict()


def test_units_and_row_order_change_nothing():
    other = planted().sample(frac=1, random_state=1).eval("x = 1e9 + x * 1e4").eval("y = y / 1e20")
    first, second = (report_on("y ~ x + z", data) for data in (planted(), other))
    pd.testing.assert_frame_equal(first.lowest, second.lowest, rtol=1e-4)
    pd.testing.assert_frame_equal(first.kinds, second.kinds, rtol=1e-4)
    slopes = [each.coefficients.loc[["x", "z"]] for each in (first, second)]
    np.testing.assert_allclose(slopes[0]["information"], slopes[1]["information"], rtol=1e-4)
    np.testing.assert_allclose(slopes[0]["ess"], slopes[1]["ess"], rtol=0.3)
    assert first.r2 == pytest.approx(second.r2, abs=0.01)
    shown = next(row for row in str(second).splitlines() if row.startswith("x ")).split()
    assert float(shown[1]) == pytest.approx(slopes[1].loc["x", "estimate"], rel=0.01, abs=0)


def test_saved_and_calibrated_fits(model, idata, stars, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc")
    fresh = bmb.Model("log_light ~ log_te", stars[::-1], family="pzy")
    assert str(pzy.summary(fresh, az.from_netcdf(tmp_path / "fit.nc"))) == str(
        pzy.summary(model, idata)
    )
    adjusted = pzy.calibrate(model, idata)
    report = pzy.summary(model, adjusted)
    assert report.coefficients.loc["log_te", "sd"] == pytest.approx(
        draws(adjusted, "log_te").std(ddof=1)
    )
    assert report.settings["Draws"].endswith("calibrated")


def test_an_old_fit_shows_its_own_weights(model):
    idata = xr.load_datatree(SAVED / "format_1.nc")
    report = pzy.summary(model, idata)
    np.testing.assert_allclose(
        report.lowest["weight"], np.sort(idata.constant_data["pzy_weight"])[:5]
    )
    assert "other weights" in report.warnings[-1]
    assert pzy.plot_residuals(model, idata)[0].has_data()


def test_one_chain_no_predictors_and_a_constant_sigma():
    model = bmb.Model("y ~ 1", line(noise="t2"), family="pzy", priors={"sigma": 1})
    report = pzy.summary(model, model.fit(chains=1, random_seed=1))
    assert list(report.coefficients.index) == ["Intercept"]
    assert set(report.lowest["column"]) == {"y"}
    assert "Robust R²: 0.00" in str(report)
    assert "nan" not in str(report).lower()


def test_labels_stay_text_in_html():
    data = planted().assign(g=["0", "<i>b</i>"] * 100)
    data["name"] = [f"<script>{i}</script>\n&" for i in range(200)]
    html = report_on("y ~ x + g + I(z<0)", data, labels="name")._repr_html_()
    for text in ("&lt;script&gt;5&lt;/script&gt; &amp;", "g[&lt;i&gt;b", "I(z&lt;0)"):
        assert text in html
    assert "<script>" not in html
    assert "<i>" not in html


@pytest.mark.parametrize(
    "formula", ["y ~ x + g", f"y ~ x + {'+'.join(f'z{j}' for j in range(40))}"]
)
def test_display_stays_short(formula):
    data = panel(60, 20).rename(index=lambda i: f"{'a very long label ' * 5}{i}")
    data[[f"z{j}" for j in range(40)]] = np.random.default_rng(2).normal(size=(1200, 40))
    report = report_on(formula, data)
    shown = str(report).splitlines()
    assert len(report.coefficients) > 40
    assert len(shown) < 45
    assert max(map(len, shown)) <= 100
    assert {"x", "sigma"} <= {row.split(" ")[0] for row in shown}
    assert report._repr_html_().count("<tr") < 30


def test_bad_arguments_are_named(model, idata):
    for arguments, error, text in [
        ({"prob": 95}, ValueError, "'prob'"),
        ({"labels": "name"}, ValueError, "'labels'"),
        ({"max_labels": 2.5}, ValueError, "'max_labels'"),
        ({"idata": idata.posterior}, TypeError, "'idata' must be the result"),
        ({"model": idata, "idata": model}, TypeError, "'model'"),
        ({"model": classic("stars_cyg", "t")}, ValueError, "family 'pzy'"),
        ({"model": classic("hbk")}, ValueError, "'idata' has no draws of 'X1'"),
    ]:
        with pytest.raises(error, match=text):
            pzy.summary(**{"model": model, "idata": idata} | arguments)
