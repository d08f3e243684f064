"""Calibration, and sensitivity to k."""

import bambi as bmb
import numpy as np
import pytest
from helpers import classic, draws, weights_of

import bambi_pzy as pzy


def test_k_sensitivity_matches_separate_fits():
    priors = {"log_te": bmb.Prior("Normal", mu=2, sigma=0.5)}
    table = pzy.k_sensitivity(classic("stars_cyg", priors=priors), random_seed=1)
    assert list(table["k"].unique()) == [1, 2, 3, 5]
    for row in table.query("term == 'log_te'").itertuples():
        model = classic("stars_cyg", pzy.PZY(k=row.k), priors=priors)
        slope = draws(model.fit(random_seed=2), "log_te")
        expected = [slope.mean(), *np.quantile(slope, [0.025, 0.975])]
        assert [row.estimate, row.lower, row.upper] == pytest.approx(expected, abs=0.08)
        assert row.down_weighted == (weights_of(model) < 1).sum()
