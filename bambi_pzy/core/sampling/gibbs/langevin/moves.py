"""The moves of the position: a block of dense directions, and a family.

Each reads the rows' ``fit`` and writes ``trial``. It returns whether ``trial`` is now the fit.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.numerics.loops import copy, dot, subtract, subtract_by_level, sum_by_level
from bambi_pzy.core.numerics.special import exponentiate
from bambi_pzy.core.sampling.gibbs.effect_prior import (
    EffectPrior,
    effect_precision,
    effect_slope,
    squared_distance,
)
from bambi_pzy.core.sampling.gibbs.langevin.directions import Dense, Directions
from bambi_pzy.core.sampling.gibbs.langevin.rows import (
    LOSS,
    PULL,
    RATE,
    RESIDUAL,
    STRETCH,
    Rows,
    score_rows,
)
from bambi_pzy.core.sampling.gibbs.langevin.steps import adapt, chance_of, log_hastings, propose
from bambi_pzy.core.sampling.priors import (
    FORM,
    LOCATION,
    SCALE,
    TAIL,
    log_scale_prior,
    symmetric_prior,
)

CHUNK = 512  # rows, whose fit and trial stay in the processor's first cache


class Posterior(NamedTuple):
    """What the moves need of a ``Layout``."""

    rows: Rows
    counts: Floats  # (unknowns,): the likelihood has the factor exp(-counts @ position)
    sigma_slot: int  # where log sigma lies if it has a scale's prior, and otherwise -1
    priors: Floats  # (unknowns, 4)
    effect_prior: EffectPrior
    sd_priors: Floats  # (group terms, 4)
    remote: Floats  # (unknowns,): the exponent of an effect whose group lost weight, and else 0


class Chain(NamedTuple):
    """One chain's state, with its room for a move."""

    position: Floats
    covariance: Floats  # (group terms, group terms): of the effects
    precision: Floats  # its inverse
    log_roots: Floats  # (group terms,): over correlated terms, they sum to half its log-determinant
    steps: np.ndarray  # of STEP: for the sparse directions, and then the dense ones
    covariance_steps: np.ndarray  # of STEP, one for each entry
    pace: np.record
    proposal: Floats  # (unknowns,)
    slopes: Floats  # (unknowns,)
    sums: Floats  # (3, sparse directions)
    column: Floats  # (rows,)


@inline_kernel
def _prior(posterior: Posterior, slot: int, value: float) -> tuple[float, float]:
    """Return one unknown's log-prior, with its linear term of the likelihood, and their slope."""
    prior, count = posterior.priors[slot], posterior.counts[slot]
    if slot == posterior.sigma_slot:
        density, slope = log_scale_prior(prior, value)
    else:
        deviation = value - prior[LOCATION]
        density, slope = symmetric_prior(prior[FORM], deviation, prior[SCALE], prior[TAIL])
    return density - count * value, slope - count


@kernel
def log_prior(posterior: Posterior, chain: Chain, position: Floats) -> float:
    """Return the log-prior given the covariance, and leave the slopes in ``chain.slopes``."""
    total = 0.0
    for slot in range(len(position)):
        density, slope = _prior(posterior, slot, position[slot])
        of_effect = effect_slope(posterior.effect_prior, chain.precision, position, slot)
        chain.slopes[slot] = slope + of_effect
        total += density + position[slot] * of_effect / 2
    return total


@inline_kernel
def dense_pull(dense: Dense, j: int, fit: Floats, start: int, end: int) -> float:
    """Return the slope of some rows' log-likelihood along a dense direction."""
    pull, k = dot(fit[PULL, start:end], dense.means[j, start:end]), j - len(dense.means)
    if k >= -len(dense.scales):
        pull += dot(fit[STRETCH, start:end], dense.scales[k, start:end])
    return pull


