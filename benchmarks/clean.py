"""Harm on clean data: unequal noise, far rows that are good, censoring and short scales.

Each list of cases alternates between those that the rule was tuned on and those that it was not.
HALF=0 runs the first kind.
"""

import os
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import has_r, in_parallel, print_table, quick_fit, r_table, rmse, run_r, run_sections
from scipy import stats

from bambi_pzy import PZY, weight_table

HALF, REPLICATES = int(os.environ.get("HALF", 1)), int(os.environ.get("REPLICATES", 200))


class Table(NamedTuple):
    """Rows of ``y = mean + effect + sd * noise``, and the common terms that describe the mean."""

    data: pd.DataFrame
    terms: str

    @property
    def formula(self):
        return f"y ~ {self.terms}" + " + (1|g)" * ("g" in self.data)


def table(rng, terms, mean, sd=1.0, groups=None, **columns):
    data = pd.DataFrame(columns).assign(mean=mean, sd=sd, effect=0.0)
    if groups is not None:
        data["g"], data["effect"] = groups, rng.normal(size=groups.max() + 1)[groups]
    noise = data["sd"] * rng.normal(size=len(data))
    return Table(data.assign(y=data["mean"] + data["effect"] + noise), terms)


def arms(rng, n, share, ratio, others=0, groups=0):
    arm, x = 1.0 * (np.arange(n) < share * n), rng.normal(size=(others, n))
    columns = {f"x{j}": values for j, values in enumerate(x)} | {"arm": arm}
    codes = np.arange(n) % groups if groups else None
    mean = 0.5 * arm + 0.5 * x.sum(axis=0)
    return table(rng, " + ".join(columns), mean, ratio**arm, codes, **columns)


def levels(rng, size, sds):
    codes = np.repeat(np.arange(len(sds)), size)
    return table(rng, "C(level)", 0.3 * codes, np.take(sds, codes), level=codes)


def along(rng, n, rate, groups=0):
    x, z = rng.normal(size=(2, n))
    codes = np.arange(n) % groups if groups else None
    return table(rng, "x + z", 0.5 * z, np.exp(rate * x), codes, x=x, z=z)


def with_mean(rng, n, columns):
    x = rng.gamma(4, size=(columns, n))
    named = {f"x{j}": values for j, values in enumerate(x)}
    return table(rng, " + ".join(named), x.sum(axis=0), 0.2 * x.sum(axis=0), **named)


def line(rng, values, slope=0.5):
    x = values(rng) if callable(values) else values
    return table(rng, "x", slope * x, x=x)


def two_modes(n, share, gap):
    return lambda rng: rng.normal(size=n) + gap * (np.arange(n) < share * n)


def group_level(rng, groups, size, slope):
    codes = np.repeat(np.arange(groups), size)
    x = rng.normal(size=groups)[codes]
    return table(rng, "x", slope * x, groups=codes, x=x)


def case(function, *arguments, **named):
    return partial(_call, function, arguments, named)


def _call(function, arguments, named, rng):
    return function(rng, *arguments, **named)


