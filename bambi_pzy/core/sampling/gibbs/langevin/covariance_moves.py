"""Moves of the effects' covariance ``S``, to ``A S Aᵀ`` for ``A = I + c e_k e_jᵀ``.

With ``j = k`` that *stretches* term ``k``, and otherwise it *shears* it along term ``j``. Each move
is made twice: given the effects, and then with the effects taken along by ``A``. The first mixes
where the rows pin the effects down, and the second where they do not: the interweaving of Yu and
Meng (2011).
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.covariance import LKJ_SHAPE
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.numerics.loops import copy, dot, subtract, subtract_by_level
from bambi_pzy.core.sampling.gibbs.effect_prior import scatter
from bambi_pzy.core.sampling.gibbs.langevin.directions import Directions
from bambi_pzy.core.sampling.gibbs.langevin.moves import Chain, Posterior, gain
from bambi_pzy.core.sampling.gibbs.langevin.rows import LOSS, PULL, RATE, RESIDUAL, score_rows
from bambi_pzy.core.sampling.gibbs.langevin.steps import adapt, chance_of, log_hastings, propose
from bambi_pzy.core.sampling.priors import FORM, Shape, log_scale_prior

SLICE = 14  # the width of a slice's bracket, in sds of the effects' own evidence


class _Line(NamedTuple):
    """What the density of ``c`` depends on, apart from the rows."""

    k: int
    j: int
    partners: int  # the number of correlated terms
    levels: float  # what those amount to whose effects stay as they are
    slope: float  # of their log-density in c at 0, its determinant aside
    curvature: float


@kernel
def _line(posterior: Posterior, chain: Chain, k: int, j: int, exponents: Floats) -> _Line:
    """Return a move's line, if the levels that stay as they are have these exponents."""
    prior, partners, slope, count = posterior.effect_prior, 0, 0.0, 0.0
    for i in range(len(chain.precision)):
        if prior.partners[k, i]:
            partners += 1
            slope += chain.precision[k, i] * scatter(prior, exponents, chain.position, i, j)
    for slot in range(prior.bounds[k], prior.bounds[k + 1]):
        count += exponents[slot]
    curvature = chain.precision[k, k] * scatter(prior, exponents, chain.position, j, j)
    return _Line(k, j, partners, count, slope, curvature)


@kernel
def _belief(posterior: Posterior, chain: Chain, line: _Line, c: float) -> tuple[float, float]:
    """Return the log-density of ``c`` without the rows' likelihood, and its slope."""
    k, j, covariance = line.k, line.j, chain.covariance
    lean = covariance[k, j] + c * covariance[j, j]
    variance = covariance[k, k] + c * (covariance[k, j] + lean)
    log_sd = np.log(variance) / 2
    density, slope = log_scale_prior(posterior.sd_priors[k], log_sd)
    if j == k:  # any factor serves, negative too, and the correlations keep their size
        back, rate, power = c / (1 + c), 1 / (1 + c) ** 2, line.levels + 1
    else:  # the determinant stays, so that of the correlations falls as the sd grows
        back, rate, power = c, 1.0, line.partners + 2 * LKJ_SHAPE - 1
    density += back * (line.slope - back * line.curvature / 2) - power * log_sd
    return density, (slope - power) * lean / variance + rate * (line.slope - back * line.curvature)


@inline_kernel
def _transform(chain: Chain, k: int, j: int, c: float) -> None:
    back = c / (1 + c) if j == k else c
    covariance, precision = chain.covariance, chain.precision
    subtract(covariance[k], -c, covariance[j])
    subtract(precision[j], back, precision[k])
    for i in range(len(covariance)):
        covariance[i, k] += c * covariance[i, j]
        precision[i, j] -= back * precision[i, k]
    if j == k:
        chain.log_roots[k] += np.log(abs(1 + c))


@kernel
def _given_effects(
    posterior: Posterior, chain: Chain, line: _Line, rng: np.random.Generator
) -> float:
    """Return ``c`` from a step of Neal's (2003) slice sampler, on the log of a stretch."""
    is_stretch = line.j == line.k

    def density(x: float) -> float:
        return _belief(posterior, chain, line, np.expm1(x) if is_stretch else x)[0] + x * is_stretch

    width = SLICE / np.sqrt(2 * line.levels if is_stretch else line.curvature + 1e-300)
    level, low = density(0.0) - rng.standard_exponential(), -width * rng.random()
    high = low + width
    while high - low > 1e-12 * width:
        x = low + (high - low) * rng.random()
        if density(x) > level:
            return np.expm1(x) if is_stretch else x
        low, high = (x, high) if x < 0 else (low, x)
    return 0.0


@kernel
def move_covariance(
    posterior: Posterior,
    directions: Directions,
    chain: Chain,
    fit: Floats,
    trial: Floats,
    entry: tuple[int, int],
    rng: np.random.Generator,
) -> bool:
    """Make both moves of the ``entry`` (k, j). The other arguments are those of ``move_block``."""
    (k, j), prior, position = entry, posterior.effect_prior, chain.position
    if not prior.partners[k, j] or posterior.sd_priors[k, FORM] == Shape.CONSTANT.value:
        return False
    line = _line(posterior, chain, k, j, prior.exponents)
    _transform(chain, k, j, _given_effects(posterior, chain, line, rng))

    # A remote group's effects are not taken along: its rows would not let them go anywhere.
    line = _line(posterior, chain, k, j, posterior.remote)
    start, end, column = prior.bounds[k], prior.bounds[k + 1], chain.column
    taken, source = chain.proposal[start:end], position[prior.bounds[j] :]
    for level in range(len(taken)):
        taken[level] = 0.0 if posterior.remote[start + level] else source[level]
    for i in range(len(column)):
        column[i] = 0
    codes, values = directions.families.codes[k], directions.families.values[k]
    subtract_by_level(column, values, codes, chain.proposal[prior.bounds[0] :])
    norm = 1e-300
    for i in range(len(column)):
        norm += directions.row_curvature[i] * column[i] ** 2
    step, norm = chain.covariance_steps[k * len(prior.counts) + j], np.sqrt(norm)

    before, slope = _belief(posterior, chain, line, 0.0)
    slope = (slope - dot(column, fit[PULL])) / norm
    c = propose(step, slope, chain.pace, rng.standard_normal()) / norm
    copy(trial[RESIDUAL], fit[RESIDUAL])
    copy(trial[RATE], fit[RATE])
    subtract(trial[RESIDUAL], -c, column)
    score_rows(posterior.rows, trial, np.intp(0), len(column))
    after, slope = _belief(posterior, chain, line, c)
    ratio = gain(fit[LOSS], trial[LOSS]) + after - before
    ratio += log_hastings(step, (slope - dot(column, trial[PULL])) / norm, chain.pace)
    chance = chance_of(ratio)
    adapt(step, chance, chain.pace)
    accepted = rng.random() < chance
    if accepted:
        _transform(chain, k, j, c)
        subtract(position[start:end], -c, taken)
    return accepted
