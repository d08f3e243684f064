"""Animals, CYG OB1 and HBK under gaussian, t, pzy, and both methods as published."""

import arviz as az
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy

FAMILIES = {
    "gaussian": "gaussian",
    "t": "t",
    "pzy": "pzy",
    # The paper and the gallery do not adjust the likelihood, so their intervals are narrower.
    "unadjusted": bambi_pzy.PZY(adjust=False),
    "quadrant": bambi_pzy.PZY(method="quadrant", adjust=False),
}
# Each set's formula, and the paper's 95% intervals as the PyMC gallery quotes them.
SETS = {
    "animals": ("np.log(brain) ~ np.log(body)", {"np.log(body)": (0.67, 0.83)}),
    "stars_cyg": ("log_light ~ log_te", {"log_te": (1.96, 3.98)}),
    "hbk": ("Y ~ X1 + X2 + X3", {"X1": (-0.06, 0.19), "X2": (-0.11, 0.14), "X3": (-0.24, 0.01)}),
}

options = start(__doc__)
for name, (formula, paper) in SETS.items():
    data = bambi_pzy.load_data(name)
    data = data.set_index("species") if name == "animals" else data
    result = bambi_pzy.compare_families(formula, data, FAMILIES, **options.fit)
    fits = {label: (result.models[label], result.fits[label]) for label in FAMILIES}
    intervals = {"paper": paper} | {
        label: {
            term: tuple(np.quantile(fit.posterior[term], [0.025, 0.975]).round(2).tolist())
            for term in paper
        }
        for label, fit in result.fits.items()
    }
    print(f"\n{name}\n{result}\n\n{pd.DataFrame(intervals).to_string()}\n")

    model, idata = fits.pop("pzy")
    del fits["unadjusted"]  # its line is that of pzy
    figure, axes = panels(2, 3)
    bambi_pzy.plot_fit(model, idata, others=fits, ax=axes[0, 0])
    bambi_pzy.plot_outlier_map(model, ax=axes[0, 2])
    bambi_pzy.plot_weights(model, ax=axes[1, 0])
    bambi_pzy.plot_weights(result.models["quadrant"], ax=axes[1, 1])
    bambi_pzy.plot_k_sensitivity(bambi_pzy.k_sensitivity(model, **options.fit), ax=axes[1, 2])
    rows = [(term, label) for term in paper for label in intervals]
    ends = np.transpose([intervals[label][term] for term, label in rows])
    axes[0, 1].hlines([f"{term}, {label}" for term, label in rows], *ends, linewidth=3)
    axes[0, 1].set(xlabel="95% interval")
    axes[0, 1].invert_yaxis()
    save(options, name, figure)

    model.predict(idata, kind="response", random_seed=1)
    checks = {
        "rank": az.plot_rank(idata, var_names=list(paper)),
        "predictive": az.plot_ppc_dist(idata, kind="ecdf"),
        "pit": az.plot_loo_pit(idata),
        "compare": az.plot_compare(result.table),
    }
    for check, plot in checks.items():
        save(options, f"{name}_{check}", plot.viz["figure"].item())