UNEQUAL = {
    "100 of 200 rows × 3": case(arms, 200, 0.5, 3),
    "60 of 120 rows × 5": case(arms, 120, 0.5, 5),
    "20 of 200 rows × 3": case(arms, 200, 0.1, 3),
    "20 of 200 rows × 10": case(arms, 200, 0.1, 10),
    "20 of 40 rows × 10": case(arms, 40, 0.5, 10),
    "20 of 80 rows × 2": case(arms, 80, 0.25, 2),
    "30 of 300 rows × 2, 2 covariates": case(arms, 300, 0.1, 2, 2),
    "75 of 300 rows × 4, 5 covariates": case(arms, 300, 0.25, 4, 5),
    "300 of 3,000 rows × 10": case(arms, 3000, 0.1, 10),
    "40 of 400 rows × 1.5": case(arms, 400, 0.1, 1.5),
    "5 levels of 30, the first × 4": case(levels, 30, [4, 1, 1, 1, 1]),
    "6 levels of 25, × 1 to 10": case(levels, 25, np.geomspace(1, 10, 6)),
    "sd exp(x / 2), 300 rows": case(along, 300, 0.5),
    "sd exp(0.4 x), 100 rows": case(along, 100, 0.4),
    "sd a fifth of the mean, 200 rows": case(with_mean, 200, 1),
    "the same, 3 predictors, 400 rows": case(with_mean, 400, 3),
    "40 groups, 80 of 320 rows × 4": case(arms, 320, 0.25, 4, groups=40),
    "30 groups, 30 of 240 rows × 10": case(arms, 240, 0.125, 10, groups=30),
    "20 groups, 100 of 200 rows × 3": case(arms, 200, 0.5, 3, groups=20),
    "40 groups, sd exp(x / 2)": case(along, 320, 0.5, groups=40),
}
EQUAL = {
    "two arms, 40 rows": case(arms, 40, 0.5, 1),
    "two arms, 5 covariates, 60 rows": case(arms, 60, 0.25, 1, 5),
    "2 predictors, 300 rows": case(along, 300, 0),
    "2 predictors, 30 rows": case(along, 30, 0),
    "5 levels of 12": case(levels, 12, [1] * 5),
    "8 levels of 20": case(levels, 20, [1] * 8),
    "20 groups, two arms": case(arms, 120, 0.25, 1, groups=20),
    "30 groups, 2 predictors": case(along, 150, 0, groups=30),
}
DESIGNS = {
    "visits at 0, 1, 2, 3, 12; 100 rows": case(line, np.repeat([0.0, 1, 2, 3, 12], 20)),
    "visits at 0, 1, 2, 3, 6, 12; 120 rows": case(line, np.repeat([0.0, 1, 2, 3, 6, 12], 20)),
    "two modes 10 sd apart, a fifth of 200 rows": case(line, two_modes(200, 0.2, 10)),
    "two modes 15 sd apart, a third of 150 rows": case(line, two_modes(150, 0.33, 15)),
    "log-normal, 50 rows, slope 1": case(line, lambda rng: rng.lognormal(size=50), 1),
    "log-normal, 50 rows, slope 0.5": case(line, lambda rng: rng.lognormal(size=50)),
    "log-normal, 200 rows, slope 0": case(line, lambda rng: rng.lognormal(size=200), 0),
    "exponential, 30 rows, slope 0": case(line, lambda rng: rng.exponential(size=30), 0),
    "doubling doses, 5 rows each": case(line, np.repeat(2.0 ** np.arange(-2, 5), 5)),
    "t(3) predictor, 100 rows": case(line, lambda rng: rng.standard_t(3, 100)),
    "group-level predictor, 8 groups of 10": case(group_level, 8, 10, 0.5),
    "group-level predictor, 8 groups of 25": case(group_level, 8, 25, 0),
    "group-level predictor, 15 groups of 6": case(group_level, 15, 6, 0),
    "group-level predictor, 20 groups of 10": case(group_level, 20, 10, 1),
    "a normal predictor, 12 rows": case(line, lambda rng: rng.normal(size=12)),
    "a normal predictor, 8 rows": case(line, lambda rng: rng.normal(size=8)),
}
CASES = UNEQUAL | EQUAL | DESIGNS


def half_of(cases):
    return list(cases)[HALF::2]


def generator(seed):
    return np.random.default_rng([HALF, seed])


def coefficient_draws(model, idata):
    mu = model.parameters["mu"]
    names = ["Intercept", *mu.common_terms]
    return np.hstack(
        [idata.posterior[n].values.reshape(idata.posterior["sigma"].size, -1) for n in names]
    )


def covered_shares(model, idata, data):
    """Return the chance that a new response lies in its 95% interval, in quiet and noisy rows."""
    ordered = data.sort_values("sd", kind="stable")
    rows = ordered.iloc[(len(data) * np.r_[0.01:0.09:5j, 0.91:0.99:5j]).astype(int)]
    drawn = model.predict(idata, "response", rows, False, random_seed=1).posterior_predictive["y"]
    ends = np.quantile(drawn, [0.025, 0.975], axis=(0, 1))
    chances = np.diff(stats.norm.cdf(ends, rows["mean"] + rows["effect"], rows["sd"]), axis=0)
    return chances.reshape(2, -1).mean(axis=1)


