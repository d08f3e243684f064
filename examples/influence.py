"""Idaho and Maine sway the regression of divorce rate on age at marriage.

The example follows chapter 7 of Richard McElreath's Statistical Rethinking.
"""

import numpy as np
import pandas as pd
from scipy import stats
from support import panels, save, start

import bambi_pzy

SOURCE = "WaffleDivorce.csv, from data/ in github.com/rmcelreath/rethinking"

options = start(__doc__, path={"help": SOURCE})
states = pd.read_csv(options.path, sep=";", index_col="Location")[["Divorce", "MedianAgeMarriage"]]
states = (states - states.mean()) / states.std()
result = bambi_pzy.compare_families(
    "Divorce ~ MedianAgeMarriage", states, priors={"t": {"nu": 2}}, **options.fit
)
print(result)
print(bambi_pzy.weight_table(result.models["pzy"]).loc[["Idaho", "Maine"]].round(2))

figure, axes = panels(2, 3)
for ax, (family, model), line in zip(axes[0], result.models.items(), ("-", "--", ":"), strict=True):
    bambi_pzy.plot_influence(model, result.fits[family], max_labels=4, ax=ax)
    ax.set_ylabel(f"Pareto k under {family}")
    slope = result.fits[family].posterior["MedianAgeMarriage"].to_series()
    slope.plot.density(ax=axes[1, 0], label=family, linestyle=line)
axes[1, 0].set(xlabel="slope", xlim=(-1.5, -0.1))
axes[1, 0].legend()
bambi_pzy.plot_outlier_map(result.models["pzy"], ax=axes[1, 1])

# Student-t with nu = 2 is a normal whose precision varies from row to row as Gamma(1, 1).
grid = np.linspace(-6, 6, 300)
precisions = stats.gamma(1).ppf((np.arange(200) + 0.5) / 200)
normals = stats.norm.pdf(grid[:, None], scale=precisions**-0.5)
axes[1, 2].plot(grid, normals[:, 10::20], color="0.8", linewidth=1)
axes[1, 2].plot(grid, normals.mean(axis=1), linewidth=3, label="mean of the normals")
axes[1, 2].plot(grid, stats.t.pdf(grid, 2), "k--", label="Student-t, nu = 2")
axes[1, 2].set(xlabel="residual", ylabel="density")
axes[1, 2].legend(loc="upper left")
save(options, "influence", figure)
