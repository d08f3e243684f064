"""One chain: a run of transitions, with the step size adapted during warm-up."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.sampling.hmc import (
    LONGEST_STEP,
    STATISTICS,
    UNIFORMS,
    State,
    bandwidth_for,
    transition,
)
from bambi_pzy.core.sampling.target import Target, Workspace, evaluate, workspace_for

MOST_COSTLY = 8  # costly proposals that together take about as long as rebuilding the target

# Shared with the main thread: the draws made, a request to stop, and warm-up's costly proposals.
STATUS = np.dtype([("draws", np.intp), ("stop", np.intp), ("costly", np.intp)])


class Trace(NamedTuple):
    """Positions, smoothed gradients and records of ``STATISTICS``, one for each draw."""

    positions: Floats
    gradients: Floats
    statistics: np.ndarray


@dataclass
class Chain:
    """A chain between runs."""

    rng: np.random.Generator
    position: Floats
    step: float = 1.0
    status: np.void = field(default_factory=lambda: np.zeros(1, STATUS)[0])

    @property
    def gave_up(self) -> bool:
        """Whether the last run of warm-up stopped early because its proposals were costly."""
        return bool(self.status["costly"] > MOST_COSTLY)

    def advance(self, target: Target, draws: int, target_accept: float) -> Trace:
        """Make the next draws. The step size adapts to ``target_accept``, unless that is 0."""
        d = len(self.position)
        momenta = self.rng.standard_normal((draws, d))
        uniforms = self.rng.random(draws * len(UNIFORMS.names or ())).view(UNIFORMS)
        trace = Trace(np.zeros((draws, d)), np.zeros((draws, d)), np.zeros(draws, STATISTICS))
        self.status["costly"] = 0
        self.step = _run(
            target,
            workspace_for(target),
            State(self.position, np.zeros(d)),
            State(np.zeros(d), np.zeros(d)),
            self.step,
            target_accept,
            momenta,
            uniforms,
            trace,
            self.status,
        )
        return trace


@kernel
def _run(
    target: Target,
    workspace: Workspace,
    state: State,
    proposal: State,
    step: float,
    target_accept: float,
    momenta: Floats,
    uniforms: np.ndarray,
    trace: Trace,
    status: np.record,
) -> float:
    """Make one transition for each row of ``momenta``, and return the step size to use next."""
    position, gradient = state
    log_density, _ = evaluate(target, position, 0.0, gradient, workspace)
    evaluate(target, position, bandwidth_for(step), gradient, workspace)
    mean_log_step = np.log(step)

    for draw in range(len(momenta)):
        if status["stop"] or status["costly"] > MOST_COSTLY:
            break
        momentum, own, statistics = momenta[draw], uniforms[draw], trace.statistics[draw]
        costly = transition(
            target, workspace, state, proposal, log_density, step, momentum, own, statistics
        )
        log_density = statistics["lp"]
        for j in range(len(position)):
            trace.positions[draw, j], trace.gradients[draw, j] = position[j], gradient[j]
        status["draws"] += 1

        if target_accept > 0:
            status["costly"] += costly
            # Robbins-Monro steps on the log step size, averaged with more weight on the latest.
            miss = statistics["acceptance_rate"] - target_accept
            step = min(max(step * np.exp(2 * miss / np.sqrt(draw + 4.0)), 1e-8), LONGEST_STEP)
            mean_log_step += (np.log(step) - mean_log_step) * 3 / (draw + 3.0)
    return np.exp(mean_log_step)
