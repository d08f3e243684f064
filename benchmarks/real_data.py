"""Fit data sets from R's robustbase and MASS with natural formulas, beside `lmrob`."""

import bambi as bmb
import numpy as np
import pandas as pd
from common import has_r, print_machine, print_table, run_r

import bambi_pzy

FORMULAS = {
    "aircraft": "Y ~ X1 + X2 + X3 + X4",
    "anorexia": "Postwt ~ Prewt + Treat",
    "birthwt": "bwt ~ age + lwt + smoke + ht + ui",
    "Boston": "medv ~ crim + zn + chas + nox + rm + dis + ptratio + lstat",
    "cabbages": "VitC ~ HeadWt + Cult + Date",
    "Cars93": "Price ~ Horsepower + Weight + Type",
    "cats": "Hwt ~ Bwt * Sex",
    "cloud": "CloudPoint ~ Percentage",
    "coleman": "Y ~ salaryP + fatherWc + sstatus + teacherSc + motherLev",
    "cpus": "perf ~ syct + mmin + mmax + cach",
    "crabs": "CW ~ CL + sp + sex",
    "delivery": "delTime ~ n_prod + distance",
    "education": "Y ~ X1 + X2 + X3",
    "forbes": "bp ~ pres",
    "heart": "clength ~ height + weight",
    "hills": "time ~ dist + climb",
    "kootenay": "Newgate ~ Libby",
    "lactic": "Y ~ X",
    "mammals": "brain ~ body",
    "milk": "X1 ~ X2 + X3 + X4",
    "NOxEmissions": "LNOx ~ LNOxEm + sqrtWS",
    "pension": "Reserves ~ Income",
    "phosphor": "plant ~ inorg + organic",
    "pilot": "Y ~ X",
    "quine": "Days ~ Eth + Sex + Age + Lrn",
    "salinity": "Y ~ X1 + X2 + X3",
    "stackloss": "stack_loss ~ Air_Flow + Water_Temp + Acid_Conc_",
    "telef": "Calls ~ Year",
    "toxicity": "toxicity ~ logKow + pKa + ELUMO + Ecarb + Emet",
    "UScrime": "y ~ M + Ed + Po1 + Ineq + Prob",
    "whiteside": "Gas ~ Insul * Temp",
    "wood": "y ~ x1 + x2 + x3 + x4 + x5",
}


def compare(name, formula):
    code = f"""library(MASS); out <- {name}; names(out) <- gsub(".", "_", names(out), fixed = TRUE)
        out$lmrob <- fitted(lmrob({formula}, out)); out <- out[c(all.vars({formula}), "lmrob")]"""
    data = run_r("robustbase", code, pd.DataFrame({"unused": [0]}))
    model = bmb.Model(formula, data, family="pzy")
    adjusted = bambi_pzy.calibrate(model, model.fit(random_seed=1))
    mu = model.predict(adjusted, inplace=False).posterior["mu"].stack(sample=("chain", "draw"))
    gap = (mu.mean("sample").to_numpy() - data["lmrob"]) / mu.std("sample").to_numpy()
    low = bambi_pzy.weight_table(model)[["weight", "predictive_weight"]].lt(0.5).sum()
    return {
        "Data": name,
        "Rows": len(data),
        "Gap": round(float(np.sqrt(np.mean(gap**2))), 1),
        "Weight below 0.5": low["weight"],
        "By leverage alone": low["predictive_weight"],
    }


if __name__ == "__main__" and has_r("robustbase"):
    print_machine()
    rows = sorted((compare(*item) for item in FORMULAS.items()), key=lambda row: -row["Gap"])
    print_table("Root mean square gap between fitted values, in calibrated sds", rows)
