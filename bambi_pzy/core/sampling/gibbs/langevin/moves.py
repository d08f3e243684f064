"""The three moves of a sweep: a block of dense directions, a family, and a group term's sd.

Each reads the rows' ``fit`` and writes ``trial``. It returns whether ``trial`` is now the fit.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.numerics.loops import copy, dot, subtract, subtract_by_level, sum_by_level
from bambi_pzy.core.numerics.special import exponentiate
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
    Shape,
    log_scale_prior,
    symmetric_prior,
)

CHUNK = 512  # rows, whose fit and trial stay in the processor's first cache


class Posterior(NamedTuple):
    """What the moves need of a ``Layout``."""

    rows: Rows
    counts: Floats  # (unknowns,): the likelihood has the factor exp(-counts @ position)
    sigma_slot: int  # where log sigma lies if it has a scale's prior, and otherwise -1
    sd_priors: Floats  # (group terms, 4)
    bounds: Integers  # (terms + 1,)


class Chain(NamedTuple):
    """One chain's state, with its room for a move."""

    position: Floats
    sds: Floats
    priors: Floats  # (unknowns, 4), given the sds
    precision: Floats  # (unknowns,): one over the sd squared for an effect, and otherwise 0
    steps: np.ndarray  # of STEP: for the sparse directions, the dense ones, and then the sds
    pace: np.record
    proposal: Floats  # (unknowns,)
    slopes: Floats  # (unknowns,)
    sums: Floats  # (3, sparse directions)
    column: Floats  # (rows,)


@inline_kernel
def _prior(posterior: Posterior, chain: Chain, slot: int, value: float) -> tuple[float, float]:
    """Return one unknown's log-prior, with its linear term of the likelihood, and their slope."""
    prior, count = chain.priors[slot], posterior.counts[slot]
    if slot == posterior.sigma_slot:
        density, slope = log_scale_prior(prior, value)
    else:
        deviation = value - prior[LOCATION]
        density, slope = symmetric_prior(prior[FORM], deviation, prior[SCALE], prior[TAIL])
    return density - count * value, slope - count


@kernel
def log_prior(posterior: Posterior, chain: Chain, position: Floats) -> float:
    """Return the sum of ``_prior`` over a position, and leave the slopes in ``chain.slopes``."""
    total = 0.0
    for slot in range(len(position)):
        density, chain.slopes[slot] = _prior(posterior, chain, slot, position[slot])
        total += density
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
        amounts, precision = dense.amounts[j], 0.0
        for slot in range(len(amounts)):
            precision += chain.precision[slot] * amounts[slot] ** 2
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
        ratio += _gain(fit[LOSS, start:end], trial[LOSS, start:end])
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
    families, position = directions.families, chain.position
    codes, values = families.codes[k], families.values[k]
    start, end = families.bounds[k], families.bounds[k + 1]
    sizes, pulls, gains = chain.sums[0], chain.sums[1], chain.sums[2]

    def along(j: int, size: float) -> tuple[float, float, float]:
        """Return the log-prior, its slope and its curvature, a distance along a direction."""
        density = slope = precision = 0.0
        for entry in range(families.starts[j], families.starts[j + 1]):
            slot, amount = families.slots[entry], families.amounts[entry]
            own, own_slope = _prior(posterior, chain, slot, position[slot] + size * amount)
            density, slope = density + own, slope + amount * own_slope
            precision += chain.precision[slot] * amount * amount
        return density, slope, precision

    sum_by_level(values, fit[PULL], codes, pulls, start, end)
    for j in range(start, end):
        density, slope, chain.steps[j]["precision"] = along(j, 0.0)
        sizes[j] = propose(chain.steps[j], pulls[j] + slope, chain.pace, rng.standard_normal())
        gains[j], pulls[j] = -density, 0.0
    copy(trial[RESIDUAL], fit[RESIDUAL])
    copy(trial[RATE], fit[RATE])
    subtract_by_level(trial[RESIDUAL], values, codes, sizes)
    score_rows(posterior.rows, trial, np.intp(0), len(codes))
    for i in range(len(codes)):
        gains[codes[i]] += fit[LOSS, i] - trial[LOSS, i]
        pulls[codes[i]] += values[i] * trial[PULL, i]

    # The directions meet in the intercept's prior. So it steers none of them, and judges in turn.
    for j in range(start, end):
        density, slope, _ = along(j, sizes[j])
        ratio = gains[j] + density + log_hastings(chain.steps[j], pulls[j] + slope, chain.pace)
        shift = families.shares[j] * sizes[j]
        ratio += _prior(posterior, chain, np.intp(0), position[0] + shift)[0]
        chance = chance_of(ratio - _prior(posterior, chain, np.intp(0), position[0])[0])
        adapt(chain.steps[j], chance, chain.pace)
        gains[j] = rng.random() < chance
        if gains[j]:
            position[0] += shift
            for entry in range(families.starts[j], families.starts[j + 1]):
                position[families.slots[entry]] += sizes[j] * families.amounts[entry]
    for i in range(len(codes)):
        if not gains[codes[i]]:
            for part in range(len(fit)):
                trial[part, i] = fit[part, i]
    return True


