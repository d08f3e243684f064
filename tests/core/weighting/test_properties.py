"""Properties that hold for any table."""

import re

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bambi_pzy import PZY, pzy_weights

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
methods = st.sampled_from(["mm", "quadrant"])
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n),
    "amount": lambda rng, n: rng.lognormal(size=n),
    "zeros": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.3),
    "binary": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
    "count": lambda rng, n: 1.0 * rng.poisson(2, n),
}


@st.composite
def tables(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(15, 150))
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4))
    X = np.column_stack([KINDS[kind](rng, n) for kind in kinds])
    return X, X @ rng.normal(size=len(kinds)) + rng.standard_t(2, n), rng


@seeded
@given(tables(), methods)
def test_weights_are_in_range_and_deterministic(table, method):
    X, y, _ = table
    result = pzy_weights(X, y, method=method)
    for weights in (result.weights, result.predictive_weight):
        assert ((weights > 0) & (weights <= 1)).all()
    np.testing.assert_array_equal(pzy_weights(X, y, method=method).weights, result.weights)


@seeded
@given(tables(), methods)
def test_weights_ignore_units_shifts_and_order(table, method):
    X, y, rng = table
    rows, columns = rng.permutation(len(y)), rng.permutation(X.shape[1])
    units, shifts = 10 ** rng.uniform(-12, 12, X.shape[1] + 1), rng.normal(size=X.shape[1] + 1)
    moved = (np.column_stack([y, X[:, columns]])[rows] + 100 * shifts) * units
    np.testing.assert_allclose(
        pzy_weights(moved[:, 1:], moved[:, 0], method=method).weights,
        pzy_weights(X, y, method=method).weights[rows],
        atol=1e-5,
    )


@seeded
@given(tables(), methods, st.floats(0.01, 10), st.floats(0, 10))
def test_weights_never_fall_as_k_grows(table, method, k, more):
    X, y, _ = table
    smaller, larger = (pzy_weights(X, y, k=value, method=method).weights for value in (k, k + more))
    assert (larger >= smaller).all()


VALUES = st.one_of(
    st.integers(-3, 3).map(float),
    st.floats(-10, 10, width=16),
    st.floats(-1e15, 1e15),
    st.sampled_from([1e-30, 1e30, -1e55]),
)
SHAPES = st.tuples(st.integers(1, 25), st.just(3))
ANY_TABLE = st.one_of(
    arrays(float, SHAPES, elements=VALUES),
    arrays(float, SHAPES, elements=VALUES, fill=st.nothing()),
    arrays(float, SHAPES, elements=st.integers(0, 2), fill=st.nothing()),
    arrays(float, SHAPES, elements=st.floats(allow_nan=False, allow_infinity=False)),
)


NAMED = r"'(y|a|b|a:b|a:g\[.\]|poly\(a, 2\)(\[.\])?)'"
REFUSALS = re.compile(
    rf"^Too few rows|^{NAMED} is (NaN|infinite|beyond)|^Most values of {NAMED} differ"
    r"|^The response 'y' is constant|^The predictors give a perfect fit to 'y'"
    rf"|^The term {NAMED} is constant"  # Bambi's own
)


@pytest.mark.filterwarnings("ignore::bambi_pzy.PZYWarning")
@settings(seeded, max_examples=600)
@given(
    ANY_TABLE,
    methods,
    st.sampled_from(["a", "a + b", "0 + a + b", "a * b", "a * g", "poly(a, 2)", "1"]),
)
def test_any_finite_table_fits_or_raises_a_value_error(values, method, terms):
    data = pd.DataFrame(values, columns=["y", "a", "b"])
    data["g"] = np.resize(list("aabacbd"), len(data))
    try:
        model = bmb.Model(f"y ~ {terms}", data, family=PZY(method=method))
    except ValueError as error:
        if type(error) is not ValueError or not REFUSALS.search(str(error)):
            raise
        return
    idata = model.fit(100, 100, chains=2, random_seed=1, compute_convergence_checks=False)
    for found in idata.posterior.data_vars.values():
        assert np.isfinite(found).all()
