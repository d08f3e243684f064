"""How often 95% intervals hold the truth. Name sections to run only those."""

import itertools

import bambi as bmb
import numpy as np
import pandas as pd
from common import (
    as_frame,
    formula_of,
    has_r,
    in_parallel,
    print_table,
    quick_fit,
    r_table,
    run_sections,
)
from scipy import stats

from bambi_pzy import PZY, calibrate, weight_table

SIZES, FAMILIES = (30, 300, 3000), (PZY(), PZY(noise="normal"))
# Each has median 0. The first argument is the generator and the second the first predictor.
NOISES = {
    "Gaussian": lambda rng, x: rng.normal(size=len(x)),
    "Laplace": lambda rng, x: rng.laplace(size=len(x)),
    "t(3)": lambda rng, x: rng.standard_t(3, len(x)),
    "uniform": lambda rng, x: rng.uniform(-1, 1, len(x)),
    "exponential": lambda rng, x: rng.exponential(size=len(x)) - np.log(2),
    "sd exp(x1 / 2)": lambda rng, x: rng.normal(size=len(x)) * np.exp(x / 2),
}
OUTLIERS = {"10% y + 15": (0, 15), "10% x1 + 10": (10, 0)}
# The response for a 0/1 predictor, and the difference in means.
RATINGS = np.diff(stats.norm.cdf(np.array([[-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf]]) - [[3], [3.3]]))
ROUNDED = {
    "ratings 1 to 5": (
        lambda rng, g: np.clip(np.round(3 + 0.3 * g + rng.normal(size=len(g))), 1, 5),
        np.diff(RATINGS @ np.arange(1, 6))[0],
    ),
    "Poisson counts": (lambda rng, g: rng.poisson(3 + g), 1),
    "rounded to 1 sd": (lambda rng, g: np.round(0.4 + 0.3 * g + rng.normal(size=len(g))), 0.3),
}
CASES = [*NOISES, *OUTLIERS, *ROUNDED]


def covers(draws, truth):
    low, high = np.quantile(draws, [0.025, 0.975])
    return low < truth < high


def fit(formula, data, family, seed):
    return quick_fit(formula, data, family, seed, draws=800, tune=200, chains=1)


