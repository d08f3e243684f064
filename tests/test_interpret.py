"""`bambi.interpret` gives the tables that its own summary would, only sooner."""

import inspect
from unittest.mock import Mock

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from bambi.interpret import comparisons, effects, predictions, slopes
from helpers import SHORT, line

from bambi_pzy._bambi.summary import summarise

STOCK = inspect.unwrap(effects.get_summary_stats)


@pytest.fixture(scope="module")
def fit():
    model = bmb.Model("y ~ x * g", line(70).assign(g=list("ab") * 35), family="pzy")
    return model, model.fit(333, chains=3, random_seed=1)


def compare_with_stock(monkeypatch, call):
    """Check that a call gives Bambi's own table, and say whether it used Bambi's summary."""
    spy = Mock(side_effect=STOCK)

    def both(*arguments):
        table = summarise(spy, *arguments)
        pd.testing.assert_frame_equal(table, STOCK(*arguments), rtol=1e-12, atol=1e-14)
        return table

    wrapped = Mock(side_effect=both)
    monkeypatch.setattr(effects, "get_summary_stats", wrapped)
    call()
    assert wrapped.called
    return spy.called


@pytest.mark.parametrize("use_hdi", [True, False])
@pytest.mark.parametrize("prob", [0.94, [0.5, 0.999, 0.89]])
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (predictions, {}),
        (predictions, {"conditional": ["x", "g"], "transforms": {"y": np.exp}}),
        (predictions, {"conditional": "x", "target": "y"}),
        (comparisons, {"contrast": "g", "comparison": "ratio"}),
        (comparisons, {"contrast": {"x": [0.0, 1.0, 2.0]}, "average_by": "g"}),
        (slopes, {"wrt": "x", "conditional": "g", "slope": "eyex"}),
    ],
)
def test_summaries_are_bambis(fit, monkeypatch, function, arguments, prob, use_hdi):
    assert not compare_with_stock(
        monkeypatch, lambda: function(*fit, **arguments, prob=prob, use_hdi=use_hdi)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("transform", [np.log, np.isfinite])
def test_missing_and_boolean_draws_are_left_to_bambi(fit, monkeypatch, transform):
    assert compare_with_stock(
        monkeypatch, lambda: predictions(*fit, "x", transforms={"y": transform})
    )


def test_other_families_are_left_to_bambi(monkeypatch):
    model = bmb.Model("y ~ x", line())
    idata = model.fit(**SHORT)
    assert compare_with_stock(monkeypatch, lambda: predictions(model, idata, "x"))


def test_the_import_installs_the_summary():
    assert effects.get_summary_stats.func is summarise
