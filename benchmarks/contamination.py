"""The default fit under gross errors, near clusters and awkward designs. Name sections to run."""

import itertools
import warnings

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
    rmse,
    run_r,
    run_sections,
)
from scipy import stats

import bambi_pzy


def normal_table(rng, n, p, slope):
    X = rng.normal(size=(n, p))
    return X, slope * X.sum(axis=1) + rng.normal(size=n)


def wild_cluster(X, y, rng):
    X[:100] = 0.3 * X[:100] + [3, 0, 0]
    y[:100] = 10_000


def code(count, value):
    return lambda X, y, rng: X[:count].fill(value)


def rare_column(X, y, rng):
    y -= 3 * X[:, 0]
    X[:, 0] = np.arange(len(y)) >= len(y) - 20
    y += 3 * X[:, 0]


def shift(count, by):
    return lambda X, y, rng: np.add(X[:count, 0], by, out=X[:count, 0])


def cells(X, y, rng):
    X += 10 * (rng.random(X.shape) < 0.04)


# Rows, predictors, slope, what is done to the table, and any group term.
GROSS = {
    "20% in a tight cluster at x1 = 3, y = 10,000": (500, 3, 0, wild_cluster, ""),
    "slope 0.1, 10% of x coded -999": (1000, 1, 0.1, code(100, -999), ""),
    "slope 0.1, 10% of x coded 9": (1000, 1, 0.1, code(100, 9), ""),
    "30.1% of x coded -999": (1000, 1, 1, code(301, -999), ""),
    "961 zeros, 20 ones, 19 codes of 99": (1000, 1, 3, code(19, 99), ""),
    "100 predictors, 10% x1 + 10": (1000, 100, 1, shift(100, 10), ""),
    "20 predictors, 4% of cells + 10": (1000, 20, 1, cells, ""),
    "`(x1\\|g)`, 200 groups, 5% x1 + 1000": (2000, 1, 1, shift(100, 1000), " + (x1|g)"),
}


def gross_errors(job):
    name, seed = job
    (n, p, slope, spoil, groups), rng = GROSS[name], np.random.default_rng(seed)
    (X, y), g = normal_table(rng, n, p, slope), rng.permutation(n) % 200
    if "zeros" in name:
        rare_column(X, y, rng)
    if groups:
        y += rng.normal(size=200)[g] + 0.5 * rng.normal(size=200)[g] * X[:, 0]
    before = np.column_stack([X, y])
    spoil(X, y, rng)
    clean, data = (before == np.column_stack([X, y])).all(axis=1), as_frame(X, y)
    _, idata = quick_fit(formula_of(data) + groups, data.assign(g=g), seed=seed)
    oracle = np.linalg.lstsq(np.column_stack([X, np.ones(n)])[clean], y[clean])[0][0]
    return float(idata.posterior["x1"].mean()) - slope, oracle - slope


def gross(replicates=40):
    errors = in_parallel(gross_errors, list(itertools.product(GROSS, range(replicates))))
    errors = rmse(np.reshape(errors, (len(GROSS), replicates, 2)), axis=1)
    rows = [
        {
            "Table": name,
            "RMSE": f"{ours:.3f}",
            "Over least squares on the clean rows": f"{ours / ls:.2f}",
        }
        for name, (ours, ls) in zip(GROSS, errors, strict=True)
    ]
    print_table(f"Gross errors, {replicates} replicates", rows)


def lmrob_each(tables, expression):
    """Evaluate an R expression of the fit `f` for each table, in one R process."""
    stacked = pd.concat([table.assign(id=i) for i, table in enumerate(tables)])
    fit = f"f <- suppressWarnings(lmrob({formula_of(tables[0])}, part)); {expression}"
    code = f"out <- sapply(split(d, d$id), function(part) {{{fit}}})"
    return run_r("robustbase", code, stacked).to_numpy()


def cell_bias(job):
    (share, spread, across, up), replicates = job
    rng, count, tables = np.random.default_rng([int(10 * v) for v in job[0]]), int(400 * share), []
    for _ in range(replicates):
        X, y = normal_table(rng, 400, 3, 0)
        X[:count] = spread * X[:count] + [across, 0, 0]
        y[:count] = spread * y[:count] + up
        tables.append(as_frame(X, y))
    ours = [quick_fit("y ~ x1 + x2 + x3", t, draws=250)[1].posterior["x1"].mean() for t in tables]
    return abs(np.mean(ours)), abs(lmrob_each(tables, "coef(f)[2]").mean())


