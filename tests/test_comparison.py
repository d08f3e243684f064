"""Leave-one-out scores are fair."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import CLASSIC, QUIET, SHORT, classic, line
from scipy import stats
from scipy.special import logsumexp

from bambi_pzy import PZY, compare_families, load_data, pzy_weights, refit_loo, waic

SCORED = {"idata_kwargs": {"log_likelihood": True}}


def real_refits(formula, data, family):
    """Score each row with SciPy, from a new model of the other rows."""
    response, predictors = formula.split(" ~ ")[0], formula.split(" ~ ")[1].split(" + ")
    X, y, scores = data[predictors].to_numpy(), data[response].to_numpy(), []
    for i in range(len(data)):
        rest = data.drop(index=i)
        posterior = bmb.Model(formula, rest, family=family).fit(random_seed=i).posterior
        mu = posterior["Intercept"] + sum(
            posterior[name] * X[i, j] for j, name in enumerate(predictors)
        )
        fold = pzy_weights(rest[predictors], rest[response], method=family.method)
        density = stats.laplace.pdf(y[i], mu, posterior["sigma"] / fold.for_new_rows(X[[i]])[0])
        scores.append(np.log(density.mean()))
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
    assert scores.elpd_i[0] < -value / 10
    assert scores.elpd_i[1:].min() > -10


def test_tools_that_would_score_with_the_graph_are_refused():
    model = classic("hbk")
    idata = model.fit(random_seed=1, **SCORED)
    for call in (
        lambda: az.loo(idata, moment_match=True, model=model),
        lambda: az.loo_moment_match(idata, az.loo(idata, pointwise=True), model=model),
        lambda: az.loo_subsample(idata, observations=40, model=model),
    ):
        with pytest.raises(NotImplementedError, match="refit_loo"):
            call()
    assert az.loo_subsample(idata, observations=60).elpd == pytest.approx(az.loo(idata).elpd, abs=1)

    import kulprit

    with pytest.raises(NotImplementedError, match="kulprit cannot project"):
        kulprit.ProjectionPredictive(model, idata)
