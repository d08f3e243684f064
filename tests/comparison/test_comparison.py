"""Leave-one-out scores are fair."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import lfo_cv
from helpers import CLASSIC, QUIET, SCORED, SHORT, classic, grouped, line
from scipy import stats
from scipy.special import logsumexp

from bambi_pzy import PZY, compare_families, load_data, refit_loo, waic


def real_refits(formula, data, family):
    """Score each row as a new one, by a new model of the other rows."""
    scores = []
    for i in range(len(data)):
        model = bmb.Model(formula, data.drop(index=i), family=family)
        idata = model.fit(random_seed=i)
        model.compute_log_likelihood(idata, data.loc[[i]])
        (values,) = idata.log_likelihood.data_vars.values()
        scores.append(logsumexp(values, b=1 / values.size))
    return np.array(scores)


@pytest.mark.filterwarnings("ignore:5 rows lie far")  # the giant stars, in some folds
@pytest.mark.parametrize("source", ["stars_cyg", "hbk", "normal", "laplace", "t2"])
def test_loo_is_close_to_real_refits(source, family):
    formula = CLASSIC.get(source, "y ~ x")
    data = load_data(source) if source in CLASSIC else line(150, noise=source)
    model = bmb.Model(formula, data, family=family)
    idata, exact = model.fit(random_seed=1, **SCORED), real_refits(formula, data, family)
    assert az.loo(idata).elpd == pytest.approx(exact.sum(), abs=2)
    refitted = refit_loo(model, idata, random_seed=1)
    assert refitted.elpd == pytest.approx(exact.sum(), abs=0.7)
    np.testing.assert_allclose(refitted.elpd_i, exact, atol=0.1, rtol=0.05)


def test_pzy_does_not_beat_the_true_density(family):
    for seed in range(5):
        data = line(200, seed, "t2")
        idata = bmb.Model("y ~ x", data, family=family).fit(random_seed=1, **SCORED)
        assert az.loo(idata).elpd < stats.t.logpdf(data["y"] - 1 - data["x"], 2).sum()


@pytest.mark.parametrize(("n", "moved", "winner"), [(200, 16, "pzy"), (500, 0, "gaussian")])
def test_compare_ranks_by_merit(n, moved, winner):
    data = line(n)
    data.loc[: moved - 1, "x"] += 12
    fits = {}
    for name in ("gaussian", "pzy"):
        model = bmb.Model("y ~ x", data, family=name)
        fits[name] = model.compute_log_likelihood(model.fit(**SHORT), inplace=False)
    assert az.compare(fits).index[0] == winner


def test_compare_families():
    def data(values):  # a local name, and one that compare_families uses itself
        return np.log(values)

    animals = load_data("animals")
    result = compare_families(
        "data(brain) ~ data(body)",
        pd.concat([animals, animals[:1].assign(body=np.nan)]),
        ["t", "pzy", PZY(method="quadrant")],
        priors={"t": {"nu": 2}},
        dropna=True,
        **SHORT,
    )
    assert set(result.table.index) == {"t", "pzy", "PZY(k=2.0, method='quadrant')"}
    assert "nu" not in result.fits["t"].posterior
    pd.testing.assert_frame_equal(
        result.table.drop(columns="trimmed_mae"), az.compare(result.fits, round_to="none")
    )
    assert "trimmed_mae" in repr(result)

    errors = []
    for i, (body, brain) in np.log(animals[["body", "brain"]]).iterrows():
        refit = bmb.Model(CLASSIC["animals"], animals.drop(index=i), family="pzy").fit(
            random_seed=1
        )
        means = refit.posterior.to_dataset().mean()
        errors.append(abs(brain - means["Intercept"] - means["np.log(body)"] * body))
    expected = np.sort(errors)[:23].mean()
    assert result.table.loc["pzy", "trimmed_mae"] == pytest.approx(expected, rel=0.1)


def test_trimmed_mae_is_on_the_responses_scale_for_lognormal():
    data = line(150).eval("y = exp(4 + 0.2 * y)")
    result = compare_families("y ~ x", data, ["lognormal", "pzy"], **SHORT)
    slope, level = np.polyfit(data["x"], np.log(data["y"]), 1)
    expected = np.sort(np.abs(data["y"] - np.exp(level + slope * data["x"])))[:120].mean()
    assert result.table.loc["lognormal", "trimmed_mae"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trim": 1}, "'trim'"),
        ({"families": "pzy"}, "at least two"),
        ({"families": ["pzy", PZY()]}, "same name"),
        ({"priors": {"nu": 2}}, "keys of 'priors'"),
    ],
)
def test_compare_families_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare_families("y ~ x", line(), **arguments)


def test_compare_families_takes_several_formulas():
    result = compare_families(["y ~ x", "y ~ 1"], line(), ["gaussian", "pzy"], **SHORT)
    assert set(result.table.index[:2]) == {"gaussian: y ~ x", "pzy: y ~ x"}
    assert set(result.table.index[2:]) == {"gaussian: y ~ 1", "pzy: y ~ 1"}


@pytest.mark.parametrize(
    ("formulas", "families", "message"),
    [
        (["y ~ x", "np.exp(y) ~ x"], ["pzy"], "other responses.*log_jacobian"),
        (["y ~ x", "y ~ x + gaps"], ["pzy"], "other rows"),
        ("censored(y, status) ~ x", ["pzy", "t"], "'t' cannot be scored.*censored"),
        ("truncated(y, -9) ~ x", ["pzy", "t"], "'t' cannot be scored.*truncated"),
        ("weighted(y, n) ~ x", ["pzy", "t"], "'t' cannot be scored.*weighted"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_sampling(
    formulas, families, message, monkeypatch
):
    data = line().assign(gaps=[np.nan, 1, 2, 3] * 25, status=["none", "right"] * 50, n=2)
    monkeypatch.setattr(bmb.Model, "fit", None)
    with pytest.raises(ValueError, match=message):
        compare_families(formulas, data, families, dropna=True)


def test_the_jacobian_puts_a_logged_response_on_the_same_footing():
    data = line(200).eval("y = exp(0.5 * y)")
    plain, logged = (
        bmb.Model(formula, data, family="pzy").fit(random_seed=1, **SCORED)
        for formula in ("y ~ x", "np.log(y) ~ x")
    )
    score = az.loo(logged, log_jacobian=-logged.observed_data["np.log(y)"]).elpd
    truth = stats.lognorm.logpdf(data["y"], 0.5, scale=np.exp(0.5 + 0.5 * data["x"])).sum()
    assert score == pytest.approx(truth, abs=6)
    assert score > az.loo(plain).elpd + 10


def test_groups_that_are_left_out_are_the_points_of_the_score():
    data = grouped([6] * 12)
    model = bmb.Model("y ~ x", data, family="pzy")
    idata = model.fit(random_seed=1)
    rows = refit_loo(model, idata, data["g"].to_numpy(), random_seed=1).elpd_i.to_numpy()
    sums = rows.reshape(12, 6).sum(axis=1)
    for arguments in ({"folds": "g"}, {"group_by": "g"}, {"group_by": data["g"]}):
        found = refit_loo(model, idata, random_seed=1, **arguments)
        np.testing.assert_allclose(found.elpd_i, sums)
        assert found.se == pytest.approx(np.sqrt(12) * sums.std())
    found = refit_loo(model, idata, 3, group_by="g", random_seed=1)
    assert (found.n_folds, len(found.elpd_i)) == (3, 12)
    with pytest.raises(ValueError, match="keep each group"):
        refit_loo(model, idata, np.arange(72) % 2, group_by="g")
    with pytest.raises(TypeError, match="'stratify_by'"):
        refit_loo(model, idata, 3, stratify_by="g")


def test_k_fold_by_either_sampler_and_for_other_families():
    def double(values):
        return 2 * values

    data = line(60).assign(g=["alone"] + list("abc") * 19 + ["a", "b"]).set_index(np.zeros(60))
    model = bmb.Model("y ~ double(x) + g", data, family="pzy")
    model.set_alias({"g": "level", "y": "response"})
    idata = model.fit(random_seed=1)
    fast = refit_loo(model, idata, 3, random_seed=1)
    nuts = refit_loo(model, idata, 3, inference_method="pymc", **QUIET)
    np.testing.assert_allclose(fast.elpd_i, nuts.elpd_i, atol=0.25)
    assert "log_likelihood" not in idata.children

    other = bmb.Model("y ~ double(x) + g", data, family="gaussian")
    gaussian = refit_loo(other, other.fit(**SHORT), np.arange(60) // 20, **SHORT)
    assert gaussian.elpd == pytest.approx(fast.elpd, abs=10)
    assert set(az.compare({"pzy": fast, "gaussian": gaussian}).index) == {"pzy", "gaussian"}
    with pytest.raises(ValueError, match="'folds'"):
        refit_loo(model, idata, 1)


@pytest.mark.parametrize("name", ["gaussian", "pzy"])
def test_waic(name):
    model = bmb.Model("y ~ x", line(), family=name)
    idata = model.fit(**QUIET)
    with pytest.raises(ValueError, match="compute_log_likelihood"):
        waic(idata)
    model.compute_log_likelihood(idata)
    values, result = idata.log_likelihood["y"].to_numpy().reshape(2000, -1), waic(idata)
    expected = logsumexp(values, axis=0, b=1 / 2000) - values.var(axis=0, ddof=1)
    np.testing.assert_allclose(result.elpd_i, expected)
    assert result.elpd == pytest.approx(az.loo(idata).elpd, abs=0.3)
    assert len(az.compare({"a": result, "b": result})) == 2


def test_waic_warns_of_influential_rows():
    values = np.random.default_rng(0).normal(size=(2, 100, 3)) * [0.1, 0.1, 2]
    tree = xr.DataTree.from_dict(
        {"log_likelihood": xr.Dataset({"y": (("chain", "draw", "i"), values)})}
    )
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        assert waic(tree).warning


@pytest.mark.parametrize("value", [1e12, 9.97e36])
def test_loo_survives_a_fill_value(value):
    data = line()
    data.loc[0, "y"] = value
    scores = az.loo(
        bmb.Model("y ~ x", data, family="pzy").fit(random_seed=1, **SCORED), pointwise=True
    )
    assert -250 < scores.elpd_i[0] < -2 * np.log(value)  # a Cauchy's tail
    assert scores.elpd_i[1:].min() > -10


def test_tools_that_would_score_with_the_graph_are_refused():
    model = classic("hbk")
    idata = model.fit(random_seed=1, **SCORED)
    for call in (
        lambda: az.loo(idata, moment_match=True, model=model),
        lambda: az.loo_moment_match(idata, az.loo(idata, pointwise=True), model=model),
        lambda: az.loo_subsample(idata, observations=40, model=model),
        lambda: az.loo(idata, moment_match=True, model=model.backend.model),
        lambda: lfo_cv(
            idata, model=model, time_dim="__obs__", min_observations=70, forecast_horizon=1
        ),
    ):
        with pytest.raises(NotImplementedError, match="refit_loo"):
            call()
    assert az.loo_subsample(idata, observations=60).elpd == pytest.approx(az.loo(idata).elpd, abs=1)

    import kulprit

    with pytest.raises(NotImplementedError, match="kulprit cannot project"):
        kulprit.ProjectionPredictive(model, idata)
