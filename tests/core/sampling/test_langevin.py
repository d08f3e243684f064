"""Scale formulas, censoring, truncation and factors, against SciPy, the prior and NUTS."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import QUIET, assert_same_posterior
from scipy import special, stats

from bambi_pzy import PZY
from bambi_pzy.core.likelihood.noise import NOISES
from bambi_pzy.core.numerics.special import exponentiate, normal_log_cdf
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.chains import Run
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.regression import GroupTerm, Regression, ScaleFormula

LAWS = {"laplace": stats.laplace, "normal": lambda mu, b: stats.norm(mu, b * np.sqrt(np.pi / 2))}
KINDS = ["formula", "censored", "truncated", "formula censored groups", "factors groups"]


def test_the_normal_log_cdf_is_scipys():
    z = np.r_[-np.geomspace(1e3, 30, 50), np.linspace(-41, 10, 5001)]
    value, slope = np.transpose([normal_log_cdf(own) for own in z])
    np.testing.assert_allclose(value, special.log_ndtr(z), rtol=1e-12, atol=1e-10)
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    np.testing.assert_allclose(slope, ratio, atol=1e-7)


@pytest.mark.parametrize("size", [0, 1e-3, 0.1, 3, 100])
def test_the_exponential_is_numpys(size):
    values = size * np.random.default_rng(0).uniform(-1, 1, 500)
    expected = np.exp(values)
    exponentiate(values)
    np.testing.assert_allclose(values, expected, rtol=1e-11)


def from_the_prior(kind, noise, rng, n=36, exponents=None):
    """Return a regression with a response drawn from its prior, the truth, and its log-density."""
    fixed = np.random.default_rng(0)
    x, z, rates = *fixed.normal(size=(2, n)), fixed.uniform(0.5, 1.5, n)
    g, X = np.arange(n) % 6, x[None]
    if "factors" in kind:  # one nested in the groups, and one that crosses them
        X = np.vstack([x, np.eye(18)[1:, np.arange(n) % 18], np.eye(13)[1:, np.arange(n) % 13]])
    centring = Centring(X.mean(axis=1), True)
    columns, has_groups = centring.columns(X), "groups" in kind
    priors = np.array([Prior(Shape.NORMAL, 1, 0.3), *[Prior(Shape.STUDENT, 0, 1, 5)] * len(X)])
    scale = Prior(Shape.LOG_NORMAL, 0, 0.4)
    if "formula" in kind:
        table = np.array([Prior(Shape.NORMAL, 0, 0.4)] * 2)
        scale = ScaleFormula(z[None], Centring(np.zeros(1), True), table)
    sizes = [len(columns), 1 + ("formula" in kind), int(has_groups), 6 * has_groups]

    def parts(values):
        common, gamma, sd, effects = np.split(values, np.cumsum(sizes)[:-1])
        mu = common @ columns + (effects[g] if has_groups else 0)
        law = LAWS[noise](mu, np.exp(gamma @ np.array([z**0, z])[: len(gamma)]) / rates)
        prior = stats.norm(1, 0.3).logpdf(common[0]) + stats.t(5).logpdf(common[1:]).sum()
        prior += stats.norm(0, 0.4).logpdf(gamma).sum() + np.sum(np.log(sd) - sd**2 / 2)
        return law, prior + (stats.norm(0, sd).logpdf(effects).sum() if has_groups else 0)

    sd = np.abs(rng.normal(size=sizes[2]))
    common = np.r_[rng.normal(1, 0.3), rng.standard_t(5, len(X))]
    truth = np.r_[common, rng.normal(0, 0.4, sizes[1]), sd, rng.normal(size=sizes[3]) * sd.sum()]
    law, bounds = parts(truth)[0], np.array([[0.0] * n, np.where(g < 2, 3, np.inf)])
    if "truncated" in kind:  # the upper tail keeps its precision
        y, side = law.isf(rng.uniform(*law.sf(bounds[::-1]))).clip(*bounds), None
    else:
        y = law.rvs(random_state=rng)
        side = 1.0 * (y > bounds[1]) - (y < 0) if "censored" in kind else None
        y = y if side is None else y.clip(*bounds)
    model = Regression(
        predictors=X,
        y=y,
        rates=rates,
        exponents=np.ones(n) if exponents is None else exponents,
        noise=NOISES[noise],
        centring=centring,
        priors=priors,
        start=np.zeros(len(columns)),
        scale=scale,
        censoring=side,
        margins=bounds - y if "truncated" in kind else None,
        groups=(GroupTerm(g, np.ones(n), 6, Prior(Shape.NORMAL, 0, 1)),) * has_groups,
    )

    def log_density(values):
        law, prior = parts(values)
        rows = law.logpdf(y)
        if side is not None:
            rows = np.select([side < 0, side > 0], [law.logcdf(y), law.logsf(y)], rows)
        if "truncated" in kind:
            rows -= np.log(law.sf(bounds[0]) - law.sf(bounds[1]))
        return prior + model.exponents @ rows

    return model, truth, log_density


def flat(draws):
    sds = (sd[..., None] for sd in draws.group_sds)
    return np.dstack([draws.coefficients, draws.scale_coefficients, *sds, *draws.effects])[0]


@pytest.mark.parametrize("noise", LAWS)
@pytest.mark.parametrize("kind", KINDS)
def test_lp_is_scipys_joint_density(kind, noise):
    rng = np.random.default_rng(1)
    exponents = np.r_[0, rng.uniform(0, 2, 35)]
    model, _, log_density = from_the_prior(kind, noise, rng, exponents=exponents)
    draws = sample_langevin(model, rng, Run(draws=30, tune=100, chains=1))
    assert np.ptp(draws.statistics["lp"][0] - [log_density(own) for own in flat(draws)]) < 1e-7
    assert np.ptp(draws.statistics["lp"]) > 1


@pytest.mark.parametrize("noise", LAWS)
@pytest.mark.parametrize("kind", KINDS)
def test_simulation_based_calibration(kind, noise):
    rng, ranks = np.random.default_rng(0), []
    for _ in range(150):
        model, truth, log_density = from_the_prior(kind, noise, rng)
        draws = sample_langevin(model, rng, Run(draws=190, tune=200, chains=1))
        found, lp = flat(draws)[9::10], draws.statistics["lp"][0, 9::10]
        lp = lp - lp[0] + log_density(found[0])  # its rank tests the parameters jointly
        ranks.append(np.append((found < truth).sum(axis=0), np.sum(lp < log_density(truth))))
    pvalues = [
        stats.chisquare(np.bincount(own // 4, minlength=5)).pvalue for own in np.transpose(ranks)
    ]
    assert min(pvalues) > 0.002 / len(pvalues)


def table(n=150):
    rng = np.random.default_rng(0)
    (x, z, noise), g = rng.normal(size=(3, n)), np.arange(n) % 10
    y = 1 + x + rng.normal(0, 0.7, 10)[g] + np.exp(z / 3) * noise
    x[:5] += 10
    data = pd.DataFrame({"x": x, "z": z + 3, "y": y, "g": g, "f": rng.permutation(n) % 15})
    side = np.select([y < 0.5, y > 3], ["left", "right"], "none")
    return data.assign(seen=y.clip(0.5, 3), side=side, rounded=y.round(), n=1 + g % 3)


@pytest.mark.parametrize(
    ("formulas", "family"),
    [
        (["weighted(rounded, n) ~ x", "sigma ~ z"], PZY(noise="laplace")),
        (["y ~ x + C(f)", "sigma ~ 0 + C(n)"], PZY(adjust=False)),
        (["y ~ x", "sigma ~ 1"], PZY()),
        (["censored(seen, side) ~ x + (x|g)", "sigma ~ z"], PZY()),
        (["censored(seen, side) ~ x + offset(z)"], PZY(noise="laplace")),
        (["truncated(y, -3, 6) ~ x"], PZY()),
        (["y ~ x + (1|g) + (1|f)"], PZY(noise="laplace")),
    ],
)
def test_agrees_with_nuts_on_the_same_graph(formulas, family):
    model = bmb.Model(bmb.Formula(*formulas), table(), family=family)
    ours = model.fit(random_seed=1)
    nuts = model.fit(inference_method="nutpie", draws=2000, target_accept=0.9, **QUIET)
    assert ours.posterior.attrs["inference_method"] == "pzy"
    assert_same_posterior(ours, nuts)
    assert min(float(own.min()) for own in az.ess(ours).data_vars.values()) > 600


def test_the_tree_is_laid_out_as_bambis():
    formula = bmb.Formula("censored(seen, side) ~ x + (1|g)", "sigma ~ z + C(n)")
    model = bmb.Model(formula, table(), family="pzy")
    model.set_alias({"sigma": {"z": "slope"}})
    routes = (model.fit(20, 20, inference_method=name, **QUIET) for name in ("pzy", "pymc"))
    ours, nuts = routes
    assert list(ours.posterior.data_vars) == list(nuts.posterior.data_vars)
    for group in nuts.children.keys() - {"sample_stats"}:
        xr.testing.assert_equal(*(0 * fit[group].to_dataset() for fit in (ours, nuts)))


def test_factors_that_barely_connect_still_mix():
    rows = np.arange(400)
    data = table(400).assign(a=rows // 8, b=(rows + 4) // 8)
    idata = bmb.Model("y ~ x + C(a) + C(b)", data, family="pzy").fit(random_seed=1)
    assert min(float(own.min()) for own in az.ess(idata).data_vars.values()) > 600


@pytest.mark.parametrize("seed", range(5))
def test_the_long_tail_of_a_small_censored_table_is_sampled(seed):
    data = table()[5 + 20 * seed :][:20]
    bound = data["y"].median()
    data = data.assign(side=np.where(data["y"] < bound, "left", "none"), y=data["y"].clip(bound))
    idata = bmb.Model("censored(y, side) ~ x", data, family="pzy").fit(random_seed=seed)
    assert min(float(own.min()) for own in az.ess(idata).data_vars.values()) > 400