def replicate(job):
    name, seed = job
    made = CASES[name](generator(seed))
    model, idata = quick_fit(made.formula, made.data, seed=seed, draws=300)
    design = model.parameters["mu"].design.common.design_matrix
    truth, plain = np.linalg.lstsq(design, made.data[["mean", "y"]])[0].T
    draws = coefficient_draws(model, idata) - truth
    result = {
        "error": draws.mean(axis=0),
        "covered": np.quantile(draws, [0.025, 0.975], axis=0).prod(axis=0) < 0,
        "plain": plain - truth,
        "truth": truth,
        "varies": np.ptp(weight_table(model).get("scale", 1)) > 0,
    }
    if name in UNEQUAL:
        result["predicted"] = covered_shares(model, idata, made.data)
    if name in EQUAL:
        fit = quick_fit(made.formula, made.data, PZY(adjust=False), seed, draws=300)
        result["one scale"] = coefficient_draws(*fit).mean(axis=0) - truth
    return result


def replicates(cases):
    """Yield each case's name, and its results with the replicates along the first axis."""
    names = half_of(cases)
    found = in_parallel(replicate, [(name, seed) for name in names for seed in range(REPLICATES)])
    for j, name in enumerate(names):
        own = found[j * REPLICATES : (j + 1) * REPLICATES]
        yield name, {key: np.array([each[key] for each in own]) for key in own[0]}


def lmrob_errors(name, truth):
    tables = [CASES[name](generator(seed)) for seed in range(REPLICATES)]
    if "g" in tables[0].data or not has_r("robustbase"):
        return None
    stacked = pd.concat([each.data.assign(id=i) for i, each in enumerate(tables)])
    formula = tables[0].formula.replace("C(", "factor(")
    fit = f"coef(suppressWarnings(lmrob({formula}, part)))"
    code = f"out <- t(sapply(split(d, d$id), function(part) {fit}))"
    return run_r("robustbase", code, stacked).to_numpy() - truth


def slopes_over(errors, others):
    return "" if errors is None else f"{rmse(errors[:, 1:]) / rmse(others[:, 1:]):.2f}"


def accuracy(name, found):
    return {
        "Table": name,
        "RMSE": slopes_over(found["error"], found["plain"]),
        "`lmrob`'s": slopes_over(lmrob_errors(name, found["truth"]), found["plain"]),
        "Least coverage": f"{found['covered'].mean(axis=0).min():.0%}",
    }


def unequal():
    rows = [
        accuracy(name, found)
        | {"New rows: quiet / noisy": "{:.0%} / {:.0%}".format(*found["predicted"].mean(axis=0))}
        for name, found in replicates(UNEQUAL)
    ]
    print_table("Unequal noise. RMSE is that of the slopes, over least squares'", rows)


def equal():
    rows = [
        {
            "Table": name,
            "RMSE over one scale's": slopes_over(found["error"], found["one scale"]),
            "A scale was learnt": f"{found['varies'].mean():.0%}",
        }
        for name, found in replicates(EQUAL)
    ]
    print_table("Equal noise", rows)


def designs():
    print_table("Good far rows, and tiny tables", [accuracy(*each) for each in replicates(DESIGNS)])


def cut_off(share, side):
    def respond(rng, x):
        y = 0.5 * x + rng.normal(size=len(x))
        bound = side * stats.norm.isf(share, scale=np.hypot(1, 0.5))
        cut = side * (y - bound) > 0
        return np.where(cut, bound, y), np.where(cut, "right" if side > 0 else "left", "none")

    return respond


def ratings(cuts):
    return lambda rng, x: (1.0 + np.digitize(0.6 * x + rng.normal(size=len(x)), cuts), None)


def counts(level, slope):
    return lambda rng, x: (1.0 * rng.poisson(np.exp(level + slope * x)), None)


def binary(level):
    return lambda rng, x: (1.0 * (level + x + rng.logistic(size=len(x)) > 0), None)


