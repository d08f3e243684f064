"""Time bambi_pzy beside its peers, in one run. Name sections to run only those."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import arviz as az
import bambi as bmb
import numpy as np
import xarray as xr
from common import as_frame, formula_of, has_r, print_table, run_r, run_sections, timed

import bambi_pzy
from bambi_pzy import PZY

FIT = {"chains": 4, "cores": 2, "draws": 1000, "progressbar": False}


def simulate(n, p, levels=0, rounded=False):
    """Draw normal predictors and noise, then move 5% of the rows 10 out in the first one."""
    rng = np.random.default_rng([n, p])
    X = rng.poisson(2, (n, p)).astype(float) if rounded else rng.normal(size=(n, p))
    data = as_frame(X, X.sum(axis=1) + rng.normal(size=n))
    data.loc[rng.random(n) < 0.05, "x1"] += 10
    if levels:
        codes = rng.integers(levels, size=n)
        data = data.assign(g=codes.astype(str), y=data["y"] + rng.normal(size=levels)[codes])
    return data.round() if rounded else data


def fit(data, family="pzy", **arguments):
    return bmb.Model(formula_of(data), data, family=family).fit(**FIT | arguments)


def smallest_ess(posterior):
    return min(float(values.min()) for values in az.ess(posterior).data_vars.values())


def r_formula(data):
    return formula_of(data).replace("+ g", "+ factor(g)")


def lmrob_seconds(data):
    call = f"system.time(lmrob({r_formula(data)}, d))[['elapsed']]"
    return run_r("robustbase", f"out <- tryCatch({call}, error = function(e) NA)", data).iloc[0, 0]


def quantreg_rate(data):
    code = f"""f <- {r_formula(data)}
        chain <- function(i) MCMCquantreg(f, d, burnin = 1000, mcmc = 1000, seed = i)
        took <- system.time(chains <- parallel::mclapply(1:4, chain, mc.cores = 2))[["elapsed"]]
        out <- cbind(took, do.call(rbind, chains))"""
    values = run_r("MCMCpack", code, data).to_numpy()
    draws = xr.Dataset({"b": (("chain", "draw", "j"), values[:, 1:].reshape(4, 1000, -1))})
    return smallest_ess(draws) / values[0, 0]


def own_rate(data, family):
    """Return our time, and our effective draws a second."""
    fit(data, family)
    runs = [timed(lambda: fit(data, family)) for _ in range(7)]
    seconds, ess = np.median([(seconds, smallest_ess(idata)) for seconds, idata in runs], axis=0)
    return seconds, ess / seconds


def peer_rate(data, **arguments):
    fit(data, **arguments, draws=5, tune=5)  # fills the peer's compilation caches
    seconds, idata = timed(lambda: fit(data, **arguments))
    return smallest_ess(idata) / seconds


def throughput():
    stars = bambi_pzy.load_data("stars_cyg").set_axis(["x1", "y"], axis=1)
    cases = {"CYG": stars} | {f"{n:,} × 5": simulate(n, 5) for n in (10**3, 10**4, 10**5)}
    cases["10,000 × 50"] = simulate(10**4, 50)
    cases["10,000 × 1, 30 levels"] = simulate(10**4, 1, levels=30)
    cases["2,000 × 3, whole numbers"] = simulate(2000, 3, rounded=True)
    cases["10,000 × 2, half zeros"] = simulate(10**4, 2).eval("y = y * (y > 0)")
    rows = []
    for name, data in cases.items():
        (seconds, rate), (normal, _) = (own_rate(data, f) for f in ("pzy", PZY(noise="normal")))
        row = {"Data": name, "Time": f"{seconds:.3f} s", "ESS/s": f"{rate:,.0f}"}
        row["Over nutpie"] = f"{rate / peer_rate(data, inference_method='nutpie'):,.0f} ×"
        row['Time with `noise="normal"`'] = f"{normal:.3f} s"
        if has_r("robustbase"):
            row["Time over `lmrob`'s"] = f"{seconds / lmrob_seconds(data):.2f}".replace(
                "nan", "fails"
            )
        print(row, file=sys.stderr)
        rows.append(row)
    print_table("Effective draws a second", rows)


def peers():
    data = simulate(1000, 5)
    rates = {
        "PyMC NUTS": peer_rate(data, inference_method="pymc"),
        "Bambi `t`": peer_rate(data, family="t"),
    }
    if has_r("MCMCpack"):
        rates["`MCMCquantreg`"] = quantreg_rate(data)
    _, ours = own_rate(data, "pzy")
    row = {name: f"{ours / rate:,.0f} ×" for name, rate in rates.items()}
    print_table("Our multiple of other samplers' effective draws a second, on 1,000 × 5", [row])


def scaling():
    rows, previous = [], None
    for n in (10**4, 10**5, 10**6, 10**7):
        data = simulate(n, 5)
        fit(data)
        seconds, _ = timed(lambda data=data: fit(data), 7)
        tracemalloc.start()
        fit(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row = {"Rows": f"{n:,}", "Time": f"{seconds:.3f} s"}
        row["Over the row above"] = f"{seconds / previous:.1f} ×" if previous else ""
        row["Peak memory over the design matrix"] = f"{peak / (8 * n * 6):.1f} ×"
        if n == 10**6 and has_r("robustbase"):
            row["Time over `lmrob`'s"] = f"{seconds / lmrob_seconds(data):.3f}"
        rows.append(row)
        previous = seconds
    print_table("Whole fit with 5 predictors", rows)


FIRST_FIT = """
import sys, time
import bambi as bmb
began = time.perf_counter()
import bambi_pzy
imported = time.perf_counter() - began
from speed import fit, simulate, timed
data = simulate(1000, 5)
print(imported, timed(lambda: fit(data, sys.argv[1]))[0])
"""


def startup():
    def run(family, folder):
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        command = [sys.executable, "-c", FIRST_FIT, family]
        output = subprocess.check_output(
            command, env=os.environ | caches, cwd=Path(__file__).parent
        )
        return [float(word) for word in output.split()]

    times = {}
    for family in ("pzy", "t"):
        with tempfile.TemporaryDirectory() as folder:
            times[family] = run(family, folder), run(family, folder)
    rows = [
        {
            "Caches": caches,
            "pzy": f"{ours[1]:.2f} s",
            "Over Bambi `t`'s": f"{ours[1] / theirs[1]:.2f}",
        }
        for caches, ours, theirs in zip(("cold", "warm"), times["pzy"], times["t"], strict=True)
    ]
    print_table(f"First fit in a new process; the import adds {times['pzy'][1][0]:.2f} s", rows)


def prediction():
    interpret, grid = bmb.interpret, {"x1": np.linspace(-2, 2, 50)}
    calls = {
        "`predict`, means": lambda m, i: m.predict(i.copy()),
        "`predict`, responses": lambda m, i: m.predict(i.copy(), kind="response"),
        "`predict`, responses of new rows": lambda m, i: m.predict(i.copy(), "response", m.data),
        "`compute_log_likelihood`": lambda m, i: m.compute_log_likelihood(i.copy()),
        "`interpret.predictions`, 50-point grid": lambda m, i: interpret.predictions(m, i, grid),
        "`interpret.predictions`, every row": lambda m, i: interpret.predictions(m, i),
        "`interpret.comparisons`, every row": lambda m, i: interpret.comparisons(
            m, i, {"x1": [0, 1]}, average_by="all"
        ),
        "`interpret.slopes`, every row": lambda m, i: interpret.slopes(
            m, i, "x1", average_by="all"
        ),
    }
    rows = {name: {"Call": name} for name in calls}
    for n in (100, 2000):
        data = simulate(n, 5)
        models = [bmb.Model(formula_of(data), data, family=family) for family in ("t", "pzy")]
        fits = [(model, model.fit(**FIT)) for model in models]
        for name, call in calls.items():
            # The best of several turns, since a wait for fresh memory can dwarf the work.
            turns = [[timed(partial(call, *pair))[0] for pair in fits] for _ in range(3)]
            theirs, ours = np.min(turns, axis=0)
            rows[name][f"{n:,} rows"] = f"{theirs / ours:.1f} ×"
    print_table("Speed as a multiple of Bambi `t`'s", list(rows.values()))


def refits():
    data = simulate(500, 5)
    model = bmb.Model(formula_of(data), data, family="pzy")
    idata = model.fit(**FIT)
    fit(data, "t")
    ours, _ = timed(lambda: bambi_pzy.refit_loo(model, idata, progressbar=False))
    theirs, _ = timed(lambda: (fit(data, "t"), fit(data, "t")))
    row = {"Time": f"{ours:.1f} s", "Over two fits of Bambi `t`": f"{ours / theirs:.2f}"}
    print_table("`refit_loo` on 500 rows", [row])


if __name__ == "__main__":
    run_sections(__doc__, throughput, peers, scaling, startup, prediction, refits)
