"""The command line that the examples share."""

import argparse
import logging
import warnings
from pathlib import Path

import bambi  # noqa: F401  (sets up the loggers that are quietened below)
import matplotlib.pyplot as plt


def start(description, **more_arguments):
    """Read the command line. The result's `fit` holds arguments for `Model.fit`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for pictures")
    parser.add_argument("--quick", action="store_true", help="use few draws, for a smoke test")
    for name, settings in more_arguments.items():
        parser.add_argument(name, **settings)
    options = parser.parse_args()
    options.fit = {"chains": 4, "random_seed": 1, "progressbar": False}
    if options.quick:
        options.fit |= {"chains": 2, "draws": 200, "tune": 200}
    for name in ("bambi", "pymc"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # Bambi's use of xarray
    return options


def save(options, name, figure):
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / f"{name}.png", dpi=100, bbox_inches="tight")
    plt.close(figure)
    print(f"Saved {options.out / name}.png")


def panels(rows, columns):
    size = (5 * columns, 4 * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained")
