"""The summary's notice of residuals that are correlated along a group's rows."""

import bambi as bmb
import numpy as np
import pytest
from helpers import serial_panel

from bambi_pzy import calibrate, summary
from bambi_pzy.core.diagnostics.measures import serial_correlation

GROUPED = "y ~ after + (1|subject)"


def notices(formula, data, cluster=None):
    model = bmb.Model(formula, data, family="pzy")
    idata = model.fit(300, random_seed=1, progressbar=False)
    report = summary(model, calibrate(model, idata, cluster) if cluster else idata)
    return [text for text in report.warnings if "correlation" in text]


@pytest.mark.parametrize("rho", [-0.4, 0, 0.5, 0.8])
@pytest.mark.parametrize("visits", [3, 10])
def test_the_estimate_is_the_autocorrelation_even_in_short_groups(rho, visits):
    data = serial_panel(0, rho, 20_000, visits).sort_values("time", kind="stable")
    y = data["y"].to_numpy()
    found, _ = serial_correlation(y[None] / 2, y, data["subject"].to_numpy())
    assert found == pytest.approx(rho, abs=0.04)


@pytest.mark.parametrize("formula", [GROUPED, GROUPED + " + (1|time)", "y ~ after + C(subject)"])
def test_the_notice_names_a_call_that_works(formula):
    data = serial_panel(0)
    data.loc[[5, 77], "y"] = 999
    (notice,) = notices(formula, data)
    assert "calibrate(model, idata, cluster='subject')" in notice
    assert not notices(formula, data, "subject")


@pytest.mark.parametrize("order", [["subject"], ["time"], ["y"], ["subject", "y"]])
def test_independent_errors_get_no_notice(order):
    for seed in range(5):
        assert not notices(GROUPED, serial_panel(seed, rho=0).sort_values(order, kind="stable"))


def test_slopes_fitted_to_a_crossover_leave_no_false_pattern():
    data = serial_panel(0, rho=0, subjects=300, visits=4).eval("drug = time % 2")
    data["y"] += data["drug"] * np.random.default_rng(1).normal(0, 3, 300)[data["subject"]]
    assert not notices("y ~ drug + (drug|subject)", data)
