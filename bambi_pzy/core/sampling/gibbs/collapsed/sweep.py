"""The Gibbs sweep: for each block, the scales, then the coefficients, then the effects."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats, Integers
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
from bambi_pzy.core.sampling.gibbs.collapsed.scales import log_scale_density, update_scales
from bambi_pzy.core.sampling.gibbs.collapsed.shifts import Shifts, shift_effects
from bambi_pzy.core.sampling.priors import FORM, LOCATION, SCALE, TAIL, symmetric_prior


class Posterior(NamedTuple):
    """The parts of a ``Regression`` that its blocks do not hold."""

    observations: float  # its ``count``
    priors: Floats
    scale_priors: Floats
    effect_bounds: Integers
    shifts: Shifts


class State(NamedTuple):
    """A chain's position."""

    coefficients: Floats
    log_scales: Floats  # sigma, and then each group term's sd
    effects: Floats  # of all group terms, end to end


class Trace(NamedTuple):
    """A ``State`` for each draw, along a leading axis, with its log-density."""

    coefficients: Floats
    log_scales: Floats
    effects: Floats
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
    coefficients, log_scales, effects = state
    for draw in range(len(trace.lp)):
        if status["stop"]:
            break
        step = trace.coefficients[draw]  # free until the draw is stored
        for turn in range(sweeps * len(blocks)):
            b = turn % len(blocks)
            block, work = blocks[b], spaces[b]
            if b == 0:
                shift_effects(posterior.shifts, log_scales, effects, rng)
            if len(blocks) > 1:
                reduce_response(block, effects)
            set_residual(block, work, coefficients)
            update_scales(
                block,
                work,
                moves[b],
                posterior.scale_priors,
                posterior.observations,
                log_scales,
                rng,
            )
            integrate_effects(block, work, log_scales, len(coefficients))
            noise = SIGMA_TO_SD * np.exp(log_scales[0])
            draw_step(block, work, posterior.priors, coefficients, noise, step, rng)
            draw_effects(block, work, log_scales, step, effects, rng)
            subtract(coefficients, -1.0, step)
        copy(trace.coefficients[draw], coefficients)
        copy(trace.log_scales[draw], log_scales)
        copy(trace.effects[draw], effects[: trace.effects.shape[1]])
        trace.lp[draw] = _log_density(posterior, blocks[-1], spaces[-1], state)
        status["draws"] += 1


@kernel
def _log_density(posterior: Posterior, block: Block, work: Workspace, state: State) -> float:
    """Return the joint log-density, straight after a block's effects were drawn."""
    set_residual(block, work, state.coefficients)
    for k in range(len(block.scales)):
        codes = block.codes[k, : block.bounds[k + 1]]
        subtract_by_level(work.between, block.table[k], codes, work.per_level)
    squares = dot(work.between, work.between) + dot(work.within, work.within)
    total = log_scale_density(
        posterior.scale_priors, state.log_scales, posterior.observations, squares
    )
    for j in range(len(state.coefficients)):
        prior = posterior.priors[j]
        deviation = state.coefficients[j] - prior[LOCATION]
        total += symmetric_prior(prior[FORM], deviation, prior[SCALE], prior[TAIL])[0]
    for k in range(1, len(state.log_scales)):
        own = state.effects[posterior.effect_bounds[k - 1] : posterior.effect_bounds[k]]
        log_sd = state.log_scales[k]
        total -= len(own) * log_sd + 0.5 * dot(own, own) * np.exp(-2 * log_sd)
    return total