@kernel
def move_block(
    posterior: Posterior,
    directions: Directions,
    chain: Chain,
    fit: Floats,
    trial: Floats,
    block: tuple[int, int],
    rng: np.random.Generator,
) -> bool:
    """Step along the dense directions in ``range(*block)`` at once, given their ``pull``.

    Parameters
    ----------
    posterior, directions
        Shared by all chains.
    chain, rng
        The chain's own. Its position moves if the step is accepted.
    fit, trial : ndarray of shape (5, rows)
        The rows at that position, and room for them at the proposal.
    block : tuple of int
    """
    dense, steps = directions.dense, chain.steps[chain.sums.shape[1] :]
    first_scale = len(dense.means) - len(dense.scales)
    ratio = -log_prior(posterior, chain, chain.position)
    copy(chain.proposal, chain.position)
    for j in range(*block):
        amounts = dense.amounts[j]
        precision = squared_distance(posterior.effect_prior, chain.precision, amounts)
        steps[j]["precision"], steps[j]["new_pull"] = precision, 0
        slope = steps[j]["pull"] + dot(amounts, chain.slopes)
        size = propose(steps[j], slope, chain.pace, rng.standard_normal())
        subtract(chain.proposal, -size, amounts)

    for start in range(0, fit.shape[1], CHUNK):
        end = start + CHUNK
        residual, rate = trial[RESIDUAL, start:end], trial[RATE, start:end]
        copy(residual, fit[RESIDUAL, start:end])
        for j in range(*block):
            subtract(residual, steps[j]["size"], dense.means[j, start:end])
        if block[1] > first_scale:
            for i in range(len(rate)):
                rate[i] = 0
            for j in range(max(block[0], first_scale), block[1]):
                subtract(rate, steps[j]["size"], dense.scales[j - first_scale, start:end])
            exponentiate(rate)
            for i, old in enumerate(fit[RATE, start:end]):
                rate[i] *= old
        else:
            copy(rate, fit[RATE, start:end])
        score_rows(posterior.rows, trial, start, end)
        ratio += gain(fit[LOSS, start:end], trial[LOSS, start:end])
        for j in range(*block):
            steps[j]["new_pull"] += dense_pull(dense, j, trial, start, end)

    ratio += log_prior(posterior, chain, chain.proposal)
    for j in range(*block):
        slope = steps[j]["new_pull"] + dot(dense.amounts[j], chain.slopes)
        ratio += log_hastings(steps[j], slope, chain.pace)
    chance = chance_of(ratio)
    accepted = rng.random() < chance
    for j in range(*block):
        adapt(steps[j], chance, chain.pace)
        if accepted:
            steps[j]["pull"] = steps[j]["new_pull"]
    if accepted:
        copy(chain.position, chain.proposal)
    return accepted


@kernel
def move_family(
    posterior: Posterior,
    directions: Directions,
    chain: Chain,
    fit: Floats,
    trial: Floats,
    k: int,
    rng: np.random.Generator,
) -> bool:
    """Step along every direction of family ``k`` in one pass, and accept each on its own.

    The other arguments are those of ``move_block``.
    """
    families, position, effect_prior = directions.families, chain.position, posterior.effect_prior
    codes, values = families.codes[k], families.values[k]
    start, end = families.bounds[k], families.bounds[k + 1]
    sizes, pulls, gains = chain.sums[0], chain.sums[1], chain.sums[2]

    # The effects' log-density is quadratic, so it gains the step times its mean slope at the ends.
    def along(j: int, point: Floats) -> tuple[float, float, float, float]:
        """Return the other log-priors, the slope of all, and the effects' slope and curvature."""
        density = slope = of_effects = precision = 0.0
        for entry in range(families.starts[j], families.starts[j + 1]):
            slot, amount = families.slots[entry], families.amounts[entry]
            own, own_slope = _prior(posterior, slot, point[slot])
            density, slope = density + own, slope + amount * own_slope
            of_effects += amount * effect_slope(effect_prior, chain.precision, point, slot)
            precision += amount * amount * effect_precision(effect_prior, chain.precision, slot)
        return density, slope + of_effects, of_effects, precision

    sum_by_level(values, fit[PULL], codes, pulls, start, end)
    copy(chain.proposal, position)
    for j in range(start, end):
        density, slope, of_effects, chain.steps[j]["precision"] = along(j, position)
        sizes[j] = propose(chain.steps[j], pulls[j] + slope, chain.pace, rng.standard_normal())
        gains[j], pulls[j] = sizes[j] * of_effects / 2 - density, 0.0
        for entry in range(families.starts[j], families.starts[j + 1]):
            chain.proposal[families.slots[entry]] += sizes[j] * families.amounts[entry]
    copy(trial[RESIDUAL], fit[RESIDUAL])
    copy(trial[RATE], fit[RATE])
    subtract_by_level(trial[RESIDUAL], values, codes, sizes)
    score_rows(posterior.rows, trial, np.intp(0), len(codes))
    for i in range(len(codes)):
        gains[codes[i]] += fit[LOSS, i] - trial[LOSS, i]
        pulls[codes[i]] += values[i] * trial[PULL, i]

    # The directions meet in the intercept's prior. So it steers none of them, and judges in turn.
    for j in range(start, end):
        density, slope, of_effects, _ = along(j, chain.proposal)
        ratio = gains[j] + density + sizes[j] * of_effects / 2
        ratio += log_hastings(chain.steps[j], pulls[j] + slope, chain.pace)
        shift = families.shares[j] * sizes[j]
        ratio += _prior(posterior, np.intp(0), position[0] + shift)[0]
        chance = chance_of(ratio - _prior(posterior, np.intp(0), position[0])[0])
        adapt(chain.steps[j], chance, chain.pace)
        gains[j] = rng.random() < chance
        if gains[j]:
            position[0] += shift
            for entry in range(families.starts[j], families.starts[j + 1]):
                position[families.slots[entry]] = chain.proposal[families.slots[entry]]
    for i in range(len(codes)):
        if not gains[codes[i]]:
            for part in range(len(fit)):
                trial[part, i] = fit[part, i]
    return True


@inline_kernel
def gain(before: Floats, after: Floats) -> float:
    """Return how far the rows' losses fall in all."""
    total = 0.0
    for i in range(len(before)):
        total += before[i] - after[i]
    return total
