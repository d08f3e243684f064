"""Groups that differ keep their weight, and wild rows inside them lose it."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy

options = start(__doc__)
rng = np.random.default_rng(2)
data = pd.DataFrame({"g": np.repeat(np.arange(15), 20), "x": rng.normal(size=300)})
data["y"] = data["x"] + rng.normal(0, 8, 15)[data["g"]] + rng.normal(size=300)
data.loc[rng.random(300) < 0.08, "x"] += 10  # misrecorded

fits = {}
for family in ("gaussian", "pzy"):
    # The groups differ far more than the rows do, so NUTS needs the centred form for gaussian.
    model = bmb.Model("y ~ x + (1|g)", data, family=family, noncentered=False)
    fits[family] = model, model.fit(**options.fit)
    print(family, az.summary(fits[family][1], var_names=["x", "1|g_sigma"], kind="stats"), sep="\n")
weights = bambi_pzy.weight_table(model)["weight"]
print(f"Lowest median weight of a group: {weights.groupby(data['g']).median().min():.2f}")

figure, (left, right) = panels(1, 2)
bambi_pzy.plot_fit(*fits.pop("pzy"), others=fits, max_labels=0, ax=left)
bambi_pzy.plot_outlier_map(model, max_labels=0, ax=right)
save(options, "group_effects", figure)
