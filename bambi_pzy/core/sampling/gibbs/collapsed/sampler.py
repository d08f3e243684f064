"""Warm-up and sampling under normal noise."""

from itertools import pairwise
from typing import Any

import numpy as np

from bambi_pzy.core.sampling.adaptation import FEWEST_TO_TUNE, sweeps_per_draw
from bambi_pzy.core.sampling.chains import Draws, Run, gibbs_statistics
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import build_blocks
from bambi_pzy.core.sampling.gibbs.collapsed.diagonal import can_diagonalise, diagonalise
from bambi_pzy.core.sampling.gibbs.collapsed.effects import Workspace
from bambi_pzy.core.sampling.gibbs.collapsed.hyperprior import Hyperprior
from bambi_pzy.core.sampling.gibbs.collapsed.scales import first_moves, tuned_moves
from bambi_pzy.core.sampling.gibbs.collapsed.shifts import find_shifts
from bambi_pzy.core.sampling.gibbs.collapsed.start import least_squares, rough_log_scales
from bambi_pzy.core.sampling.gibbs.collapsed.sweep import Posterior, State, Trace, run_sweeps
from bambi_pzy.core.sampling.gibbs.effect_prior import EffectPrior
from bambi_pzy.core.sampling.regression import Regression

WINDOWS = (0.0, 0.05, 0.3, 1.0)  # shares of the warm-up at which the moves are tuned anew
MOST_CORRELATED = 0.5  # of a scale's draws; the other parameters then have far less


def sample_collapsed(model: Regression, rng: np.random.Generator, run: Run) -> Draws:
    """Draw from the posterior of normal noise and one sigma, with or without group terms."""
    sampled = model
    if can_diagonalise(model):
        sampled, origin, axes = diagonalise(model)
    trace = _run_chains(sampled, rng.spawn(run.chains), run)
    roots = trace.roots[..., : len(model.groups), : len(model.groups)]
    return Draws(
        coefficients=trace.coefficients if sampled is model else origin + trace.effects @ axes,
        scale_coefficients=trace.scales[..., :1],
        covariance=roots @ roots.mT,
        effects=tuple(trace.effects[..., a:b] for a, b in pairwise(model.effect_bounds)),
        statistics=gibbs_statistics(trace.lp),
    )


def _run_chains(model: Regression, rngs: list[np.random.Generator], run: Run) -> Trace:
    """Return the trace of all chains, with a leading axis for them."""
    blocks, effect_prior = build_blocks(model), EffectPrior.of(model)
    hyperprior, priors = (
        Hyperprior.of(model, effect_prior),
        np.array(model.priors, float, order="C"),
    )
    posterior = Posterior(priors, hyperprior, effect_prior, find_shifts(model, blocks))
    levels, square = len(effect_prior.terms), effect_prior.partners.shape
    coefficients, size = least_squares(blocks[0], model.count)
    guess = np.append(
        rough_log_scales(model, size), np.zeros(np.count_nonzero(hyperprior.partials))
    )
    free = np.isin(np.arange(len(guess)), hyperprior.free)
    starts = (guess + free * rng.uniform(-1, 1, len(guess)) for rng in rngs)
    states = [
        State(coefficients.copy(), start, np.zeros(levels), np.zeros(square)) for start in starts
    ]
    copies = [tuple(block.for_one_chain() for block in blocks) for _ in rngs]
    moves, sweeps = tuple(first_moves(block, hyperprior, guess) for block in blocks), 1

    with run.threads() as for_each_chain:

        def advance(count: int, sweeps: int, effects: int) -> Trace:
            shapes = (len(coefficients),), (len(guess),), (effects,), square, ()
            trace = Trace(*(np.empty((run.chains, count, *shape)) for shape in shapes))

            def fill(c: int, status: Any) -> None:
                spaces = tuple(Workspace.of(block, len(model.groups)) for block in blocks)
                own = Trace(*(a[c] for a in trace))
                run_sweeps(
                    posterior, copies[c], spaces, moves, sweeps, states[c], own, rngs[c], status
                )

            for_each_chain(fill)
            return trace

        for start, end in pairwise(int(share * run.tune) for share in WINDOWS):
            settled = advance(end - start, 1, 0).scales[:, (end - start) // 2 :]
            if end - start >= FEWEST_TO_TUNE:
                pooled = settled.reshape(-1, len(guess)).T
                moves = tuple(tuned_moves(block, hyperprior, pooled) for block in blocks)
                sweeps = sweeps_per_draw(settled[..., free], MOST_CORRELATED)
        return advance(run.draws, sweeps, levels)
