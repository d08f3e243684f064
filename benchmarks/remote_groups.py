"""Groups that differ from the rest, beside lmer: shifted groups, wrong rows and normal effects."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import (
    NOISES,
    has_r,
    in_parallel,
    print_table,
    quick_fit,
    r_table,
    run_r,
    run_sections,
)

import bambi_pzy

REPLICATES, PEER_REPLICATES = 100, 20
FIT = {"draws": 600, "tune": 200, "chains": 1}
CLASSES, RATERS = 4, 15  # to a school, and crossed with the groups
# The formula, and the term whose effects are shifted.
DESIGNS = {
    "intercept": ("y ~ x + (1|g)", "1|g"),
    "group-level `z`": ("y ~ x + z + (1|g)", "1|g"),
    "slope": ("y ~ x + (x|g)", "x|g"),
    "intercept, with slopes": ("y ~ x + (x|g)", "1|g"),
    "nested: classes": ("y ~ x + (1|g) + (1|h)", "1|g"),
    "nested: schools": ("y ~ x + (1|g) + (1|h)", "1|h"),
    "crossed": ("y ~ x + (1|g) + (1|h)", "1|g"),
}


class Case(NamedTuple):
    """`groups` counts the levels of the factor that is shifted. `rows` may be a range of sizes."""

    design: str
    groups: int
    rows: int | tuple[int, int]
    sd: float
    share: float = 0.0
    shift: float = 0.0
    fault: str = "none"

    def labels(self):
        rows = "{} to {}".format(*self.rows) if isinstance(self.rows, tuple) else self.rows
        return {"Design": self.design, "Groups × rows": f"{self.groups} × {rows}"}


def simulate(case, seed):
    """Return rows with unit noise and slopes of 1.

    Every effect has the case's sd, and a group's intercept and slope have a correlation of 0.5.
    `remote` marks the shifted groups' rows, and `bad` the 8% that a fault moved by 10.
    """
    rng, design = np.random.default_rng([seed, case.groups, 2009]), case.design
    formula, term = DESIGNS[design]
    levels = case.groups * (CLASSES if term == "1|h" else 1)
    sizes = rng.integers(np.min(case.rows), np.max(case.rows) + 1, levels)
    g = np.repeat(np.arange(levels), sizes)
    h = rng.integers(RATERS, size=len(g)) if design == "crossed" else g // CLASSES
    x, z = rng.normal(size=len(g)), rng.normal(size=levels)[g]
    intercepts, slopes = case.sd * rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], levels).T
    effects = {
        "1|g": intercepts[g],
        "x|g": slopes[g] * ("x|g" in formula),
        "1|h": case.sd * rng.normal(size=h.max() + 1)[h] * ("1|h" in formula),
    }

    # Shifts are in sds of a group's own estimate.
    codes, error = h if term == "1|h" else g, 1 / sizes[g]
    if term == "x|g":
        error = 1 / (sizes[g] * pd.Series(x).groupby(g).transform("var", ddof=0).to_numpy())
    elif term == "1|h":
        error = (case.sd**2 + error) / CLASSES
    remote = rng.permutation(case.groups)[codes] < np.ceil(case.share * case.groups)
    effects[term] = effects[term] + remote * case.shift * np.sqrt(case.sd**2 + error)

    noise = NOISES[case.fault](rng, len(g)) if case.fault in NOISES else rng.normal(size=len(g))
    y = x * (1 + effects["x|g"]) + z * (" z " in formula) + effects["1|g"] + effects["1|h"] + noise
    bad = (rng.random(len(g)) < 0.08) & (case.fault in ("leverage", "vertical"))
    x, y = (x + 10 * bad, y) if case.fault == "leverage" else (x, y + 10 * bad)
    columns = {"x": x, "z": z, "y": y, "g": g, "h": h, "remote": remote, "bad": bad}
    return pd.DataFrame(columns | effects)


def covers(draws, truth):
    low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    return (low < truth) & (truth < high)


def mean(flags):
    return np.mean(flags) if len(flags) else np.nan


def measure(case, seed):
    """Fit one table, and return what it covers, names and sets aside."""
    data, (formula, term) = simulate(case, seed), DESIGNS[case.design]
    model, idata = quick_fit(formula, data, seed=seed, **FIT)
    posterior, far = idata.posterior, data[data["remote"]].drop_duplicates(term[-1])

    def is_named(by, rows):
        return bambi_pzy.weight_table(model, by=by)["weight"][rows[by]].to_numpy() < 0.5

    # A school with most of its classes shifted is itself remote, so the two are taken together.
    terms = ["1|g", "1|h"] if case.design == "nested: classes" else [term]
    effects = sum(
        posterior[own].sel({posterior[own].dims[-1]: far[own[-1]].astype(str).tolist()}).to_numpy()
        for own in terms
    )
    ordinary = data[~data["remote"]].drop_duplicates(term[-1])
    low = bambi_pzy.weight_table(model)["weight"] < 0.5
    common = {name: float(name != "Intercept") for name in model.parameters["mu"].terms}
    found = {
        **{name: covers(posterior[name], own) for name, own in common.items() if "|" not in name},
        "sd covered": covers(posterior[f"{term}_sigma"], case.sd),
        "own effects": mean(covers(effects, far[terms].sum(axis=1).to_numpy())),
        "named": mean(np.any([is_named(own[-1], far) for own in terms], axis=0)),
        "named itself": mean(is_named(term[-1], far)),
        "wrongly named": mean(is_named(term[-1], ordinary)),
        "remote rows lost": mean(low[data["remote"] & ~data["bad"]]),
        "good rows lost": mean(low[~data["bad"]]),
        "bad rows lost": mean(low[data["bad"]]),
        "sd": float(posterior[f"{term}_sigma"].median()),
        "error": abs(
            float(posterior["x" if term == "x|g" else "Intercept"].mean()) - (term == "x|g")
        ),
    }
    # The same rows' weights and the same priors, with every group at full weight.
    if not case.share and found["wrongly named"]:
        design = model.pzy_design
        model.pzy_design = replace(design, likelihood=replace(design.likelihood, group_weights={}))
        model.build()
        posterior = model.fit(**FIT, random_seed=seed, progressbar=False).posterior
    return found | {"unweighted sd": float(posterior[f"{term}_sigma"].median())}


def by_lmer(case):
    """Return lmer's sd of the shifted term, and the error of its common coefficient, by table."""
    formula, term = DESIGNS[case.design]
    tables = [simulate(case, seed).assign(seed=seed) for seed in range(PEER_REPLICATES)]
    name = "x" if term == "x|g" else "(Intercept)"
    code = f"""out <- do.call(rbind, lapply(split(d, d$seed), function(rows) {{
        fit <- lmer({formula}, rows, control = lmerControl(calc.derivs = FALSE))
        sd <- attr(VarCorr(fit)${term[-1]}, "stddev")[["{name}"]]
        data.frame(sd, error = abs(fixef(fit)[["{name}"]] - {int(name == "x")})) }}))"""
    return run_r("lme4", code, pd.concat(tables)[["x", "z", "y", "g", "h", "seed"]])


