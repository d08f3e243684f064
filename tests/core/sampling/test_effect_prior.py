"""Correlated and weighted group effects in both Gibbs sweeps, against importance sampling."""

from dataclasses import replace

import numpy as np
import pytest
from known_groups import WIDE, dense_design, error_of_mean, ess, locations, simulate
from scipy import linalg, stats

from bambi_pzy.core.likelihood.covariance import correlation_of, pairs_of, sds_of
from bambi_pzy.core.sampling.chains import Run
from bambi_pzy.core.sampling.gibbs.collapsed.sampler import sample_collapsed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.priors import Prior, Shape

SAMPLERS = pytest.mark.parametrize("sample", [sample_collapsed, sample_langevin])
SD = Prior(Shape.NORMAL, 0, 1)


def correlated(structure, sets, weights=(), **sizes):
    """Give the first levels of `a` these weights, and effects as remote as the weights allow."""
    model, groups = simulate(structure, **sizes), []
    y = model.y.copy()
    for name, term in zip(structure.split(), model.groups, strict=True):
        own = np.ones(term.levels)
        if name.endswith("|a"):
            own[: len(weights)] = weights
            y += (own**-0.5 - 1)[term.codes] * term.values
        groups.append(replace(term, sd_prior=SD, weights=own))
    return replace(model, y=y, groups=tuple(groups), correlated=sets)


def from_the_prior(model, count, rng):
    """Draw covariances. A Wishart matrix of `terms + 3` degrees has LKJ(2) correlations."""
    size = len(model.groups)
    correlation = np.tile(np.eye(size), (count, 1, 1))
    for members in model.correlated:
        normals = rng.normal(size=(count, len(members), len(members) + 3))
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        correlation[:, *np.ix_(members, members)] = normals @ normals.mT
    sds = np.abs(rng.normal(size=(count, size, 1)))
    return correlation * sds * sds.mT


def sets_of(model):
    alone = set(range(len(model.groups))).difference(*model.correlated)
    return [*model.correlated, *([k] for k in alone)]


def features(model, covariance):
    parts = [covariance[..., *np.ix_(own, own)] for own in model.correlated]
    values = np.concatenate([sds_of(covariance), *map(pairs_of, map(correlation_of, parts))], -1)
    return np.concatenate([values, values**2], axis=-1)


@SAMPLERS
@pytest.mark.parametrize(
    ("structure", "sets", "weights"),
    [
        ("1|a", (), (1e-3, 0.3)),
        ("1|a x|a", ([0, 1],), ()),
        ("1|a x|a", ([0, 1],), (1e-3, 0.3, 0.8)),
        ("1|a x|a z|a", ([0, 1, 2],), (0.1,)),
        ("1|b 1|ab x|b", ([0, 2],), ()),
        ("1|a 1|b x|a x|b", ([0, 2], [1, 3]), (0.01,)),
    ],
)
def test_the_posterior_is_the_priors_draws_reweighted(sample, structure, sets, weights):
    model = correlated(structure, sets, weights, n=24, levels=5)
    model = replace(model, scale=Prior(Shape.CONSTANT, 1 / np.sqrt(np.pi / 2)))
    covariances = from_the_prior(model, 20_000, np.random.default_rng(0))

    # Given the covariance all else is normal, and so can be integrated out.
    design, bounds = dense_design(model), 3 + model.effect_bounds
    prior = np.tile(
        linalg.block_diag(np.eye(3) / 9, np.zeros([bounds[-1] - 3] * 2)), (20_000, 1, 1)
    )
    log_weight = 0
    for own in sets_of(model):
        exponents, covariance = model.groups[own[0]].weights ** 2, covariances[:, *np.ix_(own, own)]
        slots = np.concatenate([np.arange(*bounds[k : k + 2]) for k in own])
        prior[:, *np.ix_(slots, slots)] = np.kron(np.linalg.inv(covariance), np.diag(exponents))
        log_weight -= exponents.sum() * np.linalg.slogdet(covariance)[1] / 2
    precision, pull = prior + design.T * model.weights @ design, model.weights * model.y @ design
    means = np.linalg.solve(precision, pull)
    log_weight += (means @ pull - np.linalg.slogdet(precision)[1]) / 2
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    theirs = np.hstack([features(model, covariances), means])
    expected = weight @ theirs

    draws = sample(model, np.random.default_rng(1), Run(draws=2500))
    ours = np.dstack([features(model, draws.covariance), locations(draws)])
    error = np.sqrt(error_of_mean(ours) ** 2 + weight**2 @ (theirs - expected) ** 2)
    assert 1 / (weight @ weight) > 500
    assert (np.abs(ours.mean(axis=(0, 1)) - expected) < 4.5 * error).all()


@SAMPLERS
def test_without_data_the_correlations_are_lkj(sample):
    model = correlated("1|a x|a z|a 1|b", ([0, 1, 2, 3],), levels=2)
    first = model.groups[0]
    groups = (replace(term, codes=first.codes, levels=3) for term in model.groups)
    model = replace(model, groups=(*groups,), scale=Prior(Shape.CONSTANT, 1e4))
    draws = sample(model, np.random.default_rng(1), Run())
    for own in pairs_of(correlation_of(draws.covariance))[:, ::4].reshape(-1, 6).T:
        assert stats.kstest(own, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001


@SAMPLERS
def test_lp_is_the_joint_density(sample):
    model = correlated("1|a 1|b x|a", ([0, 2],), (1e-3, 0.3))
    draws = sample(model, np.random.default_rng(1), Run(draws=20, tune=0, chains=1))
    sigma, covariance, sds = draws.sigma[0], draws.covariance[0], sds_of(draws.covariance[0])
    squares = (model.y - locations(draws)[0] @ dense_design(model).T) ** 2 @ model.weights
    lp = (1 - model.count) * np.log(sigma) - squares / np.pi / sigma**2
    lp += stats.norm(0, WIDE.scale).logpdf(np.column_stack([sigma, draws.coefficients[0]])).sum(1)
    lp += (stats.norm.logpdf(sds) + np.log(sds)).sum(axis=1)
    # The collapsed sweep samples the correlation's inverse hyperbolic tangent.
    lp += (1 + (sample is sample_collapsed)) * np.log1p(-(correlation_of(covariance)[:, 0, 2] ** 2))
    for own in sets_of(model):
        effects = np.stack([draws.effects[k][0] for k in own], axis=-1)
        for i, matrix in enumerate(covariance[:, *np.ix_(own, own)]):
            densities = stats.multivariate_normal(cov=matrix).logpdf(effects[i])
            lp[i] += densities @ model.groups[own[0]].weights ** 2
    assert np.ptp(draws.statistics["lp"][0] - lp) < 1e-6


@SAMPLERS
@pytest.mark.parametrize(("n", "levels", "sd"), [(300, 50, 0), (300, 50, 3), (60, 3, 3)])
@pytest.mark.parametrize("weights", [(), (1e-8,)])
def test_hard_shapes_mix(sample, n, levels, sd, weights):
    model = correlated("1|a x|a", ([0, 1],), weights, n=n, levels=levels, sd=sd)
    draws = sample(model, np.random.default_rng(1), Run())
    assert ess(np.dstack([locations(draws), features(model, draws.covariance)])).min() > 800
