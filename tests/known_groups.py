"""Regressions with group terms as the samplers take them, and measures of their draws."""

import numpy as np
from arviz_stats.base import array_stats

from bambi_pzy.core.likelihood.noise import Normal
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.regression import GroupTerm, Regression

WIDE = Prior(Shape.NORMAL, 0, 3)


def simulate(structure, n=60, levels=8, sd=1.0, seed=0):
    """Two predictors, the second constant within `a`, which also has a level with no rows."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.permutation(n) % levels, rng.integers(0, 3, n), rng.integers(0, 4, n)
    factors = {"a": (a, levels + 1), "b": (b, 3), "c": (c, 4), "ab": (3 * a + b, 3 * levels)}
    factors["split"] = 3 * (a % 2) + b, 6  # crossed with `a`, in two parts that share no level
    predictors = np.array([rng.normal(1, 1, n), rng.normal(size=levels)[a]])
    precision = rng.uniform(0.3, 1.5, n)
    y, groups = 1 + predictors.sum(axis=0) + rng.normal(size=n) / np.sqrt(precision), []
    columns = {"1": np.ones(n), "x": predictors[0], "z": np.cos(np.arange(n))}
    for term in structure.split():
        (codes, count), values = factors[term[2:]], columns[term[0]]
        groups.append(GroupTerm(codes, values, count, WIDE))
        y += sd * rng.normal(size=count)[codes] * values
    return Regression(
        predictors=predictors,
        y=y,
        rates=np.sqrt(precision / (1 - 0.5 / n)),
        exponents=np.full(n, 1 - 0.5 / n),
        noise=Normal(),
        start=np.zeros(3),
        centring=Centring(np.array([1.0, 0.2]), True),
        priors=np.array([WIDE] * 3, dtype=float),
        scale=WIDE,
        groups=tuple(groups),
    )


def dense_design(model):
    """All columns, common and then group by group, as (rows, columns)."""
    common = model.predictors.T
    if model.centring.intercept:
        common = np.column_stack([np.ones(len(model.y)), common - model.centring.centre])
    return np.hstack(
        [common, *(np.eye(t.levels)[t.codes] * t.values[:, None] for t in model.groups)]
    )


def locations(draws):
    return np.concatenate([draws.coefficients, *draws.effects], axis=-1)


def ess(values, method="bulk"):
    return array_stats.ess(values, chain_axis=0, draw_axis=1, method=method)


def error_of_mean(values):
    return values.std(axis=(0, 1)) / np.sqrt(ess(values, "mean"))
