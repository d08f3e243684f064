"""What cannot be fitted fails when the model is made, and says why."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import line

from bambi_pzy import PZY, weight_table

DATA = line(30).assign(g=list("abc") * 10, status=["interval", "none"] * 15)
ONE = np.arange(30) == 3


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x", DATA.assign(x=DATA["x"].mask(ONE, np.inf)), "'x' is infinite .* position 3"),
        ("y ~ x", DATA.assign(y=DATA["y"].mask(ONE, -np.inf)), "'y' is infinite"),
        ("y ~ x", DATA.assign(y=DATA["y"].mask(ONE)), "1 in 'y'.*dropna=True"),
        ("y ~ x", DATA.assign(x=DATA["x"].mask(ONE, 1e300)), "'x' is beyond"),
        ("y ~ x", DATA.assign(x=DATA["x"] * 1e-200), "'x' differ by under"),
        ("y ~ np.log(x)", DATA, r"'np.log\(x\)' is NaN .* log of a negative"),
        ("np.log(y) ~ x", DATA, r"'np.log\(y\)' is NaN"),
        ("y ~ 1 + offset(np.log(x))", DATA, "offset.* is NaN"),
        (bmb.Formula("y ~ x", "sigma ~ np.log(x)"), DATA, r"'np.log\(x\)' is NaN"),
        ("y ~ x", DATA.assign(y=2.0), "'y' is constant"),
        ("g ~ x", DATA, "'g' is categorical"),
        ("y ~ x", DATA.assign(y=DATA["y"] > 1), "'y' is categorical"),
        ("y ~ x", DATA.eval("y = 0.1 + 0.3 * x"), "perfect fit to 'y'"),
        ("y ~ x", DATA.eval("y = 1e9 + 0.3 * x"), "perfect fit to 'y'"),
        ("y ~ x", DATA.eval("y = 0.3 * x").eval("x = x + 1e9"), "perfect fit to 'y'"),
        ("y ~ g", DATA.assign(y=[1.0, 2.0, 7.0] * 10), "perfect fit to 'y'"),
        ("y ~ x + g", DATA[:5], "5 rows for 4 coefficients"),
        ("y ~ x", DATA.astype({"x": str}), "'x' holds numbers as text"),
        ("y ~ x", DATA.astype({"x": object}), "'x' holds numbers as text"),
        ("y ~ x", DATA.assign(x=[f"{v:,}" for v in range(1000, 1030)]), "numbers as text"),
        ("y ~ x", DATA.astype({"y": str}), "'y' holds numbers as text"),
        ("y ~ x", pd.concat([DATA, DATA["x"]], axis=1), "2 columns named 'x'"),
        ("c(y, x) ~ g", DATA, "several columns"),
        ("censored(y, y + 1, status) ~ x", DATA, "interval-censored"),
        ("truncated(y, 1) ~ x", DATA, "outside its bounds"),
        ("y ~ hsgp(x, m=5, c=2)", DATA, "does not support the term 'hsgp"),
        ("y ~ 0 + (1|g)", DATA, "needs an intercept or a common term"),
        (bmb.Formula("y ~ x", "sigma ~ (1|g)"), DATA, r"does not support the term '1\|g'"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in log")
def test_bad_tables_and_formulas(formula, data, message, family):
    with pytest.raises(ValueError, match=message):
        bmb.Model(formula, data, family=family)


@pytest.mark.parametrize("k", [0, -1, np.nan, np.inf, "2", None, True, [2]])
def test_bad_k(k):
    with pytest.raises(ValueError, match="'k' must be a positive"):
        PZY(k=k)


def test_bad_method():
    with pytest.raises(ValueError, match="'method' must be 'mm' or 'quadrant', got 'mcd'"):
        PZY(method="mcd")


@pytest.mark.parametrize(
    "link", ["log", {"mu": "inverse"}, {"mu": bmb.Link("log")}, {"sigma": "identity"}]
)
def test_bad_link(link):
    with pytest.raises(ValueError, match=r"cannot be used for '(mu|sigma)'"):
        bmb.Model("y ~ x", DATA, family="pzy", link=link)


def test_bad_constant_sigma():
    with pytest.raises(ValueError, match="'sigma' must be positive"):
        bmb.Model("y ~ x", DATA, family="pzy", priors={"sigma": 0})


def test_weight_table_needs_a_pzy_model():
    with pytest.raises(ValueError, match="must have the family 'pzy', but it has 't'"):
        weight_table(bmb.Model("y ~ x", DATA, family="t"))
