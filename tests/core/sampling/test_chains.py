"""What users expect of every sampler: ArviZ's energy checks, and running without Numba."""

import os

import arviz as az
import bambi as bmb
import numpy as np
import pytest
from helpers import grouped, run_python


def test_the_bfmi_of_a_gibbs_fit_measures_how_its_density_mixes():
    idata = bmb.Model("y ~ x + (1|g)", grouped([6] * 20), family="pzy").fit(random_seed=1)
    lag_one = [np.corrcoef(lp[1:], lp[:-1])[0, 1] for lp in idata.sample_stats["lp"].to_numpy()]
    np.testing.assert_allclose(az.bfmi(idata)["energy"], 2 * (1 - np.array(lag_one)), atol=0.02)
    assert any(ax.has_data() for ax in az.plot_energy(idata).viz["figure"].item().axes)


def test_the_package_runs_without_compilation():
    code = """
import bambi as bmb, bambi_pzy, numpy as np, pandas as pd
rng = np.random.default_rng(0)
data = pd.DataFrame({"x": rng.normal(size=260), "f": np.arange(260) % 65, "g": np.arange(260) % 7})
data["y"] = data["x"] + rng.normal(size=260)
data["side"] = np.where(data["f"] == 0, "right", "none")
for start in ("y ~ 1", "y ~ C(f)", "y ~ (x|g) + (1|f)", "censored(y, side) ~ (1|g)"):
    model = bmb.Model(f"{start} + x", data, family="pzy")
    print(model.fit(30, 30, chains=1, random_seed=1, quiet=True).posterior["x"].mean().item())
"""
    slopes = run_python(code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).split()
    assert list(map(float, slopes)) == pytest.approx([1] * 4, abs=0.25)
