"""What the benchmarks share: simulated tables, R, worker processes and printing."""

import argparse
import gc
import io
import logging
import os
import platform
import shutil
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import bambi
import numpy as np
import pandas as pd
from scipy.special import logsumexp

warnings.simplefilter("ignore")
for name in ("pymc", "bambi", "formulae"):
    logging.getLogger(name).setLevel(logging.CRITICAL)

NOISES = {  # of sd 1
    "t(3)": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
    "Laplace": lambda rng, n: rng.laplace(size=n) / np.sqrt(2),
    "exponential": lambda rng, n: rng.exponential(size=n),
}


def as_frame(X, y):
    return pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(X.shape[1])]).assign(y=y)


def formula_of(data):
    return "y ~ " + " + ".join(name for name in data.columns.tolist() if name != "y")


@cache
def has_r(package):
    command = ["Rscript", "-e", f"library({package})"]
    if shutil.which("Rscript") and subprocess.run(command, capture_output=True).returncode == 0:
        return True
    print(f"Skipping {package}: it needs R and Debian's r-cran-{package.lower()}.")
    return False


def run_r(package, code, data):
    """Run R code with the table as `d`, and return the data frame that it leaves in `out`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        script = (
            f"suppressMessages(library({package})); set.seed(1);"
            f"d <- read.csv('{path.as_posix()}'); {code}; write.csv(out, row.names = FALSE)"
        )
        done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout))


@cache
def r_table(package, name):
    """Return a data set of an R package, with dots in its column names made underscores."""
    code = f"data({name}); out <- as.data.frame({name})"
    data = run_r(package, code, pd.DataFrame({"unused": [0]}))
    return data.rename(columns=lambda column: column.replace(".", "_"))


def quick_fit(formula, data, family="pzy", seed=1, draws=500, **arguments):
    """Return a model and a short fit of it on one core."""
    model = bambi.Model(formula, data, family=family)
    settings = {"chains": 2, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
    return model, model.fit(draws, random_seed=seed, **settings | {"tune": draws} | arguments)


def log_scores(model, idata, rows):
    """Return the log predictive density of each of some new rows."""
    scored = model.compute_log_likelihood(idata, data=rows, inplace=False)
    values = scored.log_likelihood["y"].to_numpy()
    return logsumexp(values, axis=(0, 1), b=1 / values[..., 0].size)


def timed(function, repeats=1):
    """Return the median time of some calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        result = None  # or the next call would wait for fresh memory
        gc.collect()  # trees hold cycles, and large ones would pile up
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return np.median(seconds), result


def rmse(errors, axis=None):
    return np.sqrt(np.mean(np.square(errors), axis=axis))


def in_parallel(function, jobs):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, jobs, chunksize=len(jobs) // 200 + 1))


def print_machine():
    names = ("bambi", "pymc", "nutpie", "numba", "numpy")
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},",
        end=" ",
    )
    print(", ".join(f"{name} {version(name)}" for name in names))


def print_table(title, rows):
    """Print a list of dicts as Markdown."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(str(row.get(name, '')) for name in columns)} |", flush=True)


def run_sections(description, *functions):
    """Run the functions that the command line names, or all of them."""
    sections = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", choices=list(sections))
    chosen = parser.parse_args().sections or sections
    print_machine()
    for section in chosen:
        sections[section]()