def run_case(job):
    """Return the means over a case's tables. With a peer, add both medians over its tables."""
    case, with_peer = job
    tables = pd.DataFrame([measure(case, seed) for seed in range(REPLICATES)], dtype=float)
    found = tables.mean()
    found["common"] = found.filter(["Intercept", "x", "z"]).min()
    if with_peer:
        for name, own in (("ours", tables[:PEER_REPLICATES]), ("lmer", by_lmer(case))):
            found[f"{name} sd"], found[f"{name} error"] = own[["sd", "error"]].median()
    return found


def run_cases(cases, with_peer):
    jobs = [(case, with_peer(case) and has_r("lme4")) for case in cases]
    return dict(zip(cases, in_parallel(run_case, jobs), strict=True))


def beside_lmer(found, *names):
    if "lmer sd" not in found:
        return {}
    return {
        f"{name}: PZY, `lmer`": f"{found[f'ours {name}']:.2f}, {found[f'lmer {name}']:.2f}"
        for name in names
    }


def layouts():
    """Many small groups, large ones that hardly differ, and a few that differ widely."""
    for design, (formula, _) in DESIGNS.items():
        yield Case(design, 40, 5 if "x|g" in formula else 3, 1)
        yield Case(design, 20, 30, 0.3)
        yield Case(design, 10, 8, 3)


SHOWN = {"Common": "common", "sd": "sd covered", "Own effects": "own effects", "Named": "named"}


