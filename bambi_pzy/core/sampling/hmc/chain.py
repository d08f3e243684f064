"""One chain: a run of transitions, with the step size adapted during warm-up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.sampling.hmc.target import Target, Workspace, evaluate, workspace_for
from bambi_pzy.core.sampling.hmc.transition import (
    LONGEST_STEP,
    STATISTICS,
    UNIFORMS,
    State,
    bandwidth_for,
    transition,
)

MOST_COSTLY = 8  # costly proposals that together take about as long as rebuilding the target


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
    gave_up: bool = False  # whether the last run stopped early because its proposals were costly

    def advance(self, target: Target, draws: int, target_accept: float, status: np.record) -> Trace:
        """Make the next draws. The step size adapts to ``target_accept``, unless that is 0."""
        d = len(self.position)
        momenta = self.rng.standard_normal((draws, d))
        uniforms = self.rng.random(draws * len(UNIFORMS.names or ())).view(UNIFORMS)
        trace = Trace(np.zeros((draws, d)), np.zeros((draws, d)), np.zeros(draws, STATISTICS))
        self.step, self.gave_up = _run(
            target,
            workspace_for(target),
            State(self.position, np.zeros(d)),
            State(np.zeros(d), np.zeros(d)),
            self.step,
            target_accept,
            momenta,
            uniforms,
            trace,
            status,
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
) -> tuple[float, bool]:
    """Make one transition for each row of ``momenta``, as ``transition`` describes.

    Return the step size to use next, and whether warm-up gave up.
    """
    position, gradient = state
    log_density, _ = evaluate(target, position, 0.0, gradient, workspace)
    evaluate(target, position, bandwidth_for(step), gradient, workspace)
    mean_log_step, costly = np.log(step), 0

    for draw in range(len(momenta)):
        if status["stop"] or costly > MOST_COSTLY:
            break
        momentum, own, statistics = momenta[draw], uniforms[draw], trace.statistics[draw]
        was_costly = transition(
            target, workspace, state, proposal, log_density, step, momentum, own, statistics
        )
        log_density = statistics["lp"]
        for j in range(len(position)):
            trace.positions[draw, j], trace.gradients[draw, j] = position[j], gradient[j]
        status["draws"] += 1

        if target_accept > 0:
            costly += was_costly
            # Robbins-Monro steps on the log step size, averaged with more weight on the latest.
            miss = statistics["acceptance_rate"] - target_accept
            step = min(max(step * np.exp(2 * miss / np.sqrt(draw + 4.0)), 1e-8), LONGEST_STEP)
            mean_log_step += (np.log(step) - mean_log_step) * 3 / (draw + 3.0)
    return np.exp(mean_log_step), costly > MOST_COSTLY