@kernel
def move_sd(
    posterior: Posterior,
    directions: Directions,
    chain: Chain,
    fit: Floats,
    trial: Floats,
    k: int,
    rng: np.random.Generator,
) -> bool:
    """Draw group term ``k``'s sd given its effects, and then stretch the two together.

    The first mixes where the rows pin the effects down, and the second where they do not: the
    interweaving of Yu and Meng (2011). The other arguments are those of ``move_block``.
    """
    prior, start, end = posterior.sd_priors[k], posterior.bounds[k], posterior.bounds[k + 1]
    if prior[FORM] == Shape.CONSTANT.value:
        return False
    effects, column = chain.position[start:end], chain.column
    sd = _sd_given_effects(prior, effects, chain.sds[k], rng)

    # Stretching by any factor, negative too, moves the rows along the term's own fitted values.
    for i in range(len(column)):
        column[i] = 0
    codes, values = directions.families.codes[k], directions.families.values[k]
    subtract_by_level(column, values, codes, chain.position[posterior.bounds[0] :])
    norm = 1e-300
    for i in range(len(column)):
        norm += directions.row_curvature[i] * column[i] ** 2
    step, norm = chain.steps[k - len(chain.sds)], np.sqrt(norm)

    def belief(stretch: float, pulls: Floats) -> tuple[float, float]:
        """Return the log-prior of a stretched sd, and the log-density's slope along the column."""
        log_stretch = np.log(abs(stretch))
        density, slope = log_scale_prior(prior, np.log(sd) + log_stretch)
        return density - log_stretch, ((slope - 1) / stretch - dot(column, pulls)) / norm

    before, slope = belief(1.0, fit[PULL])
    change = propose(step, slope, chain.pace, rng.standard_normal()) / norm
    copy(trial[RESIDUAL], fit[RESIDUAL])
    copy(trial[RATE], fit[RATE])
    subtract(trial[RESIDUAL], -change, column)
    score_rows(posterior.rows, trial, np.intp(0), len(column))
    after, slope = belief(1 + change, trial[PULL])
    ratio = _gain(fit[LOSS], trial[LOSS]) + after - before + log_hastings(step, slope, chain.pace)
    chance = chance_of(ratio)
    adapt(step, chance, chain.pace)
    accepted = rng.random() < chance
    stretch = 1 + change if accepted else 1.0
    chain.sds[k] = sd = sd * abs(stretch)
    for slot in range(start, end):
        chain.position[slot] *= stretch
        chain.priors[slot, SCALE], chain.precision[slot] = sd, 1 / (sd * sd)
    return accepted


@kernel
def _sd_given_effects(prior: Floats, effects: Floats, sd: float, rng: np.random.Generator) -> float:
    """Make a step of Neal's (2003) slice sampler on the log sd."""
    squares, old = dot(effects, effects), np.log(sd)

    def density(log_sd: float) -> float:
        likelihood = -len(effects) * log_sd - squares * np.exp(-2 * log_sd) / 2
        return likelihood + log_scale_prior(prior, log_sd)[0]

    width = 10 / np.sqrt(len(effects))  # 14 of the likelihood's sds
    level, low = density(old) - rng.standard_exponential(), old - width * rng.random()
    high = low + width
    while high - low > 1e-12:
        new = low + (high - low) * rng.random()
        if density(new) > level:
            return np.exp(new)
        low, high = (new, high) if new < old else (low, new)
    return sd


@inline_kernel
def _gain(before: Floats, after: Floats) -> float:
    total = 0.0
    for i in range(len(before)):
        total += before[i] - after[i]
    return total
