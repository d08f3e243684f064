"""New rows from polars give what the same rows from pandas do."""

import bambi as bmb
import numpy as np
import polars as pl
import pytest
import xarray as xr
from helpers import line

from bambi_pzy import pzy_weights

DATA = line(120).assign(
    f=list("abc") * 40, g=np.arange(120) % 8, b=np.arange(120) % 5 == 0, n=np.arange(120) + 10**5
)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ bs(x, df=4) + f + b + I(n ** 2) + (x|g)"])
@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(list("cba"))])
def test_predictions_and_scores(formula, text):
    model = bmb.Model(formula, DATA, family="pzy")
    idata, rows = model.fit(100, random_seed=1), DATA[5:12]
    table = pl.DataFrame(rows.to_dict("list")).cast({"f": text, "n": pl.Int32})
    for group, call in {
        "posterior_predictive": lambda d: model.predict(idata, "response", d, False, random_seed=1),
        "log_likelihood": lambda d: model.compute_log_likelihood(idata, d, False),
    }.items():
        xr.testing.assert_equal(call(table)[group], call(rows)[group])


@pytest.mark.parametrize("data", [{"log_te": [4.0]}, pl.LazyFrame({"log_te": [4.0]}), 3])
def test_what_is_no_table_is_named(model, idata, data):
    with pytest.raises(ValueError, match=f"pandas or polars DataFrame, got {type(data).__name__}"):
        model.predict(idata, data=data)


def test_plain_weights_match_columns_by_name():
    X = DATA[["x", "n"]]
    expected, table = pzy_weights(X, DATA["y"]), pl.DataFrame(X.to_dict("list"))
    found = pzy_weights(table, pl.Series(DATA["y"].to_numpy()))
    np.testing.assert_allclose(found.weights, expected.weights)
    np.testing.assert_allclose(found.for_new_rows(table[["n", "x"]]), expected.for_new_rows(X))
