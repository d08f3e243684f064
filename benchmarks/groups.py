"""Models with group terms: intervals and variances, real sets beside lmer, and speed."""

import itertools
import sys
import tracemalloc
from functools import partial

import bambi as bmb
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import (
    NOISES,
    has_r,
    in_parallel,
    print_table,
    quick_fit,
    r_table,
    run_r,
    run_sections,
    timed,
)

import bambi_pzy
from bambi_pzy import PZY

FORMULA = "y ~ x + (1|g)"
SLOPES, CROSSED = "y ~ x + (x|g)", "y ~ x + (1|g) + (1|h)"
FIXED, BOTH_FIXED, BANDED = "y ~ x + f", "y ~ x + f + k", "y ~ x + f + near"
SIZES = ((200, 24), (5000, 150), (100_000, 1000))  # rows and levels
NUTPIE = {"inference_method": "nutpie", "chains": 2}
REPLICATES = 400
FIT = {"chains": 4, "cores": 2, "progressbar": False, "random_seed": 1}
GROUPS = {2: 150, 3: 100, 10: 40, 40: 20}  # for each size of group
SDS = (0, 0.3, 1, 8)


def simulate(size, sd, kind, seed, groups=None):
    """Return rows with unit noise and a slope of 1. `bad` marks the 8% that were moved by 10."""
    rng, groups = np.random.default_rng([size, int(10 * sd), seed]), groups or GROUPS[size]
    g = np.repeat(np.arange(groups), size)
    x, effects = rng.normal(size=len(g)), sd * rng.normal(size=groups)
    noise = NOISES[kind](rng, len(g)) if kind in NOISES else rng.normal(size=len(g))
    y = x + effects[g] + noise
    bad = (rng.random(len(g)) < 0.08) & (kind in ("leverage", "vertical"))
    x, y = (x + 10 * bad, y) if kind == "leverage" else (x, y + 10 * bad)
    return pd.DataFrame({"x": x, "y": y, "g": g, "bad": bad})


def gaussian_sd(data):
    """Return the posterior median of the group sd under Bambi's `gaussian`, by quadrature.

    The priors of the scales are Bambi's. Those of the coefficients are too wide to matter.
    """
    spread, sizes = data["y"].std(ddof=0), data.groupby("g").size().to_numpy()
    columns = data.assign(one=1.0)[["one", "x", "y"]]
    sums, total = columns.groupby(data["g"]).sum().to_numpy(), (columns.T @ columns).to_numpy()
    sd, sigma = np.linspace(0.002, 1, 250)[:, None], np.linspace(0.7, 1.3, 40)
    ratio = (sd / sigma)[..., None] ** 2
    gram = total - np.einsum("abl,li,lj->abij", ratio / (1 + sizes * ratio), sums, sums)
    design = np.linalg.det(gram[..., :2, :2])
    log_mass = (
        -(np.log1p(sizes * ratio).sum(axis=-1) + np.log(design)) / 2
        - (len(data) - 2) * np.log(sigma)
        - np.linalg.det(gram) / design / (2 * sigma**2)
        - (sd / (2.5 * spread)) ** 2 / 2
        - 2.5 * np.log1p((sigma / spread) ** 2 / 4)
    )
    mass = np.exp(log_mass - log_mass.max()).sum(axis=1)
    return np.interp(0.5, (np.cumsum(mass) - mass / 2) / mass.sum(), sd[:, 0])


def cell(job):
    """Return the coverage of the slope and the sd, the sd's mean estimate, and `gaussian`'s."""
    size, sd, kind = job
    results = []
    for seed in range(REPLICATES):
        data = simulate(size, sd, kind, seed)
        posterior = quick_fit(FORMULA, data, seed=seed, draws=1000, chains=1)[1].posterior
        slope, own = (np.quantile(posterior[v], [0.025, 0.5, 0.975]) for v in ("x", "1|g_sigma"))
        peer = gaussian_sd(data[~data["bad"]]) if sd == 0 else np.nan
        results.append([slope[0] < 1 < slope[2], own[0] < sd < own[2], own[1], peer])
    return np.mean(results, axis=0)


def grid():
    kinds = ("clean", "leverage", "vertical", "t(3)")
    jobs = list(itertools.product(GROUPS, SDS, kinds))
    found = dict(zip(jobs, in_parallel(cell, jobs), strict=True))
    rows = []
    for kind, size in itertools.product(kinds, GROUPS):
        row = {"Data": kind, "Groups × rows": f"{GROUPS[size]} × {size}"}
        row["Slope"] = f"{np.mean([found[size, sd, kind][0] for sd in SDS]):.0%}"
        for sd in SDS:
            _, covered, estimate, peer = found[size, sd, kind]
            note = f"{covered:.0%}" if sd else f"{estimate / peer:.2f} ×"
            row[f"sd {sd}"] = f"{estimate:.2f} ({note})"
        rows.append(row)
    print_table(f"Coverage and mean estimate of the group sd, {REPLICATES} replicates", rows)
    print(f"\nLowest coverage of a slope: {min(values[0] for values in found.values()):.0%}")


