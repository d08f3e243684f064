"""Quantile regression beside `rq` and Bambi's `asymmetriclaplace`. Name sections to run only those.

Each simulated table has y = 1 + x1 + x2 + noise. Coverage is that of 95% intervals.
"""

from functools import partial
from itertools import product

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
    timed,
)
from scipy import stats
from speed import FIT, own_rate, simulate, smallest_ess

import bambi_pzy
from bambi_pzy import PZY

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
NOISES = {
    "Gaussian": stats.norm(),
    "t(3)": stats.t(3),
    "log-normal": stats.lognorm(1),
    "fanning": stats.norm(),  # times (1 + x1) / 2, with x1 uniform from 0 to 4
}
FAULTS = {  # the share of the rows, the column, and what becomes of it
    "10% of `x1` + 10": (0.1, "x1", lambda values: values + 10),
    "10% of `x1` coded -999": (0.1, "x1", lambda values: -999),
    "8% of `y` coded 999999": (0.08, "y", lambda values: 999999),
    "10% of `x1` + 5": (0.1, "x1", lambda values: values + 5),
}
REAL = {
    "engel": ("quantreg", "engel", "foodexp ~ income"),
    "CPS1988, log wage": (
        "AER",
        "CPS1988",
        "np.log(wage) ~ education + experience + I(experience ** 2) + ethnicity",
    ),
    "CPS1988, wage": ("AER", "CPS1988", "wage ~ education + experience + ethnicity"),
}
FORMULA, NAMES = "y ~ x1 + x2", ["Intercept", "x1", "x2"]


def table(noise, n, fault, seed):
    rng = np.random.default_rng([2027, list(NOISES).index(noise), n, seed])
    X, errors = rng.normal(size=(n, 2)), NOISES[noise].rvs(n, rng)
    if noise == "fanning":
        X[:, 0] = rng.uniform(0, 4, n)
        errors *= (1 + X[:, 0]) / 2
    data = as_frame(X, 1 + X.sum(axis=1) + errors)
    if fault:
        share, column, spoil = FAULTS[fault]
        data[column] = data[column].mask(data.index < share * n, spoil(data[column]))
    return data


def truth(noise, q):
    return 1 + NOISES[noise].ppf(q) * np.array([0.5, 0.5, 0] if noise == "fanning" else [1, 0, 0])


def estimates(idata, names=NAMES):
    """Return each coefficient's mean, the ends of its interval and its sd, as (4, coefficients)."""
    draws = np.column_stack([idata.posterior[name].to_numpy().ravel() for name in names])
    return np.array([draws.mean(0), *np.quantile(draws, [0.025, 0.975], axis=0), draws.std(0)])


def asymmetric_laplace(data, q):
    priors = {"kappa": float(np.sqrt(q / (1 - q)))}
    return bmb.Model(formula_of(data), data, family="asymmetriclaplace", priors=priors)


def by_pzy(job):
    data, settings = table(*job), {"chains": 1, "tune": 200, "draws": 800, "seed": job[-1]}
    return [estimates(quick_fit(FORMULA, data, PZY(quantile=q), **settings)[1]) for q in QUANTILES]


def by_bambi(job):
    data, settings = table(*job), FIT | {"chains": 1, "cores": 1, "draws": 500, "tune": 500}
    models = (asymmetric_laplace(data, q) for q in QUANTILES)
    return [estimates(m.fit(inference_method="nutpie", random_seed=1, **settings)) for m in models]


def by_rq(jobs):
    """Return `rq`'s estimates, with normal intervals from its default sandwich of large tables."""
    code = f"""one <- function(q, rows) {{
            fit <- rq({FORMULA}, q, rows)
            cbind(coef(fit), tryCatch(summary(fit, se = "nid")$coef[, 2], error = function(e) NA))
        }}
        each <- function(rows) do.call(rbind, lapply(c{QUANTILES}, one, rows))
        out <- do.call(rbind, lapply(split(d, d$job), each))"""
    tables = pd.concat(table(*job).assign(job=i) for i, job in enumerate(jobs))
    mean, se = run_r("quantreg", code, tables).to_numpy().T.reshape(2, len(jobs), -1, len(NAMES))
    return np.stack([mean, mean - 1.96 * se, mean + 1.96 * se, se], axis=2)


def judged(results, jobs):
    """Return the coverage in percent and the RMSE, each as (quantiles, coefficients)."""
    mean, lower, upper, _ = np.moveaxis(np.array(results), 2, 0)
    true = np.array([[truth(job[0], q) for q in QUANTILES] for job in jobs])
    return 100 * np.mean((lower <= true) & (true <= upper), axis=0), rmse(mean - true, axis=0)


def clean(n, tables):
    if not has_r("quantreg"):
        return
    rows = []
    for noise in NOISES:
        jobs = [(noise, n, None, seed) for seed in range(tables)]
        (covered, error), (_, theirs) = (
            judged(in_parallel(by_pzy, jobs), jobs),
            judged(by_rq(jobs), jobs),
        )
        cells = (
            f"{own.min():.1f}-{own.max():.1f} ({ratio.max():.2f})"
            for own, ratio in zip(covered, error / theirs, strict=True)
        )
        rows.append({"Noise": noise} | dict(zip(map(str, QUANTILES), cells, strict=True)))
    print_table(f"{n:,} rows: the range of coverage (and the largest RMSE over rq's)", rows)


