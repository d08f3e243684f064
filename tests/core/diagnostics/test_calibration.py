"""The sandwich adjustment, against least squares' own and against the truth."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import SHORT, classic, draws, line, serial_panel

import bambi_pzy as pzy


def panel(seed):
    rng, unit = np.random.default_rng(seed), np.arange(500) % 50
    x, noise = rng.normal(size=(2, 500)) + rng.normal(size=(2, 50))[:, unit]
    return pd.DataFrame({"x": x, "y": x + noise * np.exp(x / 4), "unit": unit})


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_normal_noise_gives_the_jackknife_of_least_squares_with_its_scales(cluster):
    data = panel(0)
    model = bmb.Model("y ~ x", data, family=pzy.PZY(k=1e9, noise="normal"))
    idata = model.fit(10_000, random_seed=1)
    before, adjusted = draws(idata, "x").copy(), pzy.calibrate(model, idata, cluster)
    units = data[cluster] if cluster else data.index
    x, y, w = data["x"], data["y"], 1 / pzy.weight_table(model)["scale"]
    assert np.ptp(w) > 0.5
    slopes = [np.polyfit(x, y, 1, w=w * (units != unit))[0] for unit in set(units)]
    jackknife = np.linalg.norm(slopes - np.polyfit(x, y, 1, w=w)[0])
    assert draws(adjusted, "x").std() == pytest.approx(jackknife, rel=0.04)
    assert draws(adjusted, "x").mean() == pytest.approx(before.mean())
    np.testing.assert_array_equal(draws(idata, "x"), before)


@pytest.mark.parametrize("adjust", [False, True])
def test_laplace_noise_gives_the_variance_of_median_regression(adjust):
    data = line(50_000)
    model = bmb.Model("y ~ x", data, family=pzy.PZY(adjust=adjust))
    idata = model.fit(random_seed=1)
    expected = np.sqrt(np.pi / 2 / 50_000)
    assert draws(pzy.calibrate(model, idata), "x").std() == pytest.approx(expected, rel=0.15)


def test_calibrated_intervals_cover_in_a_panel():
    covered = []
    for seed in range(150):
        model = bmb.Model("y ~ x", panel(seed), family="pzy")
        idata = model.fit(800, 200, chains=1, random_seed=seed)
        low, high = np.quantile(draws(pzy.calibrate(model, idata, "unit"), "x"), [0.025, 0.975])
        covered.append(low < 1 < high)
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"priors": {"X1": bmb.Prior("Normal", mu=0.1, sigma=0.001)}},
        {"priors": {"X1": bmb.Prior("Cauchy", alpha=0.1, beta=0.001)}},
        {"potentials": [("X1", lambda x: -(((x - 0.1) / 0.01) ** 2) / 2)]},
    ],
)
def test_calibration_leaves_alone_what_a_prior_determines(settings):
    model = classic("hbk", **settings)
    idata = model.fit(**SHORT)
    found = draws(pzy.calibrate(model, idata), "X1").std()
    assert found == pytest.approx(draws(idata, "X1").std(), rel=0.1)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("town", "'cluster' must be the name of a column"),
        (["unit"], "'cluster' must be the name of a column"),
        ("few", "'few' has 3 values"),
        ("gaps", "'gaps' is missing .* in 10 rows"),
    ],
)
def test_bad_clusters(cluster, message):
    data = panel(0).assign(few=lambda d: d["unit"] % 3, gaps=lambda d: d["unit"].replace(0, np.nan))
    model = bmb.Model("y ~ x", data, family="pzy")
    with pytest.raises(ValueError, match=message):
        pzy.calibrate(model, model.fit(100, random_seed=1), cluster)


def test_too_few_draws_are_counted(model):
    with pytest.raises(ValueError, match=r"has 80 draws.*at least 104"):
        pzy.calibrate(model, model.fit(20))


def test_calibrated_draws_have_no_log_likelihood(model, idata, tmp_path):
    pzy.calibrate(model, idata).to_netcdf(tmp_path / "adjusted.nc")
    adjusted = az.from_netcdf(tmp_path / "adjusted.nc")
    for call in (model.compute_log_likelihood, lambda fit: pzy.plot_influence(model, fit)):
        with pytest.raises(ValueError, match="not a posterior"):
            call(adjusted)
    with pytest.raises(ValueError, match="already calibrated"):
        pzy.calibrate(model, adjusted)
    grouped = bmb.Model("y ~ x + (1|g)", line().assign(g=np.arange(100) % 5), family="pzy")
    with pytest.raises(ValueError, match="group-specific"):
        pzy.calibrate(grouped, idata)


@pytest.mark.parametrize("terms", ["(1|subject)", "(time|subject)"])
def test_group_terms_give_the_jackknife_of_generalised_least_squares(terms):
    data = serial_panel(0, subjects=60)
    formula = f"y ~ arm + after + time + {terms}"
    model = bmb.Model(formula, data, family=pzy.PZY(k=1e9))
    idata = model.fit(5000, random_seed=1)
    adjusted, squares = pzy.calibrate(model, idata, "subject"), (idata.posterior**2).mean()

    same = np.equal.outer(*[data["subject"].to_numpy()] * 2)
    between = squares["1|subject_sigma"].item()
    if "time|subject" in squares:
        time, posterior = data["time"].to_numpy(), idata.posterior
        both = (
            posterior["subject_corr"]
            * posterior["1|subject_sigma"]
            * posterior["time|subject_sigma"]
        )
        between += squares["time|subject_sigma"].item() * np.outer(time, time)
        between += both.mean().item() * np.add.outer(time, time)
    noise = np.pi / 2 * squares["sigma"].item() * pzy.weight_table(model)["scale"] ** 2
    white = np.linalg.inv(np.linalg.cholesky(same * between + np.diag(noise)))
    X, y = white @ data.assign(one=1)[["arm", "after", "time", "one"]].to_numpy(), white @ data["y"]
    kept = (data["subject"].to_numpy() != subject for subject in range(60))
    fits = np.array([np.linalg.lstsq(X[rows], y[rows])[0] for rows in kept])
    jackknife = np.linalg.norm(fits - np.linalg.lstsq(X, y)[0], axis=0)
    found = [draws(adjusted, name).std() for name in ("arm", "after", "time")]
    np.testing.assert_allclose(found, jackknife[:3], rtol=0.05)
    assert draws(idata, "after").std() < 0.9 * jackknife[1]  # the fit itself would not pass


def test_effects_that_span_clusters_keep_their_share():
    data = serial_panel(0, rho=0, subjects=120).eval("school = subject // 10")
    data["y"] += 5 * np.random.default_rng(1).normal(size=12)[data["school"]]
    data["private"] = data["school"] % 2
    model = bmb.Model("y ~ private + (1|school) + (1|subject)", data, family="pzy")
    idata = model.fit(random_seed=1)
    found = draws(pzy.calibrate(model, idata, "subject"), "private").std()
    assert found == pytest.approx(draws(idata, "private").std(), rel=0.02)


def test_known_groups_keep_their_fitted_values():
    data = serial_panel(0, rho=0)
    data["rare"] = 1 * (data["subject"] < 4)  # subjects that differ more than the others
    data["y"] += 6 * data["rare"] * (-1) ** data["subject"]
    model = bmb.Model("y ~ rare + (1|subject)", data, family="pzy")
    idata = model.fit(random_seed=1)
    adjusted = pzy.calibrate(model, idata, "subject")
    assert draws(adjusted, "rare").std() > 1.5 * draws(idata, "rare").std()
    before, after = (model.predict(fit, inplace=False).posterior["mu"] for fit in (idata, adjusted))
    np.testing.assert_allclose(
        after.std(("chain", "draw")), before.std(("chain", "draw")), rtol=0.2
    )


@pytest.mark.parametrize("terms", ["", "+ (1|subject)"])
def test_placebos_are_covered_under_serial_correlation(terms):
    covered = []
    for seed in range(150):
        model = bmb.Model(f"y ~ arm + after {terms}", serial_panel(seed), family="pzy")
        idata = model.fit(800, 200, chains=1, random_seed=seed, progressbar=False)
        adjusted = pzy.calibrate(model, idata, "subject")
        ends = [np.quantile(draws(adjusted, name), [0.025, 0.975]) for name in ("arm", "after")]
        covered.append(np.prod(ends, axis=1) < 0)
    assert np.mean(covered, axis=0).min() >= 0.9


def test_group_terms_need_normal_noise(idata):
    model = bmb.Model("y ~ (1|subject)", serial_panel(0), family=pzy.PZY(noise="laplace"))
    with pytest.raises(ValueError, match="group-specific terms and Laplace noise"):
        pzy.calibrate(model, idata, "subject")


def test_one_scale_by_formula_gets_the_sandwich_of_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    data = line(2000).assign(x=x, y=x + np.exp(x / 2) * rng.normal(size=2000))
    family = pzy.PZY(k=1e9, noise="normal")
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ 1"), data, family=family)
    idata = model.fit(random_seed=1)
    residual, x = data["y"] - np.polyval(np.polyfit(x, data["y"], 1), x), x - x.mean()
    white = np.linalg.norm(x * residual) / (x @ x)
    assert draws(pzy.calibrate(model, idata), "x").std() == pytest.approx(white, rel=0.05)
