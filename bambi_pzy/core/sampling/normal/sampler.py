"""Warm-up and sampling under normal noise, with the chains on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from threading import Event
from time import perf_counter

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.sampling.draws import Draws, gather, gibbs_statistics
from bambi_pzy.core.sampling.normal.blocks import Block, build_blocks
from bambi_pzy.core.sampling.normal.diagonal import can_diagonalise, diagonalise
from bambi_pzy.core.sampling.normal.effects import Workspace
from bambi_pzy.core.sampling.normal.gibbs import Posterior, State, Trace, run_sweeps
from bambi_pzy.core.sampling.normal.model import NormalRegression
from bambi_pzy.core.sampling.normal.scales import first_moves, tuned_moves
from bambi_pzy.core.sampling.normal.shifts import find_shifts
from bambi_pzy.core.sampling.normal.start import least_squares, rough_log_scales
from bambi_pzy.core.sampling.priors import FORM, Shape

WINDOWS = (0.0, 0.05, 0.3, 1.0)  # shares of the warm-up at which the moves are tuned anew
FEWEST_TO_TUNE = 20  # sweeps of a chain in a window; half are dropped as not yet settled
MOST_SWEEPS = 10  # a draw; bounds the time that a slowly mixing model takes unasked
CHUNK_SECONDS = 0.02  # calls grow to about this long, which is how soon Ctrl-C is seen


@dataclass
class _Chain:
    posterior: Posterior
    blocks: tuple[Block, ...]
    state: State
    rng: np.random.Generator
    done: int = 0
    chunk: int = 1

    def fill(self, trace: Trace, moves: tuple[np.ndarray, ...], sweeps: int, stop: Event) -> None:
        """Fill a trace in short calls. Where they are cut has no effect on the draws."""
        spaces, start = tuple(map(Workspace.of, self.blocks)), 0
        while start < len(trace.lp) and not stop.is_set():
            part, began = Trace(*(a[start : start + self.chunk] for a in trace)), perf_counter()
            run_sweeps(
                self.posterior, self.blocks, spaces, moves, sweeps, self.state, part, self.rng
            )
            start, self.done = start + len(part.lp), self.done + len(part.lp)
            pace = (perf_counter() - began) / len(part.lp)
            self.chunk = 1 + int(CHUNK_SECONDS / max(pace, 1e-7))


@serial_blas()
def sample_normal(
    model: NormalRegression,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int = 1,
    report: Callable[[float], None] = lambda share: None,
) -> Draws:
    """Draw from the posterior. ``report`` is told the share done, a few times a second."""
    sampled = model
    if can_diagonalise(model):
        sampled, origin, axes = diagonalise(model)
    trace = _run_chains(sampled, rng.spawn(chains), draws, tune, cores, report)
    scales = np.exp(trace.log_scales)
    return Draws(
        coefficients=trace.coefficients if sampled is model else origin + trace.effects @ axes,
        sigma=scales[..., 0].copy(),
        group_sds=tuple(scales[..., 1 + k].copy() for k in range(len(model.groups))),
        effects=tuple(trace.effects[..., a:b] for a, b in pairwise(model.effect_bounds)),
        statistics=gibbs_statistics(trace.lp),
    )


def _run_chains(
    model: NormalRegression,
    rngs: list[np.random.Generator],
    draws: int,
    tune: int,
    cores: int,
    report: Callable[[float], None],
) -> Trace:
    """Return the trace of all chains, with a leading axis for them."""
    blocks, priors, levels = build_blocks(model), model.scale_priors, model.effect_bounds[-1]
    posterior = Posterior(
        observations=float(model.count),
        priors=np.array(model.priors, float, order="C"),
        scale_priors=priors,
        effect_bounds=model.effect_bounds,
        shifts=find_shifts(model, blocks),
    )
    coefficients, size = least_squares(blocks[0], model.count)
    guess, free = rough_log_scales(model, size), priors[:, FORM] != Shape.CONSTANT
    chains = []
    for rng in rngs:
        log_scales = guess + free * rng.uniform(-1, 1, len(guess))
        state = State(coefficients.copy(), log_scales, np.zeros(levels))
        chains.append(_Chain(posterior, tuple(b.for_one_chain() for b in blocks), state, rng))
    moves, sweeps, stop = tuple(first_moves(block, priors, guess) for block in blocks), 1, Event()

    with ThreadPoolExecutor(cores) as pool:

        def advance(count: int, sweeps: int, effects: int) -> Trace:
            shapes = (len(coefficients),), (len(guess),), (effects,), ()
            trace = Trace(*(np.empty((len(chains), count, *shape)) for shape in shapes))
            jobs = [
                pool.submit(chain.fill, Trace(*(a[c] for a in trace)), moves, sweeps, stop)
                for c, chain in enumerate(chains)
            ]
            total = len(chains) * (tune + draws)
            gather(jobs, lambda: report(sum(chain.done for chain in chains) / total))
            return trace

        try:
            for start, end in pairwise(int(share * tune) for share in WINDOWS):
                settled = advance(end - start, 1, 0).log_scales[:, (end - start) // 2 :]
                if end - start >= FEWEST_TO_TUNE:
                    pooled = settled.reshape(-1, len(guess)).T
                    moves = tuple(tuned_moves(block, priors, pooled) for block in blocks)
                    sweeps = _sweeps_per_draw(settled[..., free])
            return advance(draws, sweeps, levels)
        finally:
            stop.set()  # so that Ctrl-C does not wait for the chains to finish


def _sweeps_per_draw(log_scales: Floats) -> int:
    """Return the least lag at which draws of shape (chains, draws, scales) correlate under 0.5.

    That makes about a third of the draws effective, or more.
    """
    variance = log_scales.var(axis=(0, 1))
    for lag in range(1, MOST_SWEEPS):
        change = log_scales[:, lag:] - log_scales[:, :-lag]
        if (np.mean(change**2, axis=(0, 1)) >= variance).all():
            return lag
    return MOST_SWEEPS