def lmer(formula, data):
    """Return the sd of each group term and of the noise, with the time of the fit."""
    code = f"""took <- system.time(fit <- lmer({formula}, d))[["elapsed"]]
        out <- cbind(as.data.frame(VarCorr(fit)), took)"""
    return run_r("lme4", code, data)


def real_sets():
    if not has_r("lme4") or not has_r("nlme"):
        return
    rows = []
    for package, name, formula in [
        ("lme4", "sleepstudy", "Reaction ~ Days + (Days|Subject)"),
        ("lme4", "Dyestuff", "Yield ~ 1 + (1|Batch)"),
        ("nlme", "MathAchieve", "MathAch ~ SES + (SES|School)"),
        ("nlme", "Orthodont", "distance ~ age + (age|Subject)"),
    ]:
        data = r_table(package, name)
        model, idata = quick_fit(formula, data, draws=2000)
        kept = bambi_pzy.weight_table(model)["weight"] >= 0.5
        peers = [lmer(formula, table)["sdcor"] for table in (data, data[kept])]
        variables = [own for own in idata.posterior.data_vars if own.endswith(("_sigma", "_corr"))]
        for k, variable in enumerate(variables):
            low, middle, high = np.quantile(idata.posterior[variable], [0.025, 0.5, 0.975])
            rows.append(
                {
                    "Data": "" if k else f"{name}, {(~kept).sum()} of {len(data):,} set aside",
                    "Variable": f"`{variable}`".replace("|", "\\|"),
                    "PZY": f"{middle:.2f} ({low:.2f} to {high:.2f})",
                    "`lmer`": f"{peers[0][k]:.2f}",
                    "`lmer` without those rows": f"{peers[1][k]:.2f}",
                }
            )
    print_table("Group sds and correlations: posterior median and 95% interval", rows)


def sleep_design(job):
    """Return whether the slope and its sd are covered, and their means, under sleepstudy's fit."""
    shift, correlated, seed = job
    rng, (g, days) = np.random.default_rng(seed), np.divmod(np.arange(180), 10)
    effects = rng.normal([251, 10.5], [24.7, 5.9], (18, 2))[g]
    y = effects[:, 0] + effects[:, 1] * days + rng.normal(0, 25.6, 180)
    data, family = pd.DataFrame({"x": days + shift, "y": y, "g": g}), PZY(correlated=correlated)
    posterior = quick_fit(SLOPES, data, family, seed)[1].posterior
    truths = {"x": 10.5, "x|g_sigma": 5.9}
    covered = [0.025 < np.mean(posterior[name].values < at) < 0.975 for name, at in truths.items()]
    return [*covered, *(posterior[name].values.mean() for name in truths)]


def shifts():
    rows = []
    for correlated, shift in itertools.product((True, False), (0, 40, 2872)):  # 1,000 sds
        jobs = [(shift, correlated, seed) for seed in range(REPLICATES)]
        *covered, slope, sd = np.mean(in_parallel(sleep_design, jobs), axis=0)
        row = {"`correlated`": correlated, "Days +": f"{shift:,}"}
        rows.append(row | {"Slope": f"{slope:.2f} ({covered[0]:.0%})"})
        rows[-1]["Its sd"] = f"{sd:.2f} ({covered[1]:.0%})"
    print_table("Mean estimate (coverage) of a slope of 10.5 and its sd of 5.9", rows)


