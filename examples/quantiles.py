"""A fan of quantiles through Engel's household budgets, with an extra zero on some incomes."""

import bambi as bmb
import numpy as np
import pandas as pd
from support import panels, save, start

import bambi_pzy

FORMULA, MOST_SHOWN = "foodexp ~ income", 8000

options = start(__doc__)
quantiles = [0.1] if options.quick else [0.1, 0.25, 0.5, 0.75, 0.9]
clean = bambi_pzy.load_data("engel")
is_wrong = clean.index % 20 == 0
spoiled = clean.assign(income=clean["income"].mask(is_wrong, 10 * clean["income"]))


def robust(data, q):
    return bmb.Model(FORMULA, data, family=bambi_pzy.PZY(quantile=q))


def usual(data, q):
    priors = {  # Bambi does not scale this family's priors to the response
        "Intercept": bmb.Prior("Normal", mu=600, sigma=1000),
        "income": bmb.Prior("Normal", mu=0, sigma=2),
        "b": bmb.Prior("HalfNormal", sigma=0.1),
        "kappa": (q / (1 - q)) ** 0.5,
    }
    return bmb.Model(FORMULA, data, family="asymmetriclaplace", priors=priors)


def fan(make, data):
    """Return the intercept and the slope of each quantile."""
    means = (make(data, q).fit(**options.fit).posterior.mean() for q in quantiles)
    lines = [(float(mean["Intercept"]), float(mean["income"])) for mean in means]
    return pd.DataFrame(lines, pd.Index(quantiles, name="quantile"), ["Intercept", "slope"])


reference = fan(robust, clean)
fans = {"pzy": fan(robust, spoiled), "asymmetriclaplace": fan(usual, spoiled)}
slopes = {name: own["slope"] for name, own in ({"pzy, clean table": reference} | fans).items()}
print(pd.DataFrame(slopes).round(2))

figure, axes = panels(1, 2)
incomes = np.array([clean["income"].min(), MOST_SHOWN])
beyond = np.count_nonzero(spoiled["income"] > MOST_SHOWN)
wrong = f"an extra zero ({beyond} more lie to the right)"
for ax, (name, lines) in zip(axes, fans.items(), strict=True):
    ax.plot("income", "foodexp", ".", data=spoiled[~is_wrong], color="0.6", label="households")
    ax.plot("income", "foodexp", "x", data=spoiled[is_wrong], color="C3", label=wrong)
    for own, style, label in ((reference, "k:", "clean table"), (lines, "C0", "spoiled table")):
        curves = ax.plot(incomes, np.vander(incomes, 2, increasing=True) @ own.T, style, lw=1.2)
        curves[0].set_label(f"quantiles 0.1 to 0.9, {label}")
    ax.set(xlim=(0, MOST_SHOWN), ylim=(0, 2500), title=name)
    ax.set(xlabel="income, francs", ylabel="food expenditure, francs")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
save(options, "quantiles", figure)
