"""The pictures of the manual's worked analysis, on the record times of Scottish hill races."""

import bambi as bmb
import numpy as np  # noqa: F401  (the formula uses it)
from support import panels, save, start

import bambi_pzy

FORMULAS = {"linear": "time ~ dist + climb", "logs": "np.log(time) ~ np.log(dist) + np.log(climb)"}

options = start(__doc__)
hills = bambi_pzy.load_data("hills").set_index("race")
for name, formula in FORMULAS.items():
    model = bmb.Model(formula, hills, family="pzy")
    idata = model.fit(**options.fit)
    print(bambi_pzy.summary(model, idata))
    save(options, f"hills_{name}", bambi_pzy.plot_residuals(model, idata)[0].figure)

gaussian = bmb.Model(FORMULAS["logs"], hills)
others = {"gaussian": (gaussian, gaussian.fit(**options.fit))}
figure, (left, *rest) = panels(1, 3)
bambi_pzy.plot_fit(model, idata, "np.log(climb)", others=others, ax=left)
bambi_pzy.plot_k_sensitivity(bambi_pzy.k_sensitivity(model, **options.fit), ax=rest)
save(options, "hills_checks", figure)
