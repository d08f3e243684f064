"""Precision and prediction on real tables from R's packages, beside other fits."""

import bambi as bmb
import numpy as np
import pandas as pd
from common import (
    has_r,
    in_parallel,
    log_scores,
    print_table,
    quick_fit,
    r_table,
    rmse,
    run_r,
    run_sections,
)

from bambi_pzy import PZY, weight_table

UNWEIGHTED = PZY(k=1e9, adjust=False)  # every weight and every scale is then 1
# The rule was worked out with the first list in view, and without the second.
SEEN = {
    "MASS Boston": "log(medv) ~ crim + nox + rm + age + dis + tax + ptratio + lstat + chas",
    "MASS Cars93": "log(Price) ~ Horsepower + Weight + EngineSize + Origin",
    "MASS birthwt": "bwt ~ age + lwt + smoke + C(race) + ui",
    "carData Prestige": "prestige ~ education + income + women",
    "carData SLID": "log(wages) ~ education + age + sex",
    "carData Freedman": "crime ~ population + nonwhite + density",
    "AER CASchools": "read ~ students + calworks + lunch + expenditure + income + english",
    "AER CPS1985": "log(wage) ~ education + experience + gender + union",
    "AER HousePrices": "log(price) ~ lotsize + bedrooms + bathrooms + stories + aircon + prefer",
    "AER GrowthDJ": "gdpgrowth ~ log(gdp60) + invest + school + popgrowth",
    "AER CollegeDistance": "score ~ unemp + wage + distance + tuition + gender + urban",
    "datasets airquality": "log(Ozone) ~ Solar_R + Wind + Temp",
    "datasets quakes": "mag ~ depth + stations + lat + long",
    "datasets swiss": "Fertility ~ Agriculture + Examination + Education + Catholic"
    " + Infant_Mortality",
    "datasets faithful": "eruptions ~ waiting",
}
UNSEEN = {
    "MASS crabs": "CW ~ CL + sp + sex",
    "MASS Pima.tr": "glu ~ npreg + bp + bmi + ped + age",
    "MASS whiteside": "Gas ~ Insul * Temp",
    "MASS Rubber": "loss ~ hard + tens",
    "carData Duncan": "prestige ~ income + education + type",
    "carData Angell": "moral ~ hetero + mobility",
    "carData Anscombe": "education ~ income + young + urban",
    "carData Highway1": "log(rate) ~ len + adt + trks + slim + shld",
    "AER Affairs": "age ~ yearsmarried + education + children + gender",
    "AER PSID1982": "log(wage) ~ experience + weeks + education + south + gender",
    "AER NMES1988": "log(visits + 1) ~ age + school + income + chronic + gender",
    "AER CigarettesSW": "log(packs) ~ log(price) + population + tax + C(year)",
    "datasets trees": "log(Volume) ~ log(Girth) + log(Height)",
    "datasets attitude": "rating ~ complaints + learning + raises",
    "datasets rock": "log(perm) ~ area + peri + shape",
}
REPLICATES, FOLDS = 40, 5
ELPD = "elpd a row, less `t`'s"


def load(name, formula):
    """Return the complete rows with the response as `y`, the formula for it, and the design."""
    data = r_table(*name.split())
    model = bmb.Model(formula, data, dropna=True)
    design = model.parameters["mu"].design
    data = data.loc[design.common.data.index].assign(y=design.response.design_matrix)
    return data, "y ~" + formula.split("~")[1], design.common.design_matrix * 1.0


def precision(data, formula, design):
    """Return the RMSE of each fit's fitted values, for Gaussian responses on the real design."""
    mean = design @ np.linalg.lstsq(design, data["y"])[0]
    noise = np.random.default_rng(0).normal(size=(REPLICATES, len(data)))
    responses = mean + (data["y"] - mean).std() * noise
    results = []
    for family in (PZY(), UNWEIGHTED, PZY(noise="normal")):
        errors = []
        for y in responses:
            model, idata = quick_fit(formula, data.assign(y=y), family)
            terms = model.parameters["mu"].terms
            means = [idata.posterior[term].mean(("chain", "draw")) for term in terms]
            errors.append(design @ np.hstack(means) - mean)
        results.append(rmse(errors))
    code = f"""X <- as.matrix(d[-(1:{REPLICATES})])
        out <- sapply(d[1:{REPLICATES}], function(y) fitted(suppressWarnings(lmrob(y ~ X - 1))))"""
    table = pd.DataFrame(np.column_stack([responses.T, design]))
    return *results, rmse(run_r("robustbase", code, table).to_numpy().T - mean)


def held_out(data, formula, family):
    """Return each row's log score, predictive rank and 95% interval's width, out of fold."""
    fold, found = np.random.default_rng(0).permutation(len(data)) % FOLDS, []
    for k in range(FOLDS):
        model, idata = quick_fit(formula, data[fold != k], family)
        rows = data[fold == k]
        drawn = model.predict(idata, "response", rows, inplace=False, random_seed=1)
        drawn = drawn.posterior_predictive["y"].to_numpy().reshape(-1, len(rows))
        width = np.ptp(np.quantile(drawn, [0.025, 0.975], axis=0), axis=0)
        found.append([log_scores(model, idata, rows), np.mean(drawn < rows["y"].values, 0), width])
    return np.hstack(found)


def measure(job):
    data, formula, design = load(*job)
    ours, laplace, normal, lmrob = precision(data, formula, design)
    (score, rank, width), (t_score, _, t_width) = (held_out(data, formula, f) for f in ("pzy", "t"))
    weights = weight_table(bmb.Model(formula, data, family="pzy"))["weight"]
    return {
        "RMSE over unweighted Laplace's": ours / laplace,
        "RMSE over `lmrob`'s": ours / lmrob,
        'The same with `noise="normal"`': normal / lmrob,
        "Share of rows below weight 0.5": np.mean(weights < 0.5),
        ELPD: score.mean() - t_score.mean(),
        "Width of prediction intervals over `t`'s": width.mean() / t_width.mean(),
    }, rank


def report(sets):
    results, ranks = zip(*in_parallel(measure, list(sets.items())), strict=True)
    table = pd.DataFrame(results, [name.split()[1] for name in sets])
    print(table.set_axis(range(table.shape[1]), axis=1).round(3))
    rows = []
    for name, values in table.items():
        worst = values.idxmin() if name == ELPD else values.idxmax()
        rows.append(
            {
                "": name,
                "Median": f"{values.median():.3f}",
                "Worst": f"{values[worst]:.2f} ({worst})",
            }
        )
    print_table(f"{len(sets)} tables", rows)
    half, most = (np.mean(np.abs(np.hstack(ranks) - 0.5) < prob / 2) for prob in (0.5, 0.95))
    print(f"Ahead of t on {(table[ELPD] > 0).sum()}. Intervals cover {half:.1%} and {most:.1%}.")


def seen():
    report(SEEN)


def unseen():
    report(UNSEEN)


if __name__ == "__main__" and all(map(has_r, ("robustbase", "MASS", "carData", "AER"))):
    run_sections(__doc__, seen, unseen)
