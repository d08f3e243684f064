"""Good rows keep their weight: noisy ones, far ones, censored ones and those of a short scale."""

import tracemalloc

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import SCORED, SHORT, assert_same_posterior, draws, line, median_slopes, weights_of
from scipy import optimize, stats

from bambi_pzy import PZY, PZYWarning, pzy_weights, refit_loo, summary, weight_table
from bambi_pzy.core.likelihood.rounding import short_scale
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.pilot.latent import tobit


def arms(n=400, share=0.25, ratio=4, seed=0):
    rng, arm = np.random.default_rng(seed), 1.0 * (np.arange(n) < share * n)
    data = pd.DataFrame({"arm": arm, "x": rng.normal(size=n), "g": np.arange(n) % 40})
    return data.assign(y=data["x"] + ratio**arm * rng.normal(size=n))


def scale_of(formula, data, family="pzy"):
    return weight_table(bmb.Model(formula, data, family=family))["scale"].to_numpy()


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


@pytest.mark.parametrize("formula", ["y ~ x + arm", "y ~ x + arm + (1|g)"])
@pytest.mark.parametrize(("share", "ratio"), [(0.1, 10), (0.25, 4), (0.5, 3), (0.75, 30)])
def test_a_noisy_arm_gets_its_scale_and_keeps_its_weight(formula, share, ratio):
    data = arms(share=share, ratio=ratio)
    table, noisy = weight_table(bmb.Model(formula, data, family="pzy")), data["arm"] == 1
    sds = (data["y"] - data["x"]).groupby(noisy).std()
    scales = table["scale"].groupby(noisy).median()
    assert scales[True] / scales[False] == pytest.approx(sds[True] / sds[False], rel=0.15)
    assert table["scale"].quantile(0.45) - 1e-9 <= 1 <= table["scale"].quantile(0.55) + 1e-9
    assert (table["weight"][noisy] < 0.5).mean() < 0.06


@pytest.mark.parametrize("formula", ["y ~ level", "y ~ 0 + level"])
@pytest.mark.parametrize("noisy", [0, 3])
@pytest.mark.parametrize("levels", [5, 60])
def test_any_level_may_be_the_noisy_one(formula, noisy, levels):
    codes = np.arange(levels * 40) % levels
    y = np.random.default_rng(0).normal(size=len(codes)) * np.where(codes == noisy, 5, 1)
    scale = scale_of(formula, pd.DataFrame({"level": pd.Categorical(codes), "y": y}))
    assert scale[noisy] == pytest.approx(y[codes == noisy].std(), rel=0.2)


def test_a_skewed_level_that_dwarfs_the_others_is_fitted_near_its_median():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [50, 30, 120])
    y = np.array([0.3, 13, 1.7])[codes] * rng.gamma(np.array([1, 3, 1])[codes])
    data = pd.DataFrame({"level": pd.Categorical(codes), "y": y})
    fit = bmb.Model("y ~ 0 + level", data, family="pzy").fit(random_seed=1)
    found = fit.posterior["level"].mean(("chain", "draw"))[1]
    assert found == pytest.approx(np.median(y[codes == 1]), rel=0.12)


def test_noise_that_grows_along_a_predictor_or_the_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    for sd in (np.exp(X[:, 1] / 2), np.exp(X.sum(axis=1) / 4)):
        scale = pzy_weights(X, X.sum(axis=1) + sd * rng.normal(size=3000)).scale
        assert rms(np.log(scale / sd)) < 0.08


