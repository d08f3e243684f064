"""Panels with AR(1) errors: the coverage of two placebo effects, and how often summary warns."""

import numpy as np
import pandas as pd
from common import in_parallel, print_table, quick_fit, run_sections

import bambi_pzy

TABLES = 300
FLAT = "y ~ arm + after + x"
GROUPED = FLAT + " + (1|subject)"
CELLS = [
    (FLAT, {"sd": 0}),
    (FLAT, {}),
    (GROUPED, {}),
    (GROUPED, {"sd": 0}),
    (GROUPED, {"visits": 4}),
    (GROUPED, {"visits": 30}),
    (GROUPED, {"subjects": 100}),
    (GROUPED, {"noise": "t3"}),
    (GROUPED + " + (1|time)", {}),
    (FLAT + " + time + (time|subject)", {}),
    (FLAT, {"sd": 0, "rho": 0}),
    (GROUPED, {"rho": 0}),
    (GROUPED, {"rho": 0, "visits": 4, "noise": "t3"}),
    (FLAT + " + time + (time|subject)", {"rho": 0}),
]


def panel(seed, subjects=30, visits=10, rho=0.8, sd=1.0, noise="normal"):
    """AR(1) errors about subjects' levels. The placebo `arm` is fixed, and `after` switches on."""
    rng = np.random.default_rng(seed)
    shape = subjects, visits
    errors = rng.standard_t(3, shape) if noise == "t3" else rng.normal(size=shape)
    for t in range(1, visits):
        errors[:, t] = rho * errors[:, t - 1] + np.sqrt(1 - rho**2) * errors[:, t]
    subject, time = np.indices(shape).reshape(2, -1)
    arm, start = subject % 2, rng.integers(visits // 4 + 1, 3 * visits // 4 + 1, subjects)
    data = pd.DataFrame({"subject": subject, "time": time, "arm": arm})
    data["after"] = 1 * (time >= start[subject]) * (subject // 2 % 2)
    data["x"] = rng.normal(size=len(data))
    return data.assign(y=data["x"] + sd * rng.normal(size=subjects)[subject] + errors.ravel())


def trial(job):
    formula, settings, seed = job
    model, idata = quick_fit(formula, panel(seed, **settings), seed=seed, tune=200)
    fits = {"fit": idata, "calibrated": bambi_pzy.calibrate(model, idata, "subject")}
    result = {}
    for effect, name in (("between", "arm"), ("within", "after")):
        ends = {key: np.quantile(fit.posterior[name], [0.025, 0.975]) for key, fit in fits.items()}
        result |= {f"{effect}, {key}": low < 0 < high for key, (low, high) in ends.items()}
        result[f"{effect}, width"] = np.ptp(ends["calibrated"]) / np.ptp(ends["fit"])
    warnings = bambi_pzy.summary(model, idata).warnings
    return result | {"warned": any("cluster=" in text for text in warnings)}


def coverage():
    rows = []
    for formula, settings in CELLS:
        trials = in_parallel(trial, [(formula, settings, seed) for seed in range(TABLES)])
        means = pd.DataFrame(trials).mean().map("{:.1%}".format)
        rows.append({"formula": formula.replace("|", r"\|"), "changes": settings, **means})
    print_table("Coverage of 95% intervals, and the calibrated width over the fit's", rows)


if __name__ == "__main__":
    run_sections(__doc__, coverage)
