"""Warm-up and sampling of a median regression."""

import numpy as np

from bambi_pzy.core.sampling.adaptation import DRAWS_FOR_AN_AXIS, best_normal
from bambi_pzy.core.sampling.chains import Draws, Run
from bambi_pzy.core.sampling.hmc.chain import Chain, Trace
from bambi_pzy.core.sampling.hmc.mode import MedianRegression
from bambi_pzy.core.sampling.hmc.target import build_target, move_axes, parameters, widen_shortlist
from bambi_pzy.core.sampling.hmc.transition import STATISTICS
from bambi_pzy.core.sampling.regression import Regression

AXIS_WINDOWS = (0.1, 0.15, 0.3)  # shares of the warm-up; the rest tunes the step size alone


def sample_hamiltonian(model: Regression, rng: np.random.Generator, run: Run) -> Draws:
    """Draw from the posterior of Laplace noise, one sigma and common terms."""
    target = build_target(MedianRegression.of(model))
    d = len(target.shift)
    chains = [Chain(own, own.uniform(-2, 2, d)) for own in rng.spawn(run.chains)]

    with run.threads() as for_each_chain:

        def advance(count: int, accept: float) -> Trace:
            traces = for_each_chain(lambda c, own: chains[c].advance(target, count, accept, own))
            return Trace(*map(np.stack, zip(*traces, strict=True)))

        def warm_up(count: int) -> Trace:
            nonlocal target
            trace, factor = advance(count, run.target_accept), 1.0
            while any(chain.gave_up for chain in chains):
                factor *= 4
                target = widen_shortlist(target, factor)
                trace = advance(count, run.target_accept)
            return trace

        windows = [int(share * run.tune) for share in AXIS_WINDOWS]
        for window in windows:
            positions, gradients, _ = warm_up(window)
            if run.chains * window >= DRAWS_FOR_AN_AXIS * d:
                late = np.s_[:, window // 4 :]
                shift, axes = best_normal(positions[late], gradients[late])
                target = move_axes(target, shift, axes)
                for chain in chains:
                    chain.position = np.linalg.solve(axes, chain.position - shift)
        warm_up(run.tune - sum(windows))
        trace = advance(run.draws, 0.0)

    statistics = {name: trace.statistics[name].copy() for name in STATISTICS.names or ()}
    no_groups = np.empty((run.chains, run.draws, 0, 0))
    return Draws(*parameters(target, trace.positions), statistics, no_groups)