RESPONSES = {
    "50% censored": cut_off(0.5, 1),
    "70% censored": cut_off(0.7, -1),
    "80% censored": cut_off(0.8, 1),
    "85% censored": cut_off(0.85, -1),
    "J-shaped ratings, 1 to 5": ratings([-1.6, -1.3, -0.9, -0.3]),
    "J-shaped ratings, 1 to 7": ratings([-1.5, -1.35, -1.2, -1, -0.7, -0.2]),
    "counts, mean 1": counts(0, 0.3),
    "counts, mean 2.5": counts(0.85, 0.35),
    "0/1, half ones": binary(0),
    "0/1, a seventh ones": binary(-2.1),
}
FAULTS = ("clean", "8% of `x` + 10", "8% of `y` coded 99")


def response_replicate(job):
    name, fault, seed = job
    rng = generator(seed)
    x, bad = rng.normal(size=600), np.arange(600) < 48
    y, status = RESPONSES[name](rng, x)
    data = pd.DataFrame({"x": x + 10 * bad * (fault == FAULTS[1]), "y": y, "status": status})
    if fault == FAULTS[2]:
        data.loc[bad, ["y", "status"]] = 99, "none"
    formula = "y ~ x" if status is None else "censored(y, status) ~ x"
    slope = quick_fit(formula, data, seed=seed, draws=300)[1].posterior["x"].values
    return slope.mean(), slope.std()


def responses():
    names, rows = half_of(RESPONSES), []
    jobs = [(name, fault, s) for name in names for fault in FAULTS for s in range(REPLICATES)]
    found = np.reshape(in_parallel(response_replicate, jobs), (len(names), len(FAULTS), -1, 2))
    x = generator(0).normal(size=10**6)
    for name, cells in zip(names, found, strict=True):
        y, status = RESPONSES[name](generator(1), x)
        truth = np.polyfit(x, y, 1)[0] if status is None else 0.5
        rows.append({"Response": name})
        for fault, (slope, sd) in zip(FAULTS, cells.transpose(0, 2, 1), strict=True):
            coverage = np.mean(np.abs(slope - truth) < 1.96 * sd)
            rows[-1][fault] = f"{slope.mean() / truth - 1:+.0%} ({coverage:.0%})"
    print_table("Censoring and short scales: the slope's bias (coverage), on 600 rows", rows)


def real():
    un = r_table("carData", "UN")[["ppgdp", "group"]].dropna()
    affairs = r_table("AER", "Affairs")
    affairs["status"] = np.where(affairs["affairs"] == 0, "left", "none")
    rats = r_table("nlme", "BodyWeight")
    rats = rats.assign(first=rats.groupby("Rat")["weight"].transform("first")).query("Time > 1")
    assay = r_table("datasets", "DNase")
    tobit = "censored(affairs, status) ~ age + yearsmarried + religiousness + occupation + rating"

    def estimate(formula, data, name, at=0):
        draws = quick_fit(formula, data)[1].posterior[name]
        return np.ravel(draws.mean(("chain", "draw")))[at]

    model, idata = quick_fit("density ~ poly(conc, 3)", assay)
    top = model.predict(idata, data=assay.nlargest(1, "conc"), inplace=False).posterior["mu"]
    found = {
        "`UN`, OECD's level of `ppgdp` (median 39,546)": estimate(
            "ppgdp ~ 0 + group", un, "group", 1
        ),
        "`Affairs`, slope of rating (tobit -2.29)": estimate(tobit, affairs, "rating"),
        "`BodyWeight`, slope of the first weight (`lmrob` 1.03)": estimate(
            "weight ~ first + Time", rats, "first"
        ),
        "the same with `(1\\|Rat)` (`lmer` 1.03)": estimate(
            "weight ~ first + Time + (1|Rat)", rats, "first"
        ),
        "`DNase`, cubic at the top standard (mean 1.77)": float(top.mean()),
    }
    print_table("Real tables", [{"": k, "Estimate": f"{v:,.2f}"} for k, v in found.items()])


if __name__ == "__main__":
    with_r = [real] if all(map(has_r, ("carData", "AER", "nlme"))) else []
    run_sections(__doc__, unequal, equal, designs, responses, *with_r)
