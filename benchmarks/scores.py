"""Whether outliers can reverse a comparison of formulas, or widen predictions."""

import itertools
import os

import arviz as az
import numpy as np
import pandas as pd
from common import NOISES, in_parallel, log_scores, print_table, quick_fit, run_sections

import bambi_pzy

FIRST_SEED = int(os.environ.get("FIRST_SEED", 1000))  # the law was worked out on seeds below 1,000
ROWS, GROUPS = 480, 60
BASE = "y ~ z"
TERMS = {"slope": "y ~ z + x", "`(1\\|g)`": "y ~ z + (1|g)"}


def at_random(share, column, change):
    """Return a function that changes one column in a share of the rows."""

    def spoil(data, rng):
        rows = rng.permutation(len(data)) < max(round(share * len(data)), 1)
        return data.assign(**{column: data[column].mask(rows, change(data[column]))})

    return spoil


FAULTS = {
    "one typo": at_random(0, "y", lambda y: y + 1000),
    "8% of `y` + 10": at_random(0.08, "y", lambda y: y + 10),
    "8% of `y` + 1,000": at_random(0.08, "y", lambda y: y + 1000),
    "8% of `y` coded 999999": at_random(0.08, "y", lambda y: 999999),
    "10% of `x` + 10": at_random(0.1, "x", lambda x: x + 10),
    "10% of `x` coded -999": at_random(0.1, "x", lambda x: -999),
    "10% of `z` + 10": at_random(0.1, "z", lambda z: z + 10),
    "10% of `z` coded -999": at_random(0.1, "z", lambda z: -999),
}
# A true slope and a true group sd, the correlation of the predictors, and whether they are skewed.
DESIGNS = {
    "slope 1": (1, 0, 0, False),
    "slope 0.4": (0.4, 0, 0, False),
    "slope 1, correlation 0.8": (1, 0, 0.8, False),
    "slope 0.4, log-normal": (0.4, 0, 0, True),
    "`(1\\|g)`, sd 0.7": (0, 0.7, 0, False),
}


def tables(seed, design=(0, 0, 0, False), case=None, rows=ROWS):
    """Return training and holdout rows of the same groups, with the same noise or fault."""
    rng, (slope, sd, correlation, skewed) = np.random.default_rng(seed), design
    z, x = rng.normal(size=(2, 2 * rows))
    x = correlation * z + np.sqrt(1 - correlation**2) * x
    x, z = (np.exp(0.7 * x), np.exp(0.7 * z)) if skewed else (x, z)
    g, effects = np.arange(2 * rows) % GROUPS, sd * rng.normal(size=GROUPS)
    noise = NOISES[case](rng, 2 * rows) if case in NOISES else rng.normal(size=2 * rows)
    data = pd.DataFrame({"x": x, "z": z, "g": g, "y": z + slope * x + effects[g] + noise})
    return [FAULTS[case](own, rng) if case in FAULTS else own for own in (data[:rows], data[rows:])]


def gains(job):
    """Return what a formula gains over `y ~ z` by LOO and on holdout rows, each with its error."""
    formula, *arguments = job
    (training, holdout), scores = tables(*arguments), []
    for each in (formula, BASE):
        model, idata = quick_fit(each, training, idata_kwargs={"log_likelihood": True})
        scores.append([az.loo(idata, pointwise=True).elpd_i, log_scores(model, idata, holdout)])
    differences = np.subtract(*scores)
    return differences.sum(axis=1), np.sqrt(ROWS) * differences.std(axis=1)