def simulate(case, n, seed):
    """Return a table and its slope."""
    rng = np.random.default_rng([seed, n, CASES.index(case)])
    if case in ROUNDED:
        response, slope = ROUNDED[case]
        return pd.DataFrame({"x1": (g := np.arange(n) % 2), "y": response(rng, g)}), slope
    X = rng.normal(size=(n, 3))
    data = as_frame(X, X.sum(axis=1) + NOISES.get(case, NOISES["Gaussian"])(rng, X[:, 0]))
    data.loc[: n // 10 - 1, ["x1", "y"]] += OUTLIERS.get(case, (0, 0))
    return data, 1


def flat_replicate(job):
    data, slope = simulate(*job)
    results = []
    for family in FAMILIES:
        posterior = fit(formula_of(data), data, family, job[2])[1].posterior
        slopes = [covers(posterior[name], slope) for name in data.columns[:-1]]
        results.append([np.mean(slopes), covers(posterior["Intercept"], 0)])
    return results


def flat(replicates=500):
    covered = in_parallel(flat_replicate, list(itertools.product(CASES, SIZES, range(replicates))))
    shares = np.reshape(covered, (len(CASES), len(SIZES), replicates, 2, 2)).mean(axis=2)
    for j, (title, cases) in enumerate((("Slopes", CASES), ("Intercept", [*NOISES, *OUTLIERS]))):
        rows = [
            {"Noise": case}
            | {
                f"{n:,} rows": "{:.1%} / {:.1%}".format(*c[:, j])
                for n, c in zip(SIZES, cells, strict=True)
            }
            for case, cells in zip(cases, shares, strict=False)
        ]
        print_table(f"{title}: Laplace / normal, {replicates} replicates", rows)


def contrast(family, seed):
    data, _ = simulate("t(3)", 300, seed)
    model, idata = fit(formula_of(data), data, family, seed)
    table = bmb.interpret.comparisons(model, idata, {"x1": [0, 2]}, {"x2": [1]}, prob=0.95).summary
    low, high = table.filter(regex="^(lower|upper)").to_numpy()[0]
    return low < 2 < high


def weighted(family, seed):
    """Fit a frequency table of 300 rows that were measured on a coarse grid."""
    rng = np.random.default_rng(seed)
    x = rng.integers(4, size=300)
    data = pd.DataFrame({"x": x, "y": np.round(0.3 * x + rng.normal(size=300))})
    table = data.value_counts().rename("n").reset_index()
    return covers(fit("weighted(y, n) ~ x", table, family, seed)[1].posterior["x"], 0.3)


def resampled(name, formula):
    def replicate(family, seed):
        data = r_table(*name.split())
        data = data[[column for column in data if column in formula]].dropna()
        if (name, str(family)) not in WHOLE:
            WHOLE[name, str(family)] = fit(formula, data, family, 0)[1].posterior.mean()
        truth = WHOLE[name, str(family)]
        posterior = fit(formula, data.sample(300, replace=True, random_state=seed), family, seed)[
            1
        ].posterior
        slopes = set(truth.data_vars) - {"Intercept", "sigma"}
        return np.mean([covers(posterior[slope], truth[slope]) for slope in slopes])

    return replicate


def new_responses(x):
    def replicate(family, seed):
        rng = np.random.default_rng(seed)
        y, new = x + rng.normal(size=(2, len(x)))
        model, idata = fit("y ~ x", pd.DataFrame({"x": x, "y": y}), family, seed)
        model.predict(idata, kind="response", random_seed=seed)
        low, high = np.quantile(idata.posterior_predictive["y"], [0.025, 0.975], axis=(0, 1))
        return np.mean(((low < new) & (new < high))[weight_table(model)["weight"] == 1])

    return replicate


def growing_noise(calibrated):
    def replicate(family, seed):
        data, _ = simulate("sd exp(x1 / 2)", 1000, seed)
        model, idata = fit(formula_of(data), data, family, seed)
        return covers((calibrate(model, idata) if calibrated else idata).posterior["x1"], 1)

    return replicate


def clustered(calibrated):
    def replicate(family, seed):
        rng, unit = np.random.default_rng(seed), np.arange(500) % 50
        x, noise = rng.normal(size=(2, 500)) + rng.normal(size=(2, 50))[:, unit]
        model, idata = fit(
            "y ~ x", pd.DataFrame({"x": x, "y": x + noise, "unit": unit}), family, seed
        )
        return covers((calibrate(model, idata, "unit") if calibrated else idata).posterior["x"], 1)

    return replicate


WHOLE = {}
OTHERS = {
    "`interpret.comparisons`, t(3) noise": contrast,
    "`weighted`, a frequency table": weighted,
    "300-row resamples of SLID": resampled("carData SLID", "log(wages) ~ education + age + sex"),
    "300-row resamples of CollegeDistance": resampled(
        "AER CollegeDistance", "score ~ unemp + wage + distance + tuition + gender + urban"
    ),
    "New responses, 30 rows": new_responses(np.linspace(-2, 2, 30)),
    "New responses, 300 rows": new_responses(np.linspace(-2, 2, 300)),
    "New responses, doses 0 to 1,000": new_responses(np.repeat([0, 1, 10, 100, 1000.0], 6)),
    "The slope along which the noise grows": growing_noise(False),
    "The same, calibrated": growing_noise(True),
    "50 clusters of 10 correlated rows": clustered(False),
    "The same, calibrated by cluster": clustered(True),
}


def other_replicate(job):
    return [OTHERS[job[0]](family, job[1]) for family in FAMILIES]


def others(replicates=500):
    names = [name for name in OTHERS if "resamples" not in name or has_r("AER")]
    covered = in_parallel(other_replicate, list(itertools.product(names, range(replicates))))
    shares = np.reshape(covered, (len(names), replicates, 2)).mean(axis=1)
    rows = [
        {"Case": name, "Laplace": f"{laplace:.1%}", "Normal": f"{normal:.1%}"}
        for name, (laplace, normal) in zip(names, shares, strict=True)
    ]
    print_table(f"Coverage, {replicates} replicates", rows)


EXTENSIONS = {
    "`sigma ~ z`, a quarter 10 times as noisy": ("y ~ x", "sigma ~ z"),
    "20% censored": ("censored(y, status) ~ x",),
    "20% truncated": ("truncated(y, -1.2) ~ x",),
}


def extension_replicate(job):
    """Return the slope's error and whether it is covered, with 8% of x moved 10 out."""
    case, n, seed = job
    rng = np.random.default_rng([seed, list(EXTENSIONS).index(case)])
    x, z = rng.normal(size=n), np.arange(n) % 4 == 0
    y = x + rng.normal(size=n) * (1 + 9 * z * ("noisy" in case))
    data = pd.DataFrame({"x": x + 10 * (rng.random(n) < 0.08), "y": y, "z": 1 * z})
    if "censored" in case:
        data = data.assign(y=np.minimum(y, 1.2), status=np.where(y > 1.2, "right", "none"))
    data = data[y > -1.2] if "truncated" in case else data
    _, idata = quick_fit(
        bmb.Formula(*EXTENSIONS[case]), data, seed=seed, draws=1000, tune=400, chains=1
    )
    return float(idata.posterior["x"].mean()) - 1, covers(idata.posterior["x"], 1)


def extensions(replicates=400, n=1000):
    results = in_parallel(
        extension_replicate, list(itertools.product(EXTENSIONS, [n], range(replicates)))
    )
    rows = [
        {
            "Model": case,
            "Bias": f"{errors.mean():.1%} ± {stats.sem(errors):.1%}",
            "Coverage": f"{covered.mean():.0%}",
        }
        for case, (errors, covered) in zip(
            EXTENSIONS, np.reshape(results, (len(EXTENSIONS), -1, 2)).mT, strict=True
        )
    ]
    print_table(f"The slope, {n:,} rows, {replicates} replicates", rows)


if __name__ == "__main__":
    run_sections(__doc__, flat, others, extensions)
