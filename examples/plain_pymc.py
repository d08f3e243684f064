"""The weights in a PyMC model written by hand, with the published model's likelihood."""

import arviz as az
import pymc as pm
from support import start

import bambi_pzy

options = start(__doc__)
stars = bambi_pzy.load_data("stars_cyg")
x, y = stars["log_te"].to_numpy(), stars["log_light"].to_numpy()
result = bambi_pzy.pzy_weights(x, y)
y_centre, x_centre = result.location

with pm.Model():
    mu = pm.Normal("level", y_centre, 2) + pm.Normal("slope", 0, 10) * (x - x_centre)
    # These weights have seen y. To predict or to score rows, use result.predictive_weight.
    pm.Laplace("y", mu, pm.HalfNormal("sigma", 1) * result.scale / result.weights, observed=y)
    idata = pm.sample(**options.fit)
print(az.summary(idata, kind="stats"))
