import subprocess
import sys
from pathlib import Path

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import bambi_pzy

SAVED = Path(__file__).parent / "data"  # fits saved by releases
CLASSIC = {
    "animals": "np.log(brain) ~ np.log(body)",
    "stars_cyg": "log_light ~ log_te",
    "hbk": "Y ~ X1 + X2 + X3",
}
QUIET = {"progressbar": False, "random_seed": 1, "chains": 2, "cores": 1}
SHORT = {**QUIET, "draws": 400, "tune": 500}
SCORED = {"idata_kwargs": {"log_likelihood": True}}


def classic(name, family="pzy", **kwargs):
    return bmb.Model(CLASSIC[name], bambi_pzy.load_data(name), family=family, **kwargs)


def line(n=100, seed=0, noise="normal"):
    """Rows of y = 1 + x + noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    errors = rng.standard_t(2, n) if noise == "t2" else getattr(rng, noise)(size=n)
    return pd.DataFrame({"x": x, "y": 1 + x + errors})


def draws(idata, name):
    return idata.posterior[name].to_numpy().ravel()


def weights_of(model):
    return bambi_pzy.weight_table(model)["weight"].to_numpy()


def fitted_means(model, idata, data=None):
    posterior = model.predict(idata, data=data, inplace=False).posterior
    return posterior["mu"].mean(("chain", "draw")).to_numpy()


def quantile_regression(X, y, weights, q):
    """Fit weighted quantile regression by SciPy's linear programming, with the intercept first."""
    design, bounds = np.column_stack([np.ones(len(y)), X]).T * weights, (2 * q - 2, 2 * q)
    dual = linprog(
        -y * weights, A_eq=sparse.csr_array(design), b_eq=0 * design[:, 0], bounds=bounds
    )
    return -dual.eqlin.marginals


def median_slopes(X, y, weights):
    return quantile_regression(X, y, weights, 0.5)[1:]


def assert_same_posterior(first, second):
    """Means and standard deviations agree within 4.5 Monte Carlo standard errors."""
    assert set(first.posterior.data_vars) == set(second.posterior.data_vars)
    for name in first.posterior.data_vars:
        pair = [fit.posterior[name] for fit in (first, second)]
        for statistic, method in (("mean", "mean"), ("std", "sd")):
            a, b = (getattr(values, statistic)(("chain", "draw")) for values in pair)
            error = np.hypot(*(az.mcse(values, method=method) for values in pair))
            assert (abs(a - b) < 4.5 * error).all(), (name, statistic, a.values, b.values)


def run_python(code, **kwargs):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **kwargs)
    assert done.returncode == 0, done.stderr
    return done.stdout


def grouped(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    data = line(len(g), seed + 100).assign(g=g, effect=8 * rng.normal(size=len(sizes))[g])
    return data.assign(y=data["y"] + data["effect"], bad=rng.random(len(g)) < 0.08)


def serial_panel(seed, rho=0.8, subjects=30, visits=10):
    """Subjects with their own levels and AR(1) errors. `arm` and `after` are placebos."""
    rng, times = np.random.default_rng(seed), np.arange(visits)
    covariance = 1 + rho ** np.abs(times - times[:, None])
    y = rng.multivariate_normal(0 * times, covariance, subjects, method="cholesky").ravel()
    subject, time = np.divmod(np.arange(len(y)), visits)
    after = (time >= visits / 2) * (subject // 2 % 2)
    return pd.DataFrame(
        {"y": y, "subject": subject, "time": time, "arm": subject % 2, "after": after}
    )


def moved(data):
    return data.assign(x=data["x"] + 10 * data["bad"])


def assert_usable(model, idata):
    """Prediction, LOO and the plots work."""
    model.compute_log_likelihood(idata)
    assert np.isfinite(az.loo(idata).elpd)
    model.predict(idata, kind="response", data=model.data[:3])
    assert np.isfinite(next(iter(idata.posterior_predictive.data_vars.values()))).all()
    for plot in (bambi_pzy.plot_fit, bambi_pzy.plot_influence):
        assert plot(model, idata).has_data()
    assert bambi_pzy.plot_outlier_map(model).has_data()