def test_a_needless_term_leaves_the_scale_of_a_large_table_as_it_is():
    """Otherwise the scales' errors would decide between the two formulas' scores."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3))
    y = X[:, 0] + np.exp(X[:, :2] @ [0.4, 0.07]) * rng.normal(size=60_000)
    with_term, without = (pzy_weights(own, y).scale for own in (X, X[:, :2]))
    assert np.sum(np.log(with_term / without) ** 2) < 1  # about the nats between them


def test_equal_noise_seldom_gets_a_scale_whatever_its_shape():
    rng, learnt = np.random.default_rng(0), []
    for noise in (rng.standard_normal, rng.standard_exponential, rng.standard_cauchy) * 60:
        X = np.column_stack([rng.normal(size=(100, 2)), np.arange(100) < 25])
        learnt.append((pzy_weights(X, X.sum(axis=1) + noise(100)).scale != 1).any())
    assert np.mean(learnt) < 0.1


def test_outliers_on_one_side_of_an_arm_are_not_its_noise():
    data = arms(120, ratio=1)
    data.loc[:8, "y"] += 12  # 9 of the arm's 30 rows
    assert weights_of(bmb.Model("y ~ x + arm", data, family="pzy"))[:9].max() < 0.1


def test_intervals_cover_in_each_arm():
    covered = []
    for seed in range(100):
        model = bmb.Model("y ~ x + arm", arms(160, seed=seed), family="pzy")
        idata = model.fit(400, 150, chains=1, random_seed=seed)
        new = pd.DataFrame({"x": 0.0, "arm": [0.0, 1.0]})
        model.predict(idata, "response", new, random_seed=seed)
        ends = np.quantile(idata.posterior_predictive["y"], [0.025, 0.975], axis=(0, 1))
        has_zero = np.quantile(draws(idata, "arm"), [0.025, 0.975]).prod() < 0
        covered.append([has_zero, *np.diff(stats.norm.cdf(ends, 0, [1, 4]), axis=0)[0]])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.045)


def test_one_scale_can_be_asked_for():
    assert (scale_of("y ~ x + arm", arms(), PZY(adjust=False)) == 1).all()
    assert (scale_of(bmb.Formula("y ~ x + arm", "sigma ~ 1"), arms()) == 1).all()


@pytest.mark.parametrize("formula", ["y ~ x + arm", "y ~ x + arm + (1|g)"])
def test_the_scale_reaches_nuts_scores_refits_and_reports(formula):
    data = arms(160)
    model = bmb.Model(formula, data, family="pzy")
    idata = model.fit(random_seed=1)
    if "g" not in formula:
        assert_same_posterior(idata, model.fit(inference_method="pymc", **SHORT))
    truth = stats.norm.logpdf(data["y"], data["x"], 4 ** data["arm"]).sum()
    model.compute_log_likelihood(idata)
    assert az.loo(idata).elpd == pytest.approx(truth, abs=8)
    assert refit_loo(model, idata, 10, random_seed=1).elpd == pytest.approx(truth, abs=10)
    for text in (str(model), str(summary(model, idata))):
        assert "times sigma, along 'arm'" in text


def test_a_saved_scale_serves_any_order_of_rows_and_terms(tmp_path):
    data = arms().eval("y = x + (y - x) * exp(x / 2)")
    model = bmb.Model("y ~ x + arm", data, family="pzy")
    idata = model.fit(100, random_seed=1, **SCORED)
    idata.to_netcdf(tmp_path / "fit.nc")
    other, saved = bmb.Model("y ~ arm + x", data[::-1], "pzy"), az.from_netcdf(tmp_path / "fit.nc")
    found = other.compute_log_likelihood(saved, inplace=False).log_likelihood["y"]
    np.testing.assert_allclose(found[..., ::-1], idata.log_likelihood["y"])


def two_modes(rng):
    return rng.normal(size=200) + 10 * (np.arange(200) < 40)


@pytest.mark.parametrize(
    "values",
    [
        two_modes,
        lambda rng: np.repeat([0.0, 1, 2, 3, 6, 12], 20),
        lambda rng: np.repeat(2.0 ** np.arange(-2, 5), 10),
        lambda rng: rng.lognormal(size=50),
    ],
    ids=["two modes", "visits", "doubling", "log-normal"],
)
def test_good_far_rows_keep_their_information(values):
    rng, errors = np.random.default_rng(0), []
    for _ in range(400):
        x = values(rng)
        y = 0.5 * x + rng.normal(size=len(x))
        errors.append([median_slopes(x, y, pzy_weights(x, y).weights)[0], np.polyfit(x, y, 1)[0]])
    ours, least_squares = rms(np.subtract(errors, 0.5))
    assert ours < 1.6 * least_squares


@pytest.mark.parametrize("slope", [0, 0.05, 0.2])
def test_a_code_is_not_foretold_by_a_slope_too_small_to_expose_it(slope):
    rng = np.random.default_rng(0)
    for _ in range(40):
        x = rng.normal(size=200)
        y = slope * x + rng.normal(size=200)
        x[:20] = 9
        assert pzy_weights(x, y).weights[:20].max() < 0.1


def test_a_cluster_that_a_skewed_tail_reaches_is_still_set_aside():
    rng, slopes = np.random.default_rng(0), []
    for _ in range(20):
        x = rng.lognormal(0, 0.7, 500)
        y = 0.4 * x + rng.normal(size=500)
        x[:50] += 10
        slopes.append(median_slopes(x, y, pzy_weights(x, y).weights)[0])
    assert np.mean(slopes) == pytest.approx(0.4, abs=0.08)


def test_a_code_in_a_row_from_the_tail_of_another_predictor_is_no_population():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=500), rng.lognormal(size=500)])
    y, rows = X[:, 1] + rng.normal(size=500), np.argsort(X[:, 1])[-12:-4]
    X[rows, 0] = -999
    assert pzy_weights(X, y).weights[rows].max() < 0.01


def test_two_equal_populations_are_both_kept():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(250, 15, 80), rng.normal(480, 50, 80))
    y = x + np.where(x < 350, 0.6 * (250 - x), 0) + rng.normal(0, 8, 160)
    assert median_slopes(x, y, pzy_weights(x, y).weights)[0] == pytest.approx(1, abs=0.05)


def test_the_end_of_a_curve_that_no_cubic_follows_is_kept():
    dose = np.repeat(12.5 / 2 ** np.arange(8), 22)
    y = 2.4 * dose / (dose + 4.4) + np.random.default_rng(0).normal(0, 0.03, len(dose))
    model = bmb.Model("y ~ poly(dose, 3)", pd.DataFrame({"dose": dose, "y": y}), family="pzy")
    mu = model.predict(model.fit(random_seed=1), inplace=False).posterior["mu"]
    assert float(mu[..., 0].mean()) == pytest.approx(y[:22].mean(), abs=0.05)


def test_a_group_level_predictor_keeps_its_groups_but_not_a_coded_one():
    rng, g, lost = np.random.default_rng(0), np.repeat(np.arange(8), 12), []
    for _ in range(60):
        x = rng.normal(size=8)[g]
        data = pd.DataFrame({"x": x, "g": g, "y": x + rng.normal(size=8)[g] + rng.normal(size=96)})
        weights = pd.Series(weights_of(bmb.Model("y ~ x + (1|g)", data, family="pzy")))
        lost.append(np.sum(weights.groupby(g).median() < 0.3))
    assert np.mean(lost) < 0.1
    model = bmb.Model("y ~ x + (1|g)", data.assign(x=np.where(g, x, -999)), family="pzy")
    assert weights_of(model)[:12].max() < 0.001


def censored_at(share, n=1500, seed=0):
    data = line(n, seed).eval("y = y - 1 - 0.5 * x")
    bound = data["y"].quantile(share)
    return data.assign(y=data["y"].clip(bound), status=np.where(data["y"] < bound, "left", "none"))


def tobit_by_scipy(data):
    def loss(at):
        normal = stats.norm(at[0] + at[1] * data["x"], np.exp(at[2]))
        cut = data["status"] == "left"
        return -np.where(cut, normal.logcdf(data["y"]), normal.logpdf(data["y"])).mean()

    return optimize.minimize(loss, np.zeros(3), tol=1e-9).x


@pytest.mark.parametrize("share", [0, 0.5, 0.97])
def test_the_tobit_matches_scipy(share):
    data = censored_at(share)
    design, side = (
        Regressors(np.vstack([np.ones(1500), data["x"]])),
        -1.0 * (data["status"] == "left"),
    )
    fitted, sd = tobit(design, data["y"].to_numpy(), side.to_numpy(), np.ones(1500))
    found = [*design.coefficients(fitted), np.log(sd)]
    np.testing.assert_allclose(found, tobit_by_scipy(data), atol=0.002 + 0.15 * (share > 0.9))


@pytest.mark.filterwarnings("ignore:.*hold most of its information")
@pytest.mark.parametrize("fault", ["none", "shifted x", "coded x", "coded y"])
@pytest.mark.parametrize("share", [0.7, 0.85])
def test_heavy_censoring_gives_the_tobit_of_the_good_rows(share, fault):
    data = censored_at(share)
    expected = tobit_by_scipy(data[120 * (fault != "none") :])[1]
    if fault == "coded y":
        data.loc[:119, ["y", "status"]] = 99, "none"
    elif fault != "none":
        data.loc[:119, "x"] = data["x"] + 10 if fault == "shifted x" else -999
    likelihood = bmb.Model("censored(y, status) ~ x", data, family="pzy").pzy_design.likelihood

    def loss(at):
        mu = at[0] + at[1] * data["x"].to_numpy()
        return -likelihood.log_density(mu[None], np.exp(at[None, 2:])).mean()

    assert optimize.minimize(loss, np.zeros(3)).x[1] == pytest.approx(expected, rel=0.06)


SCALES = {
    "J-shaped": lambda rng, x: (
        1 + np.digitize(0.6 * x + rng.normal(size=len(x)), [-1.6, -1.3, -1, 0])
    ),
    "counts": lambda rng, x: rng.poisson(np.exp(0.4 * x)),
    "rare ones": lambda rng, x: x + rng.logistic(size=len(x)) > 2.5,
}


@pytest.mark.filterwarnings("ignore:.*hold most of its information")
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1|g)"])
@pytest.mark.parametrize("fault", ["none", "shifted x", "coded y"])
@pytest.mark.parametrize("scale", SCALES)
def test_a_short_scale_gives_least_squares_on_the_good_rows(scale, fault, formula):
    rng, data = np.random.default_rng(1), line(2000).assign(g=np.arange(2000) % 20)
    data["y"] = 1.0 * SCALES[scale](rng, data["x"].to_numpy())
    good = data[160 * (fault != "none") :]
    expected = np.polyfit(good["x"], good["y"], 1)[0]
    data.loc[:159, "x"] += 10 * (fault == "shifted x")
    data.loc[:159, "y"] = 99 if fault == "coded y" else data["y"]
    idata = bmb.Model(formula, data, family="pzy").fit(**SHORT)
    assert draws(idata, "x").mean() == pytest.approx(expected, rel=0.06)


def test_what_counts_as_a_short_scale():
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, 300).astype(float)
    assert short_scale(np.append(ratings, [3.27, *[9] * 20, *[99] * 200])) == (1, 5)
    assert short_scale(np.repeat([0.0, 1, 9], [200, 20, 30])) == (0, 1)
    assert short_scale(np.log1p(ratings - 1)) == (0, np.log(5))
    assert short_scale(np.round(rng.normal(170, 9, 300))) is None


@pytest.mark.filterwarnings("ignore:.*(hold most of its information|have a weight below)")
@pytest.mark.parametrize("share", [0.1, 0.31, 0.37, 0.44])
@pytest.mark.parametrize("level", [5, 50])
def test_zeros_for_a_missing_predictor(share, level):
    data = line(1000).eval("y = y - 0.5 * x").eval(f"x = x + {level}")
    data.loc[: 1000 * share, "x"] = 0
    idata = bmb.Model("y ~ x", data, family="pzy").fit(random_seed=1)
    assert draws(idata, "x").mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("noise", ["laplace", "normal"])
def test_one_repeated_record_counts_once(noise):
    data, family = line(350).round(2), PZY(noise=noise)
    with pytest.warns(PZYWarning, match="151 rows repeat one record"):
        model = bmb.Model("y ~ x", pd.concat([data, data.loc[[7] * 150]]), family=family)
    found, expected = model.fit(random_seed=1), bmb.Model("y ~ x", data, family).fit(random_seed=1)
    for name in ("Intercept", "x", "sigma"):
        own, other = draws(found, name), draws(expected, name)
        assert own.mean() == pytest.approx(other.mean(), abs=0.4 * other.std())
        assert own.std() == pytest.approx(other.std(), rel=0.12)
    assert summary(model, found).error_sd == pytest.approx(np.sqrt(np.pi / 2), rel=0.06)


@pytest.mark.filterwarnings("ignore::bambi_pzy.PZYWarning")
def test_equal_rows_are_no_fault_where_predictors_repeat():
    data = arms(ratio=1).eval("y = (y + 9) * (x > -0.2)")
    doses = data.assign(dose=data["g"] % 5).eval("y = x * dose")  # every control is 0
    for formula, rows in (("y ~ arm", data), ("y ~ 1", data), ("y ~ dose", doses)):
        assert not len(bmb.Model(formula, rows, family="pzy").pzy_design.weighting.copies)


@pytest.mark.filterwarnings("ignore:.*look like precisions")
@pytest.mark.parametrize("terms", ["x", "x + (1|g)"])
def test_rows_that_hardly_count_have_no_say_in_the_weights(terms):
    data = line(200).assign(n=1.0, g=np.arange(200) % 20)
    idle = line(300, 1).eval("y = 20 - 5 * x + y / 10").assign(n=1e-7, g=np.arange(300) % 20)
    alone, beside = (
        weights_of(bmb.Model(f"weighted(y, n) ~ {terms}", rows, family="pzy"))[:200]
        for rows in (data, pd.concat([data, idle]))
    )
    np.testing.assert_allclose(beside, alone, atol=0.02)


@pytest.mark.parametrize("terms", ["x", "x + (1|g)"])
def test_large_counts_are_not_expanded_nor_taken_for_rounding(terms):
    data = line(2000).assign(n=np.resize([3, 50_000, 700], 2000), g=np.arange(2000) % 20)
    tracemalloc.start()
    model = bmb.Model(f"weighted(y, n) ~ {terms}", data, family=PZY(noise="laplace"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert "ties" not in str(model)
    assert np.mean(weights_of(model) < 0.5) < 0.02
