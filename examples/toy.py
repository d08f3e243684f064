"""Thirty points on a line of slope 0.8, and one at (8, -3)."""

import bambi as bmb
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy

options = start(__doc__)
rng = np.random.default_rng(3)
x = rng.normal(size=30)
data = pd.DataFrame({"x": [*x, 8], "y": [*(0.8 * x + rng.normal(0, 0.5, 30)), -3]})

fits = {}
for family in ("gaussian", "t", "pzy"):
    model = bmb.Model("y ~ x", data, family=family)
    fits[family] = model, model.fit(**options.fit)
    print(f"{family:>8}: slope {fits[family][1].posterior['x'].mean():.2f}")
print(bambi_pzy.weight_table(model).tail(3))

figure, (left, right) = panels(1, 2)
bambi_pzy.plot_fit(*fits.pop("pzy"), others=fits, ax=left)
bambi_pzy.plot_weights(model, ax=right)
save(options, "toy", figure)
