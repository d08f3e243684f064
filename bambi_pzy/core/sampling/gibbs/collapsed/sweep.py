"""The Gibbs sweep: for each block, the scales, then the coefficients, then the effects."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.loops import copy, dot, subtract, subtract_by_level
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block, reduce_response
from bambi_pzy.core.sampling.gibbs.collapsed.coefficients import draw_step
from bambi_pzy.core.sampling.gibbs.collapsed.effects import (
    Workspace,
    draw_effects,
    integrate_effects,
    set_residual,
)
from bambi_pzy.core.sampling.gibbs.collapsed.hyperprior import (
    Hyperprior,
    log_likelihood,
    set_precision,
    set_root,
)
from bambi_pzy.core.sampling.gibbs.collapsed.scales import update_scales
from bambi_pzy.core.sampling.gibbs.collapsed.shifts import Shifts, shift_effects
from bambi_pzy.core.sampling.gibbs.effect_prior import EffectPrior, squared_distance
from bambi_pzy.core.sampling.priors import FORM, LOCATION, SCALE, TAIL, symmetric_prior


class Posterior(NamedTuple):
    """The parts of a ``Regression`` that its blocks do not hold."""

    priors: Floats
    hyperprior: Hyperprior
    effect_prior: EffectPrior
    shifts: Shifts


class State(NamedTuple):
    """A chain's position."""

    coefficients: Floats
    scales: Floats  # as ``Hyperprior`` has them
    effects: Floats  # of all group terms, end to end
    precision: Floats  # (terms, terms): the inverse of their covariance, as the scales give it


class Trace(NamedTuple):
    """A chain's draws, along a leading axis."""

    coefficients: Floats
    scales: Floats
    effects: Floats
    roots: Floats  # of the effects' covariance
    lp: Floats


@kernel
def run_sweeps(
    posterior: Posterior,
    blocks: tuple[Block, ...],
    spaces: tuple[Workspace, ...],
    moves: tuple[np.ndarray, ...],
    sweeps: int,
    state: State,
    trace: Trace,
    rng: np.random.Generator,
    status: np.record,
) -> None:
    """Move a chain on, and fill a trace.

    Parameters
    ----------
    posterior : Posterior
    blocks, spaces, moves : tuple
        For each block: the chain's own copy, its workspace, and its records of ``MOVE``.
    sweeps : int
        How many make a draw.
    state : State
        The chain's position, which is updated.
    trace : Trace
        Its effects may have no columns.
    rng, status
        The chain's own.
    """
    coefficients, scales, effects, precision = state
    set_root(posterior.hyperprior, scales, spaces[0].root)
    set_precision(spaces[0].root, precision)
    for draw in range(len(trace.lp)):
        if status["stop"]:
            break
        step = trace.coefficients[draw]  # free until the draw is stored
        for turn in range(sweeps * len(blocks)):
            b = turn % len(blocks)
            block, work = blocks[b], spaces[b]
            if b == 0:
                shift_effects(posterior.shifts, posterior.effect_prior, precision, effects, rng)
            if len(blocks) > 1:
                reduce_response(block, effects)
            set_residual(block, work, coefficients)
            update_scales(block, work, moves[b], posterior.hyperprior, scales, rng)
            set_root(posterior.hyperprior, scales, work.root)
            set_precision(work.root, precision)
            noise = SIGMA_TO_SD * np.exp(scales[0])
            integrate_effects(block, work, noise, len(coefficients))
            draw_step(block, work, posterior.priors, coefficients, noise, step, rng)
            draw_effects(block, work, noise, step, effects, rng)
            subtract(coefficients, -1.0, step)
        copy(trace.coefficients[draw], coefficients)
        copy(trace.scales[draw], scales)
        copy(trace.effects[draw], effects[: trace.effects.shape[1]])
        for k in range(len(precision)):
            copy(trace.roots[draw, k], spaces[-1].root[k])
        trace.lp[draw] = _log_density(posterior, blocks[-1], spaces[-1], state)
        status["draws"] += 1


@kernel
def _log_density(posterior: Posterior, block: Block, work: Workspace, state: State) -> float:
    """Return the joint log-density, straight after a block's effects were drawn."""
    set_residual(block, work, state.coefficients)
    for k in range(len(block.members)):
        codes = block.codes[k, : block.bounds[k + 1]]
        subtract_by_level(work.between, block.table[k], codes, work.per_level)
    squares = dot(work.between, work.between) + dot(work.within, work.within)
    total = set_root(posterior.hyperprior, state.scales, work.root)
    total += log_likelihood(posterior.hyperprior, state.scales[0], squares)
    for j in range(len(state.coefficients)):
        prior = posterior.priors[j]
        deviation = state.coefficients[j] - prior[LOCATION]
        total += symmetric_prior(prior[FORM], deviation, prior[SCALE], prior[TAIL])[0]
    bounds = posterior.effect_prior.bounds
    for k in range(len(work.root)):
        total -= (bounds[k + 1] - bounds[k]) * np.log(work.root[k, k])
    return total - squared_distance(posterior.effect_prior, state.precision, state.effects) / 2
