"""How often 95% intervals for the slopes hold the truth, before and after `calibrate`."""

import argparse

import bambi as bmb
import numpy as np
from common import as_frame, formula_of, in_parallel, print_machine, print_table

import bambi_pzy

NOISES = ("Gaussian", "Laplace", "heteroscedastic", "10% y + 15", "10% x1 + 10")


def replicate(job):
    noise, n, seed = job
    rng = np.random.default_rng([seed, n, NOISES.index(noise)])
    X = rng.normal(size=(n, 3))
    errors = rng.laplace(size=n) if noise == "Laplace" else rng.normal(size=n)
    if noise == "heteroscedastic":
        errors *= np.exp(X[:, 0] / 2)
    y = X.sum(axis=1) + errors
    y[: n // 10] += 15 * (noise == "10% y + 15")
    X[: n // 10, 0] += 10 * (noise == "10% x1 + 10")
    data = as_frame(X, y)
    model = bmb.Model(formula_of(data), data, family="pzy")
    idata = model.fit(random_seed=seed, cores=1, compute_convergence_checks=False)
    ends = [
        [np.quantile(fit.posterior[name], [0.025, 0.975]) for name in ("x1", "x2", "x3")]
        for fit in (idata, bambi_pzy.calibrate(model, idata))
    ]
    return np.prod(np.subtract(ends, 1), axis=-1) < 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    replicates = parser.parse_args().replicates
    print_machine()
    cases = [(noise, n) for noise in NOISES for n in (100, 1000)]
    covered = in_parallel(
        replicate, [(*case, seed) for case in cases for seed in range(replicates)]
    )
    shares = np.reshape(covered, (len(cases), replicates, 2, 3)).mean(axis=1)
    rows = [
        {
            "Noise": noise,
            "Rows": f"{n:,}",
            "Posterior, x1": f"{plain[0]:.1%}",
            "Calibrated, x1": f"{adjusted[0]:.1%}",
            "Posterior, all slopes": f"{plain.mean():.1%}",
            "Calibrated, all slopes": f"{adjusted.mean():.1%}",
        }
        for (noise, n), (plain, adjusted) in zip(cases, shares, strict=True)
    ]
    print_table(f"Coverage of 95% intervals, {replicates} replicates", rows)