def shifted():
    shifts = ((0.05, 10), (0.2, 10), (0.2, 1000))
    cells = {own: [own._replace(share=a, shift=b) for a, b in shifts] for own in layouts()}
    found = run_cases([*itertools.chain(*cells.values())], lambda own: own[4:6] == shifts[1])
    rows = []
    for layout, cases in cells.items():
        cell, row = pd.DataFrame([found[case] for case in cases]), layout.labels()
        for title, name in SHOWN.items():
            row[title] = f"{100 * cell[name].mean():.0f} ({100 * cell[name].min():.0f})"
        row["Rows lost"] = f"{100 * cell['remote rows lost'].mean():.1f}"
        rows.append(row | {"True sd": layout.sd} | beside_lmer(found[cases[1]], "sd", "error"))
    print_table("Percent over three shifts, with the lowest; medians at a fifth by 10", rows)
    own = [each["named itself"] for case, each in found.items() if "classes" in case.design]
    print(f"\nClasses named themselves, not by their school: {np.mean(own):.0%} ({min(own):.0%})")


def borderline():
    cases = [case._replace(share=0.2, shift=6) for case in list(layouts())[:9]]
    cases += [Case("intercept", 40, 2, 1, 0.2, shift) for shift in (6, 10, 1000)]
    rows = [
        case.labels()
        | {"Shift": case.shift}
        | {title: f"{100 * found[name]:.0f}" for title, name in SHOWN.items()}
        | {"Rows lost": f"{100 * found['remote rows lost']:.1f}", "True sd": case.sd}
        | beside_lmer(found, "sd")
        for case, found in run_cases(cases, lambda _: True).items()
    ]
    print_table("A fifth of the groups shifted by 6, or in groups of 2: percent", rows)


def wrong_rows():
    shapes = [("intercept", 60, 3), ("intercept", 20, 12), ("slope", 30, 8), ("crossed", 40, 6)]
    cases = [
        Case(*shape, 1, share, 100, fault)
        for shape, fault, share in itertools.product(shapes, ("vertical", "leverage"), (0, 0.1))
    ]
    rows = [
        case.labels()
        | {"Fault": case.fault, "Remote groups": f"{case.share:.0%}"}
        | {
            name.capitalize(): f"{100 * found[name]:.1f}"
            for name in found.filter(like="d rows").index
        }
        | {title: f"{100 * found[name]:.0f}" for title, name in list(SHOWN.items())[:2]}
        for case, found in run_cases(cases, lambda _: False).items()
    ]
    print_table("8% of the rows moved by 10: percent", rows)


def normal():
    shapes = [
        *(("intercept", *layout) for layout in ((8, 5), (10, (1, 12)), (30, 2), (60, (1, 30)))),
        ("group-level `z`", 9, 6),
        ("slope", 8, 20),
        ("slope", 25, (2, 10)),
        ("nested: classes", 32, 4),
        ("nested: schools", 8, 4),
        ("crossed", 12, 10),
    ]
    sds = (0, 0.2, 1, 5)
    cells = [[Case(*shape, sd) for sd in sds] for shape in shapes]
    cells.append([Case("intercept", 40, 3, sd, fault="t(3)") for sd in sds])
    found, rows = run_cases([*itertools.chain(*cells)], lambda case: case.sd == 1), []
    for cases in cells:
        row = cases[0].labels()
        row["Design"] += ", t(3) noise" * (cases[0].fault == "t(3)")
        for case in cases:
            own = found[case]
            change = own["sd"] / own["unweighted sd"] - 1
            row[f"sd {case.sd}"] = f"{own['wrongly named']:.1%}, {own['sd']:.2f} ({change:+z.1%})"
        rows.append(row | beside_lmer(found[cases[2]], "sd"))
    print_table("Groups named, and the mean sd with the change that group weights make", rows)


def in_inches():
    if not has_r("nlme") or not has_r("lme4"):
        return
    boys, rows = r_table("nlme", "Oxboys"), []
    wrong = boys.assign(height=boys["height"] / np.where(boys["Subject"] == 1, 2.54, 1))
    for term, (name, data) in itertools.product(("1", "age"), [("none", boys), ("1", wrong)]):
        formula = f"height ~ age + ({term}|Subject)"
        model, idata = quick_fit(formula, data, draws=2000)
        groups = bambi_pzy.weight_table(model, by="Subject").query("kind == 'remote'")
        peer = run_r("lme4", f"out <- as.data.frame(VarCorr(lmer({formula}, d)))", data)
        rows.append(
            {
                "Term": f"`({term}\\|Subject)`",
                "Boy in inches": name,
                "Named": ", ".join(map(str, groups.index)) or "none",
                "PZY": f"{float(idata.posterior['1|Subject_sigma'].median()):.1f}",
                "`lmer`": f"{peer['sdcor'][0]:.1f}",
            }
        )
    print_table("Oxboys: the sd of the boys' heights", rows)


if __name__ == "__main__":
    run_sections(__doc__, shifted, borderline, wrong_rows, normal, in_inches)
