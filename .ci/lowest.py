"""Use each dependency once. `.ci/check-install` runs this with their lowest versions."""

import arviz as az
import bambi as bmb
import matplotlib as mpl

import bambi_pzy

mpl.use("agg")
stars = bambi_pzy.load_data("stars_cyg")
quick = {"draws": 300, "tune": 300, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
families = {"mm": "pzy", "quadrant": bambi_pzy.PZY(method="quadrant")}
result = bambi_pzy.compare_families("log_light ~ log_te", stars, families, **quick)
model, idata = result.models["mm"], result.fits["mm"]
for fit in (bambi_pzy.calibrate(model, idata), model.fit(inference_method="pymc", **quick)):
    assert 2.5 < fit.posterior["log_te"].mean() < 3.5
for score in (bambi_pzy.waic(idata), bambi_pzy.refit_loo(model, idata, random_seed=1)):
    assert abs(score.elpd - az.loo(idata).elpd) < 3
assert bambi_pzy.plot_fit(model, idata).has_data()
assert len(bmb.interpret.predictions(model, idata, "log_te").summary) == 50
print("Works with the lowest versions")