def grid(replicates=20):
    shares = 0.1, 0.2, 0.3
    cells = itertools.product(shares, (0.3, 1), (1.5, 3, 5, 10), (2, 3.5, 5, 10, 100))
    biases = np.reshape(in_parallel(cell_bias, [(c, replicates) for c in cells]), (3, -1, 2))
    rows = [
        {
            "Share": f"{share:.0%}",
            "pzy": f"{ours.mean():.2f} / {ours.max():.2f}",
            "`lmrob`": f"{theirs.mean():.2f} / {theirs.max():.2f}",
            "Ratio of means": f"{ours.mean() / theirs.mean():.2f}",
        }
        for share, (ours, theirs) in zip(shares, biases.transpose(0, 2, 1), strict=True)
    ]
    print_table(f"Absolute bias, mean / worst of 40 cells, {replicates} replicates", rows)


def small_tables(replicates=500):
    rows = []
    for p, count in ((1, 1), (1, 2), (3, 2)):
        rng, tables = np.random.default_rng([p, count]), []
        for _ in range(replicates):
            X, y = normal_table(rng, 20, p, 1)
            y[:count] = X[:count].sum(axis=1) + 5
            tables.append(as_frame(X, y))
        ours = np.array([bambi_pzy.pzy_weights(t.iloc[:, :-1], t["y"]).weights for t in tables])
        theirs = lmrob_each(tables, "f$rweights").T
        row = {"Predictors": p, "Rows 5 sd off": count}
        for name, weights in (("pzy", ours), ("`lmrob`", theirs)):
            low = weights < 0.3
            row[name] = f"{low[:, :count].mean():.0%} / {low[:, count:].mean():.1%}"
        rows.append(row)
    print_table("20 rows: share below weight 0.3, of the bad rows / of the good", rows)


def fit_and_warnings(formula, data, family, seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bambi_pzy.PZYWarning)
        _, idata = quick_fit(formula, data, family, seed)
    return idata.posterior, any(w.category is bambi_pzy.PZYWarning for w in caught)


def panel_replicate(seed):
    data = r_table("AER", "Fatalities").eval("y = 1e4 * fatal / pop")
    formula = "y ~ beertax + state + C(year)"
    design = bmb.Model(formula, data).parameters["mu"].design.common.design_matrix
    truth, (total,), *_ = np.linalg.lstsq(design, data["y"])
    noise = np.sqrt(total / np.subtract(*design.shape))
    y = design @ truth + noise * np.random.default_rng(seed).normal(size=len(data))
    posterior, warned = fit_and_warnings(formula, data.assign(y=y), "pzy", seed)
    return truth[1], float(posterior["beertax"].mean()), np.linalg.lstsq(design, y)[0][1], warned


def dose_replicate(job):
    trust, seed = job
    data = pd.DataFrame({"dose": np.repeat([0, 1, 10, 100, 1000], 6)})
    data["y"] = 0.01 * data["dose"] + np.random.default_rng(seed).normal(size=30)
    posterior, warned = fit_and_warnings(
        "y ~ dose", data, bambi_pzy.PZY(trust_leverage=trust), seed
    )
    return 0.01, float(posterior["dose"].mean()), np.polyfit(data["dose"], data["y"], 1)[0], warned


def designs(replicates=300):
    seeds, rows = range(replicates), []
    runs = {
        "Doses, `trust_leverage=True`": in_parallel(dose_replicate, [(True, s) for s in seeds]),
        "Doses, by default": in_parallel(dose_replicate, [(False, s) for s in seeds]),
    }
    if has_r("AER"):
        runs["Fatalities panel"] = in_parallel(panel_replicate, seeds)
    for name, run in runs.items():
        truth, ours, least_squares, warned = np.transpose(run)
        ratio = rmse(ours - truth) / rmse(least_squares - truth)
        rows.append(
            {
                "Design": name,
                "Bias": f"{ours.mean() / truth[0] - 1:.1%} ± {stats.sem(ours) / abs(truth[0]):.1%}",
                "RMSE over least squares": f"{ratio:.2f}",
                "Warned": f"{warned.mean():.0%}",
            }
        )
    print_table(f"Correct data in awkward designs, {replicates} replicates", rows)


if __name__ == "__main__":
    run_sections(__doc__, gross, designs, *(grid, small_tables) if has_r("robustbase") else ())
