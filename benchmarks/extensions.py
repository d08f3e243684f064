"""Group effects, scale formulas and modified responses against the truth, beside other families."""

import argparse

import bambi as bmb
import numpy as np
import pandas as pd
from common import in_parallel, print_machine, print_table

import bambi_pzy  # noqa: F401

FAMILIES = ("pzy", "t", "gaussian")
WIDE = {"common": bmb.Prior("Normal", sigma=5), "sigma": bmb.Prior("HalfNormal", sigma=3)}
# The formulas, and a second parameter to report with its true value.
CASES = {
    "15 groups of 20": (["y ~ x + (1|g)"], "1|g_sigma", 8),
    "45 groups of 1 to 3": (["y ~ x + (1|g)"], "1|g_sigma", 8),
    "varying slopes, crossed": (["y ~ x + (x|g) + (1|h)"], "x|g_sigma", 0.5),
    "nested": (["y ~ x + (1|g) + (1|g:h)"], "1|g:h_sigma", 2),
    "a quarter 10 times as noisy": (["y ~ x", "sigma ~ z"], "sigma_z", np.log(10)),
    "weights of 1 to 3": (["weighted(y, n) ~ x"], "Intercept", 0),
    "20% censored": (["censored(y, status) ~ x"], "Intercept", 0),
    "20% truncated": (["truncated(y, -1.2) ~ x"], "Intercept", 0),
}


def simulate(case, contaminated, seed):
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    sizes = {"45 groups of 1 to 3": [1, 2, 3] * 15, "nested": [30] * 10}.get(case, [20] * 15)
    g = np.repeat(np.arange(len(sizes)), sizes)
    row = np.arange(len(g))
    x, noise, h, z = rng.normal(size=len(g)), rng.normal(size=len(g)), row % 3, row % 4 == 0
    formula = CASES[case][0][0]
    y = x + noise * (1 + 9 * z * ("noisy" in case))
    y += 8 * rng.normal(size=len(sizes))[g] * ("|g" in formula)
    y += (0.5 * rng.normal(size=len(sizes))[g] * x + 2 * rng.normal(size=3)[h]) * ("x|g" in formula)
    y += 2 * rng.normal(size=3 * len(sizes))[3 * g + h] * ("g:h" in formula)
    x += 10 * contaminated * (rng.random(len(g)) < 0.08)
    data = pd.DataFrame({"x": x, "y": y, "g": g, "h": h, "z": 1 * z, "n": 1 + h})
    if "censored" in formula:
        return data.assign(y=np.minimum(y, 1.2), status=np.where(y > 1.2, "right", "none"))
    return data[y > -1.2] if "truncated" in formula else data


def replicate(job):
    """Return each family's mean and sd of the slope, and mean of the second parameter."""
    formulas, second, _ = CASES[job[0]]
    results = []
    for family in FAMILIES:
        formula, data = bmb.Formula(*formulas), simulate(*job)
        if family != "pzy" and "weighted" in formula.main:  # Bambi cannot build a weighted t
            formula, data = "y ~ x", data.loc[data.index.repeat(data["n"])]
        # Bambi's default priors are not finite for a truncated response.
        priors = WIDE if family != "pzy" and "truncated" in job[0] else None
        model = bmb.Model(formula, data, family=family, priors=priors)
        posterior = model.fit(500, 700, chains=1, random_seed=job[2], progressbar=False).posterior
        results.append([posterior["x"].mean(), posterior["x"].std(), posterior[second].mean()])
    return np.array(results, dtype=float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4)
    replicates = parser.parse_args().replicates
    print_machine()
    cells = [(case, contaminated) for case in CASES for contaminated in (False, True)]
    results = in_parallel(
        replicate, [(*cell, seed) for cell in cells for seed in range(replicates)]
    )
    rows = []
    for (case, bad), found in zip(cells, np.reshape(results, (len(cells), -1, 3, 3)), strict=True):
        slope, sd, second = found.T
        _, name, truth = CASES[case]
        row = {"Model": case, "Data": "8% x + 10" if bad else "clean"}
        row |= {
            f"Slope RMSE, {f}": f"{np.sqrt(np.mean((b - 1) ** 2)):.2f}"
            for f, b in zip(FAMILIES, slope, strict=True)
        }
        gap = (slope[0] - slope[2]) / np.hypot(sd[0], sd[2])
        row["Gap to gaussian"] = "" if bad else f"{np.sqrt(np.mean(gap**2)):.1f}"
        row["Second parameter"] = f"`{name}`".replace("|", "\\|")
        row["Truth, pzy, t"] = f"{truth:.2f}, {second[0].mean():.2f}, {second[1].mean():.2f}"
        rows.append(row)
    print_table(f"{replicates} replicates", rows)
