"""Higher polynomials fit brain volume better in sample, and under wide priors predict it worse.

The example follows chapter 7 of Richard McElreath's Statistical Rethinking.
"""

import warnings

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy

HOMININS = {
    "afarensis": (37.0, 438),
    "africanus": (35.5, 452),
    "habilis": (34.5, 612),
    "boisei": (41.5, 521),
    "rudolfensis": (55.5, 752),
    "ergaster": (61.0, 871),
    "sapiens": (53.5, 1350),
}
PRIMATES = "Primates301.csv, from data/ in github.com/rmcelreath/rethinking"

options = start(__doc__, **{"--primates": {"help": f"use {PRIMATES}"}})
if options.primates:
    data = np.log(pd.read_csv(options.primates, sep=";")[["body", "brain"]].dropna())
    name, family = "overfitting_primates", "pzy"
else:
    data = pd.DataFrame(HOMININS.values(), columns=["body", "brain"])
    name, family = "overfitting", "gaussian"  # seven rows are too few to find outliers in
data = (data - data.mean()) / data.std()
options.fit["target_accept"] = 0.95
warnings.filterwarnings("ignore", ".*(Pareto|WAIC)")  # the table shows how far off they are

rows = []
for width in (3, 0.3):
    priors = {
        # The columns of poly have length 1, so this is a width for columns with sd 1.
        "common": bmb.Prior("Normal", sigma=width * np.sqrt(len(data))),
        "sigma": bmb.Prior("LogNormal", mu=-0.7, sigma=0.3),
    }
    for order in (1, 3) if options.quick else range(1, 6):
        model = bmb.Model(f"brain ~ poly(body, {order})", data, family=family, priors=priors)
        idata = model.compute_log_likelihood(model.fit(**options.fit), inplace=False)
        refits = bambi_pzy.refit_loo(model, idata, 2 if options.quick else None, **options.fit)
        scores = [
            refits.elpd + refits.p,
            refits.elpd,
            az.loo(idata).elpd,
            bambi_pzy.waic(idata).elpd,
        ]
        rows.append([width, order, *np.negative(scores), refits.p])

columns = ["prior sd", "order", "in sample", "refits", "PSIS", "WAIC", "gap"]
table = pd.DataFrame(rows, columns=columns)
print(f"Error as minus the log score; the gap is refits less in sample.\n{table.round(1)}")

figure, axes = panels(1, 2)
axes[1].sharey(axes[0])
for ax, (width, part) in zip(axes, table.groupby("prior sd", sort=False), strict=True):
    part.plot(
        x="order", y=columns[2:6], style=["o-", "s-", "^--", "v:"], ax=ax, xticks=part["order"]
    )
    ax.set(title=f"coefficients ~ Normal(0, {width:g})", ylabel="minus the log score")
save(options, name, figure)
