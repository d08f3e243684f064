"""LOO chooses predictions, not causes: the winning model hides the treatment's effect.

The treatment works by preventing fungus. Knowing the fungus predicts growth best, and leaves the
treatment nothing to explain. The example follows Richard McElreath's Statistical Rethinking.
"""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy  # noqa: F401  (registers the family)

options = start(__doc__)
rng = np.random.default_rng(7)
plants = pd.DataFrame({"initial": rng.normal(10, 2, 100), "treatment": rng.binomial(1, 0.5, 100)})
plants["fungus"] = rng.binomial(1, 0.5 - 0.4 * plants["treatment"])
plants["final"] = plants["initial"] + rng.normal(5 - 3 * plants["fungus"], 1)

figure, axes = panels(1, 2)
for ax, family in zip(axes, ("gaussian", "pzy"), strict=True):
    fits = {}
    for terms, line in (("treatment", "-"), ("treatment + fungus", "--")):
        model = bmb.Model(f"final ~ initial + {terms}", plants, family=family)
        fits[terms] = model.compute_log_likelihood(model.fit(**options.fit), inplace=False)
        effect = fits[terms].posterior["treatment"].to_series()
        effect.plot.density(ax=ax, label=terms, linestyle=line)
    table = az.compare(fits, round_to="none")[["rank", "elpd_diff", "dse"]]
    table["treatment effect"] = [float(fits[t].posterior["treatment"].mean()) for t in table.index]
    print(f"\n{family}\n{table.round(2)}")
    ax.axvline(1.2, color="0.5", linestyle=":", label="true total effect")
    ax.set(title=family, xlabel="effect of treatment", xlim=(-1, 2.6))
    ax.legend()
save(options, "causes", figure)