def true_terms(count=10):
    cases, seeds = ["clean", *FAULTS], range(FIRST_SEED, FIRST_SEED + count)
    jobs = [
        ([*TERMS.values()][design[1] > 0], seed, design, case)
        for case, design, seed in itertools.product(cases, DESIGNS.values(), seeds)
    ]
    found = np.reshape([gain for gain, _ in in_parallel(gains, jobs)], (len(cases), -1, count, 2))
    clean, *spoiled = found.mean(axis=2)
    cells = [[f"{loo:.0f} / {held:.0f} nats" for loo, held in clean]]
    cells += [[f"{loo:.0%} / {held:.0%}" for loo, held in own / clean] for own in spoiled]
    rows = [
        {"Table": case} | dict(zip(DESIGNS, own, strict=True))
        for case, own in zip(cases, cells, strict=True)
    ]
    print_table(f"The gain that a true term keeps, by LOO / holdout, over {count} tables", rows)


def needless_terms(count=25):
    cases, seeds = (
        ["Gaussian", "t(3)", "exponential", *FAULTS],
        range(FIRST_SEED, FIRST_SEED + count),
    )
    jobs = [
        (formula, seed, (0, 0, 0, False), case)
        for case, formula, seed in itertools.product(cases, TERMS.values(), seeds)
    ]
    found, rows = np.reshape(in_parallel(gains, jobs), (len(cases), -1, count, 2, 2)), []
    for case, cells in zip(cases, found, strict=True):
        rows.append({"Table": case})
        for term, own in zip(TERMS, cells, strict=True):
            gain, error = own[:, 0], own[:, 1]
            rows[-1][f"{term}: LOO gain"] = f"{gain[:, 0].mean():.1f} ± {error[:, 0].mean():.1f}"
            rows[-1][f"{term}: wins"] = " / ".join(map(str, (gain > 2 * error).sum(axis=0)))
    print_table(f"A needless term: of {count} tables, wins by two dse in LOO / holdout", rows)


def width(job):
    """Return the mean widths of 50% and 95% prediction intervals."""
    formula, *arguments = job
    model, idata = quick_fit(formula, tables(*arguments)[0])
    rows = tables(*arguments[:2])[1]
    drawn = model.predict(idata, "response", rows, False, random_seed=1).posterior_predictive["y"]
    ends = np.quantile(drawn, [[0.25, 0.025], [0.75, 0.975]], axis=(0, 1)).mean(axis=-1)
    return ends[1] - ends[0]


def widths(count=8):
    cases, rows = ["clean", *FAULTS], []
    models = (TERMS["slope"], DESIGNS["slope 1"]), (f"{BASE} + (1|g)", (0, 0.7, 0, False))
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    jobs = [(f, s, design, case) for case in cases for f, design in models for s in seeds]
    clean, *spoiled = np.reshape(in_parallel(width, jobs), (len(cases), 2, count, 2))
    for case, own in zip(FAULTS, spoiled, strict=True):
        ratios = (f"{half:.2f} / {most:.2f}" for half, most in (own / clean).mean(axis=1))
        rows.append({"Table": case} | dict(zip(TERMS, ratios, strict=True)))
    print_table("Width of 50% / 95% prediction intervals, over the clean table's", rows)


def gap(job):
    """Return by how much `az.loo` exceeds refits."""
    seed, case = job
    data = tables(seed, DESIGNS["slope 1"], case, rows=60)[0]
    model, idata = quick_fit(
        TERMS["slope"], data, draws=2000, idata_kwargs={"log_likelihood": True}
    )
    exact = bambi_pzy.refit_loo(model, idata, draws=1000, random_seed=1, progressbar=False)
    return az.loo(idata).elpd - exact.elpd


def refits(count=15):
    cases = ["Gaussian", "t(3)", "exponential", *FAULTS]
    jobs = [(FIRST_SEED + seed, case) for case in cases for seed in range(count)]
    rows = [
        {"Table": case, "Mean": f"{gaps.mean():.1f}", "Mean size": f"{np.abs(gaps).mean():.1f}"}
        for case, gaps in zip(cases, np.reshape(in_parallel(gap, jobs), (-1, count)), strict=True)
    ]
    print_table(f"`az.loo` less refits, in nats, over {count} tables of 60 rows", rows)


if __name__ == "__main__":
    run_sections(__doc__, true_terms, needless_terms, widths, refits)
