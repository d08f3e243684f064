"""Time the models beyond a plain regression beside nutpie, in one run. Name sections to run."""

import sys
import tracemalloc

import bambi as bmb
import numpy as np
from common import as_frame, has_r, print_table, r_table, run_sections, timed
from speed import FIT, smallest_ess

import bambi_pzy  # noqa: F401

SLOPES = "x1 + x2 + x3"


def simulate(n, p=3, *, spread=0.0, groups=0, factors=()):
    """Draw normal predictors, effects and noise of sd `exp(spread z)`, with 5% bad leverage."""
    rng = np.random.default_rng([n, p])
    X, z = rng.normal(size=(n, p)), rng.normal(size=n)
    data = as_frame(X, X[:, :3].sum(axis=1) / 2 + np.exp(spread * z) * rng.normal(size=n))
    data.loc[rng.random(n) < 0.05, "x1"] += 10
    for name, levels in [("g", groups), *zip("ab", factors, strict=False)]:
        if levels:
            codes = rng.permutation(n) % levels
            data[name], data["y"] = codes.astype(str), data["y"] + rng.normal(size=levels)[codes]
    return data.assign(z=z)


def unequal(n, groups=0):
    formula = bmb.Formula(f"y ~ {SLOPES}{' + (1|g)' * bool(groups)}", "sigma ~ z")
    return formula, simulate(n, spread=0.5, groups=groups)


def left_censored(n, groups=0):
    data = simulate(n, groups=groups)
    bound = data["y"].quantile(0.3)
    data = data.assign(side=np.where(data["y"] < bound, "left", "none"), y=data["y"].clip(bound))
    return f"censored(y, side) ~ {SLOPES}{' + (1|g)' * bool(groups)}", data


def left_truncated(n):
    return f"truncated(y, -1) ~ {SLOPES}", simulate(2 * n).query("y > -1")[:n]


def guns():
    formula = "np.log(violent) ~ law + prisoners + density + income + afam + state + C(year)"
    return formula, r_table("AER", "Guns")


def crossed(n, levels=500):
    return f"y ~ {SLOPES} + a + b", simulate(n, factors=(levels, levels))


def beside_groups(n):
    return f"y ~ {SLOPES} + a + (1|g)", simulate(n, groups=100, factors=(300,))


def numeric(n, p=300):
    return "y ~ " + " + ".join(f"x{j + 1}" for j in range(p)), simulate(n, p)


def fit(case, **arguments):
    return bmb.Model(*case, family="pzy").fit(**FIT | arguments)


def compare(name, case, peer_draws=1000):
    """Time both samplers. A peer with fewer draws is charged for none of its set-up or warm-up."""
    fit(case, draws=5, tune=5)
    runs = [timed(lambda: fit(case)) for _ in range(3)]
    seconds, ess = np.median([(seconds, smallest_ess(idata)) for seconds, idata in runs], axis=0)
    nutpie = {"inference_method": "nutpie"}
    fit(case, **nutpie, draws=1, tune=1)  # fills its compilation caches
    if peer_draws == FIT["draws"]:
        peer_seconds, peer = timed(lambda: fit(case, **nutpie))
        rate = smallest_ess(peer) / peer_seconds
    else:
        short = {"chains": FIT["cores"], "draws": peer_draws, "tune": peer_draws}
        peer = fit(case, **nutpie, **short, discard_tuned_samples=False)
        steps = [float(peer[f"{part}sample_stats"]["n_steps"].sum()) for part in ("", "warmup_")]
        # A full run is taken to warm up at the pace of these draws, and to start at once.
        spent = 2 * peer.posterior.attrs["sampling_time"] * steps[0] / sum(steps)
        rate = smallest_ess(peer) / spent
    row = {"Model": name, "Rows": f"{len(case[1]):,}", "Time": f"{seconds:.2f} s"}
    row |= {"ESS": f"{ess:,.0f}", "Over nutpie": f"{ess / seconds / rate:,.0f} ×"}
    print(row, rate, file=sys.stderr)
    return row


def responses():
    kinds = {"`sigma ~ z`": unequal, "30% censored": left_censored, "truncated": left_truncated}
    rows = [compare(name, kind(n)) for name, kind in kinds.items() for n in (300, 5000, 50_000)]
    for name, kind in list(kinds.items())[:2]:
        rows.append(compare(rf"{name}, with `(1\|g)` of 100 groups", kind(3000, 100)))
    print_table("Scale formulas, censoring and truncation", rows)


def wide():
    rows = [compare("`Guns`, by state and year", guns(), 200)] if has_r("AER") else []
    rows += [
        compare("factors of 500 × 500 levels", crossed(5000), 100),
        compare(r"a factor of 300 levels, with `(1\|g)`", beside_groups(5000), 150),
        compare("300 numeric columns", numeric(5000), 150),
    ]
    print_table("Wide models", rows)


def growth():
    kinds = {
        "`sigma ~ z`": unequal,
        "30% censored": left_censored,
        "truncated": left_truncated,
        r"`sigma ~ z`, with `(1\|g)`": lambda n: unequal(n, 100),
        "factors of 100 × 100 levels": lambda n: crossed(n, 100),
    }
    rows = []
    for name, kind in kinds.items():
        costs = []
        for case in (kind(5000), kind(50_000)):
            tracemalloc.start()
            fit(case)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            costs.append((timed(lambda case=case: fit(case))[0], peak))
        time, memory = np.divide(*costs[::-1])
        rows.append({"Model": name, "Time": f"{time:.1f} ×", "Peak memory": f"{memory:.1f} ×"})
    print_table("From 5,000 rows to 50,000", rows)


if __name__ == "__main__":
    run_sections(__doc__, responses, wide, growth)
