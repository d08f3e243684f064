"""Precision and prediction on real tables from R's packages, beside other fits."""

import bambi as bmb
import numpy as np
import pandas as pd
from common import has_r, in_parallel, print_table, quick_fit, r_table, rmse, run_r, run_sections
from scipy.special import logsumexp

from bambi_pzy import PZY, weight_table

UNWEIGHTED = PZY(k=1e9)  # with an enormous k every weight is 1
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


def interval_widths(model, idata, rows):
    drawn = model.predict(idata, "response", rows, inplace=False, random_seed=1)
    return np.diff(drawn.posterior_predictive["y"].quantile([0.025, 0.975], ("chain", "draw")).T)


def held_out(data, formula, family):
    """Return the mean log score and the mean width of 95% prediction intervals, out of fold."""
    fold, scores, widths = np.random.default_rng(0).permutation(len(data)) % FOLDS, [], []
    for k in range(FOLDS):
        model, idata = quick_fit(formula, data[fold != k], family)
        widths += list(interval_widths(model, idata, data[fold == k]))
        model.compute_log_likelihood(idata, data=data[fold == k])
        values = idata.log_likelihood["y"].to_numpy()
        scores += list(logsumexp(values, axis=(0, 1)) - np.log(values[..., 0].size))
    return np.mean(scores), np.mean(widths)


def measure(job):
    data, formula, design = load(*job)
    ours, laplace, normal, lmrob = precision(data, formula, design)
    scores, widths = np.transpose([held_out(data, formula, f) for f in (PZY(), UNWEIGHTED, "t")])
    weights = weight_table(bmb.Model(formula, data, family="pzy"))["weight"]
    return {
        "RMSE over unweighted Laplace's": ours / laplace,
        "RMSE over `lmrob`'s": ours / lmrob,
        'The same with `noise="normal"`': normal / lmrob,
        "Share of rows below weight 0.5": np.mean(weights < 0.5),
        "elpd a row, less unweighted Laplace's": scores[0] - scores[1],
        "Width of prediction intervals over `t`'s": widths[0] / widths[2],
    }


def report(sets):
    table = pd.DataFrame(in_parallel(measure, list(sets.items())), [n.split()[1] for n in sets])
    print(table.set_axis(range(table.shape[1]), axis=1).round(3))
    rows = []
    for name, values in table.items():
        worst = values.idxmin() if "elpd" in name else values.idxmax()
        rows.append(
            {
                "": name,
                "Median": f"{values.median():.3f}",
                "Worst": f"{values[worst]:.2f} ({worst})",
            }
        )
    print_table(f"{len(sets)} tables", rows)


def seen():
    report(SEEN)


def unseen():
    report(UNSEEN)


if __name__ == "__main__" and all(map(has_r, ("robustbase", "MASS", "carData", "AER"))):
    run_sections(__doc__, seen, unseen)
