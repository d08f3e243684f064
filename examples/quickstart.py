"""Four giant stars reverse the slope under gaussian and t, but not under pzy."""

from support import save, start

import bambi_pzy

options = start(__doc__)
stars = bambi_pzy.load_data("stars_cyg")
result = bambi_pzy.compare_families("log_light ~ log_te", stars, **options.fit)

table = result.table[["elpd", "se", "trimmed_mae"]].copy()
for family, idata in result.fits.items():
    slope = idata.posterior["log_te"].to_series()
    table.loc[family, ["slope", "2.5%", "97.5%"]] = [slope.mean(), *slope.quantile([0.025, 0.975])]
print(table.round(2))

fits = {family: (result.models[family], result.fits[family]) for family in result.fits}
model, idata = fits.pop("pzy")
print(f"\n{bambi_pzy.summary(model, idata)}")
ax = bambi_pzy.plot_fit(model, idata, others=fits)
save(options, "quickstart", ax.figure)