def small():
    clean(200, 600)


def large():
    clean(2000, 400)


def spoiled_rows(method, fitted, sizes, tables, faults=tuple(FAULTS)):
    """Yield the least coverage and the largest RMSE of a coefficient, with the noises pooled."""
    for fault, n in product(faults, sizes):
        jobs = [(noise, n, fault, seed) for noise in NOISES for seed in range(tables)]
        cells = (
            f"{c.min():.0f} ({e.max():.3g})"
            for c, e in zip(*judged(fitted(jobs), jobs), strict=True)
        )
        row = {"Fault": fault, "Rows": f"{n:,}", "Fit": method}
        yield row | dict(zip(map(str, QUANTILES), cells, strict=True))


def spoiled():
    rows = list(spoiled_rows("pzy", partial(in_parallel, by_pzy), (200, 2000), 60))
    if has_r("quantreg"):
        rows += spoiled_rows("`rq`", by_rq, (200, 2000), 60)
    print_table("Spoiled tables: coverage (RMSE)", sorted(rows, key=lambda row: row["Fault"]))


def spoiled_bambi():
    fitted, faults = partial(in_parallel, by_bambi), tuple(FAULTS)[:3]
    rows = spoiled_rows("`asymmetriclaplace`", fitted, (200,), 2, faults)
    print_table("Spoiled tables: coverage (RMSE)", list(rows))


def gap_to_rq(formula, data, q, weighted):
    """Return the largest gap to `rq`, plain or with our weights `w`, and the rows set aside."""
    model, idata = quick_fit(formula, data, PZY(quantile=q), draws=2000)
    mu, problem = model.parameters["mu"], model.pzy_design.problem
    mean, *_, sd = estimates(idata, ["Intercept", *mu.common_terms])
    frame, w = as_frame(problem.predictors.T, problem.y), bambi_pzy.weight_table(model)["weight"]
    code = f"out <- coef(rq({formula_of(frame)}, {q}, d, weights = w, method = 'fn'))"
    theirs = run_r("quantreg", code, frame.assign(w=w**weighted)).iloc[:, 0].to_numpy()
    return np.abs((theirs - mean) / sd).max(), np.count_nonzero(w < 0.5)


def held_out_share(formula, data, q, folds=5):
    """Return the share of the rows that lie below the quantile fitted to the other folds."""
    fold, below = np.random.default_rng(0).permutation(len(data)) % folds, 0
    y = bmb.Model(formula, data).response_term.data
    for k in range(folds):
        model, idata = quick_fit(formula, data[fold != k], PZY(quantile=q))
        model.predict(idata, data=data[fold == k])
        below += np.count_nonzero(y[fold == k] < idata.posterior["mu"].mean(("chain", "draw")))
    return below / len(data)


def real():
    rows = []
    for name, (package, source, formula) in REAL.items():
        if has_r("quantreg") and has_r(package):
            data, one_scale, row = r_table(package, source), bmb.Formula(formula, "sigma ~ 1"), {}
            for q in QUANTILES:
                plain, aside = gap_to_rq(formula, data, q, weighted=False)
                own, _ = gap_to_rq(one_scale, data, q, weighted=True)
                z = (held_out_share(formula, data, q) - q) / np.sqrt(q * (1 - q) / len(data))
                row[str(q)] = f"{plain:.1f} / {own:.1f} / {z:+.1f}"
            rows.append({"Data": name, "Set aside": aside} | row)
    print_table("Gap to rq / that with one scale and our weights / held-out share's z", rows)


def speed():
    rows = []
    for n, q in product((1000, 30_000), (0.5, 0.95)):
        data = simulate(n, 5)
        (seconds, rate), nuts = (
            own_rate(data, PZY(quantile=q)),
            FIT | {"inference_method": "nutpie"},
        )
        asymmetric_laplace(data, q).fit(**nuts | {"draws": 5, "tune": 5})  # fills its caches
        took, idata = timed(
            lambda data=data, q=q, nuts=nuts: asymmetric_laplace(data, q).fit(**nuts)
        )
        row = {"Rows": f"{n:,}", "q": q, "Time": f"{seconds:.3f} s", "ESS/s": f"{rate:,.0f}"}
        rows.append(
            row | {"Over `asymmetriclaplace`": f"{rate * took / smallest_ess(idata):,.0f} ×"}
        )
    print_table("Effective draws a second, with 5 predictors", rows)


def speed_rq():
    if not has_r("quantreg"):
        return
    data, row = simulate(100_000, 5), {}
    for q in QUANTILES:
        call = f"summary(rq({formula_of(data)}, {q}, d, method = 'fn'), se = 'nid')"
        code = f"out <- median(replicate(3, system.time({call})[['elapsed']]))"
        ours, theirs = own_rate(data, PZY(quantile=q))[0], run_r("quantreg", code, data).iloc[0, 0]
        row[str(q)] = f"{ours:.2f} s ({ours / theirs:.2f})"
    print_table("100,000 rows: our time (over that of rq with its standard errors)", [row])


if __name__ == "__main__":
    run_sections(__doc__, small, large, spoiled, spoiled_bambi, real, speed, speed_rq)