def panel(formula, n, levels, others=50):
    """Return rows with 5% of outliers, and effects of sd 0.7 for the terms of a formula.

    `g` and `f` have the given levels, each three nested in one of `top`. `h` and `k` are the
    same `others` levels, crossed with them. A level of `near` meets only 50 neighbours in `f`.
    """
    rng = np.random.default_rng([n, levels])
    g, h, x = rng.permutation(n) % levels, rng.permutation(n) % others, rng.normal(size=n)
    y = x + rng.normal(size=n) + 10 * (rng.random(n) < 0.05) + rng.normal(0, 0.7, levels)[g]
    for term, codes, column in (("(x|g)", g, x), ("(1|top)", g // 3, 1), ("(1|h)", h, 1)):
        y += (term in formula) * rng.normal(0, 0.7, codes.max() + 1)[codes] * column
    factors = {
        "f": pd.Categorical(g),
        "k": pd.Categorical(h),
        "near": pd.Categorical((g + h % 50) % levels),
    }
    return pd.DataFrame({"x": x, "y": y, "g": g, "top": g // 3, "h": h, **factors})


def smallest_ess(idata):
    parts = (part.to_numpy() for part in idata.posterior.data_vars.values())
    return min(np.min(array_stats.ess(part, chain_axis=0, draw_axis=1)) for part in parts)


def whole_fit(formula, data, family="pzy", **arguments):
    model = bmb.Model(formula, data, family=family)
    return model, model.fit(**FIT | arguments)


def run_nutpie(formula, data):
    """Return the seconds and the smallest ESS of four chains of `t`, and the fit.

    Two chains are run, one on each core. Four would sample twice as long, and compile only once.
    """
    seconds, fit = timed(partial(whole_fit, formula, data, "t", **NUTPIE))
    seconds += fit[1].posterior.attrs["sampling_time"]
    return seconds, 2 * smallest_ess(fit[1]), fit


def throughput():
    shapes = (FORMULA, SLOPES, "y ~ x + (1|top) + (1|g)")
    cases = [(formula, *size) for formula in shapes for size in SIZES]
    rows = []
    for formula, n, levels in [
        *cases,
        (CROSSED, 5000, 200),
        (FIXED, 2500, 500),
        (BOTH_FIXED, 2500, 200),
    ]:
        data = panel(formula, n, levels)
        seconds, (_, idata) = timed(partial(whole_fit, formula, data), 3)
        ess = smallest_ess(idata)
        peer_seconds, peer_ess, peer = run_nutpie(formula, data)
        rows.append(
            {
                "Formula": f"`{formula}`".replace("|", "\\|"),
                "Rows, levels": f"{n:,}, {levels:,}",
                "Seconds": f"{seconds:.2f}",
                "ESS": f"{ess:,.0f}",
                "nutpie's seconds": f"{peer_seconds:.0f}",
                "Its ESS": f"{peer_ess:,.0f}",
                "Ratio of ESS a second": f"{ess / seconds * peer_seconds / peer_ess:,.0f}",
            }
        )
        print(rows[-1], file=sys.stderr)
        if formula == CROSSED:
            after_the_fit(whole_fit(formula, data, chains=2), peer)
    print_table("From `bmb.Model(...)` to the tree, beside `t` on nutpie", rows)


def after_the_fit(ours, theirs):
    tasks = {
        "`predict`": lambda model, idata: model.predict(idata, "response", inplace=False),
        "log-likelihood": lambda model, idata: model.compute_log_likelihood(idata, inplace=False),
        "`interpret`": lambda model, idata: bmb.interpret.predictions(model, idata, "x"),
    }
    rows = [{"Task": name} for name in tasks]
    for row, task in zip(rows, tasks.values(), strict=True):
        for name, fit in (("PZY", ours), ("`t`", theirs)):
            row[name] = f"{min(timed(partial(task, *fit))[0] for _ in range(2)):.2f}"
    print_table("Seconds on the crossed model, with 2,000 draws", rows)


def making_models():
    """Time each model at its best: a wait for fresh memory can take several times the work."""
    rows = []
    for formula, n in itertools.product((FIXED, BOTH_FIXED, BANDED, CROSSED), (10_000, 30_000)):
        data = panel(formula, n, 2000, 2000)
        makers = [partial(bmb.Model, formula, data, family=name) for name in ("gaussian", "pzy")]
        seconds = np.array([[timed(make)[0] for make in makers] for _ in range(7)])
        (peer, ours), medians = seconds.min(axis=0), np.median(seconds, axis=0)
        rows.append(
            {
                "Formula": f"`{formula}`".replace("|", "\\|"),
                "Rows": f"{n:,}",
                "`gaussian`": f"{peer:.2f}",
                "`pzy`": f"{ours:.2f}",
                "Ratio": f"{ours / peer:.1f}",
                "Ratio of medians": f"{medians[1] / medians[0]:.1f}",
            }
        )
    print_table("Seconds for `bmb.Model(...)` with 2,000 levels to a factor, best of 7", rows)


def scaling():
    def weigh_and_fit(model):
        model.pzy_design.reweighted(model.family.settings)
        model.fit(**FIT)

    rows = []
    for formula, factor in itertools.product((FORMULA, CROSSED), (1, 10)):
        n, levels = 5000 * factor, 150 * factor
        model = bmb.Model(formula, panel(formula, n, levels, 50 * factor), family="pzy")
        seconds = min(timed(partial(weigh_and_fit, model))[0] for _ in range(2))
        tracemalloc.start()
        weigh_and_fit(model)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        name = f"`{formula}`".replace("|", "\\|")
        size = f"{n:,}, {levels:,}"
        rows.append(
            {
                "Formula": name,
                "Rows, levels": size,
                "Seconds": f"{seconds:.2f}",
                "MB": f"{peak / 1e6:.0f}",
            }
        )
    print_table("The weights and the fit, without formulae's share", rows)


def inst_eval():
    if has_r("lme4"):
        formula, data = "y ~ service + (1|s) + (1|d)", r_table("lme4", "InstEval")
        seconds, (_, idata) = timed(partial(whole_fit, formula, data))
        row = {"Seconds": f"{seconds:.1f}", "ESS": f"{smallest_ess(idata):,.0f}"}
        print_table("InstEval", [row | {"`lmer`'s seconds": lmer(formula, data)["took"][0]}])


def speed():
    # Compile our kernels, and load nutpie, before anything is timed.
    for formula in (FIXED, FORMULA, CROSSED):
        whole_fit(formula, panel(formula, 500, 100, 5))
    whole_fit(FORMULA, panel(FORMULA, 100, 5), "t", **NUTPIE, draws=20, tune=20)
    for part in (throughput, inst_eval, making_models, scaling):
        part()


if __name__ == "__main__":
    run_sections(__doc__, grid, real_sets, shifts, speed)
