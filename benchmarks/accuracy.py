"""Error and interval coverage of the first slope, on clean and contaminated data."""

import argparse

import bambi as bmb
import numpy as np
from common import as_frame, formula_of, has_r, in_parallel, print_machine, print_table, run_r

from bambi_pzy import PZY

# The share of rows that are moved after y is drawn, and their shifts in x1, x2 and y.
SHIFTS = {
    "10% y + 15": (0.1, 0, 0, 15),
    "10% x1 + 10": (0.1, 10, 0, 0),
    "10% x1 + 4": (0.1, 4, 0, 0),
    "30% x1 + 10": (0.3, 10, 0, 0),
    "correlation 0.9; 10% x1 + 2.5, x2 - 2.5, y - 5": (0.1, 2.5, -2.5, -5),
    "20% x1 + 2, y - 2": (0.2, 2, 0, -2),
    "1% x1 + 1000": (0.01, 1000, 0, 0),
}
SCENARIOS = ("clean", "log-normal predictors", "t(2) noise", "10% good leverage (x1 + 10)", *SHIFTS)
METHODS = ("`mm`", "`mm`, normal", "`quadrant`", "Laplace", "`lmrob`", "Bambi `t`")


def simulate(scenario, n, seed):
    rng = np.random.default_rng([seed, n, SCENARIOS.index(scenario)])
    X = rng.normal(size=(n, 3))
    if scenario.startswith("log-normal"):
        X = np.exp(X)
    if scenario.startswith("correlation"):
        X = X @ np.linalg.cholesky(0.1 * np.eye(3) + 0.9).T
    X[: n // 10, 0] += 10 * ("good leverage" in scenario)
    noise = rng.standard_t(2, n) if scenario.startswith("t(2)") else rng.normal(size=n)
    data = as_frame(X, X.sum(axis=1) + noise)
    share, *shift = SHIFTS.get(scenario, (0, 0, 0, 0))
    data.loc[data.index < share * n, ["x1", "x2", "y"]] += shift
    return data


def replicate(job):
    """Return each method's estimate and 95% interval."""
    data, with_t = simulate(*job[:3]), job[3]
    formula, settings = formula_of(data), {"random_seed": job[2], "progressbar": False, "cores": 1}
    # With an enormous k every weight is 1, which is plain Laplace regression.
    families = PZY(), PZY(noise="normal"), PZY(method="quadrant"), PZY(k=1e9)
    fits = [bmb.Model(formula, data, family=family).fit(**settings) for family in families]
    if with_t:
        fits.append(bmb.Model(formula, data, family="t").fit(600, 400, chains=1, **settings))
    slopes = [fit.posterior["x1"].to_numpy() for fit in fits]
    results = [[values.mean(), *np.quantile(values, [0.025, 0.975])] for values in slopes]
    code = f"""f <- lmrob({formula}, d)
        out <- c(coef(f)[2], if (f$converged) confint(f)[2, ] else c(NA, NA))"""
    results.insert(len(families), run_r("robustbase", code, data).iloc[:, 0].to_numpy())
    return results


if __name__ == "__main__" and has_r("robustbase"):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--without-t", action="store_true", help="skip the slowest peer")
    n, replicates, without_t = vars(parser.parse_args()).values()
    print_machine()
    jobs = [(name, n, seed, not without_t) for name in SCENARIOS for seed in range(replicates)]
    results = np.reshape(in_parallel(replicate, jobs), (len(SCENARIOS), replicates, -1, 3)) - 1
    errors = np.sqrt(np.mean(results[..., 0] ** 2, axis=1))
    covered = np.mean(results[..., 1] * results[..., 2] < 0, axis=1)
    rows = [
        {"Scenario": name}
        | {m: f"{e:.3f} ({c:.0%})" for m, e, c in zip(METHODS, *cells, strict=False)}
        for name, *cells in zip(SCENARIOS, errors, covered, strict=True)
    ]
    print_table(f"RMSE (coverage), {n:,} rows, {replicates} replicates", rows)
