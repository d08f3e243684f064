"""One transition of Hamiltonian Monte Carlo, for a target close to a standard normal.

The normal part of the motion is a rotation and is taken exactly; only the rest of the gradient
kicks the momentum (split HMC). The kicks come from a smoothed gradient, which allows longer steps
than the true one with its jumps. Any fixed rule for the kicks is reversible and keeps volume, so
accepting by the exact density leaves the posterior exact.
"""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.sampling.hmc.target import Target, Workspace, evaluate

# A quarter turn, 1.57, makes a normal's draws independent. Somewhat more anticorrelates them.
SHORTEST_PATH, LONGEST_PATH = 1.7, 2.4
LONGEST_STEP = 2 * LONGEST_PATH  # so long that even with jitter every path is one step
MOST_STEPS = 200  # bounds the time of one draw
DIVERGENCE = 1000.0  # Stan's and PyMC's limit on the energy error

UNIFORMS = np.dtype([("path", float), ("step", float), ("accept", float)])
STATISTICS = np.dtype(
    [
        ("lp", float),
        ("energy", float),
        ("energy_error", float),
        ("acceptance_rate", float),
        ("step_size", float),
        ("n_steps", float),
        ("diverging", bool),
    ],
    align=True,
)


class State(NamedTuple):
    """A position, and the smoothed gradient of the log-density there."""

    position: Floats
    gradient: Floats


@kernel
def bandwidth_for(step: float) -> float:
    """Return the smoothing that suits a step, in posterior standard deviations.

    Once a single step is more than accurate enough the smoothing fades, and with none, one
    evaluation gives both the kick and the density.
    """
    return max(min(0.8 * step, 1.0, LONGEST_STEP - 0.3 - step), 0.0)


@inline_kernel
def transition(
    target: Target,
    workspace: Workspace,
    state: State,
    proposal: State,
    log_density: float,
    step: float,
    momentum: Floats,
    uniforms: np.record,
    statistics: np.record,
) -> bool:
    """Move ``state`` on by one draw. Return whether the target found the proposal costly.

    Parameters
    ----------
    state, proposal : State
        The chain, which is updated, and room for the path.
    log_density : float
        The exact log-density of ``state``.
    momentum, uniforms : ndarray of shape (dimensions,), and a record of ``UNIFORMS``
        All the randomness. The momentum is overwritten with that at the path's end.
    statistics : a record of ``STATISTICS``
        Filled in.
    """
    z, gradient = proposal
    d, bandwidth = len(z), bandwidth_for(step)
    path = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * uniforms["path"]
    # An occasional short step lets a chain out of tails that are unlike a normal's.
    jitter = 0.25 if uniforms["step"] < 0.03 else 1 - 0.3 * uniforms["step"]
    wanted = path / (step * jitter)
    steps = int(min(wanted + 1, MOST_STEPS))
    angle = path / max(steps, wanted)
    cos, sin = np.cos(angle), np.sin(angle)
    kick = sin / (1 + cos)

    before = _kinetic_energy(momentum) - log_density
    _assign(proposal, state)
    proposed, costly = log_density, False
    for _ in range(steps):
        for j in range(d):
            kicked = momentum[j] + kick * (gradient[j] + z[j])
            momentum[j] = cos * kicked - sin * z[j]
            z[j] = cos * z[j] + sin * kicked
        proposed, costly = evaluate(target, z, bandwidth, gradient, workspace)
        for j in range(d):
            momentum[j] += kick * (gradient[j] + z[j])
    if bandwidth > 0:
        proposed, costly = evaluate(target, z, 0.0, gradient[:0], workspace)
    kinetic = _kinetic_energy(momentum)
    after = kinetic - proposed

    error = after - before if abs(after) < np.inf else np.inf
    acceptance = np.exp(-max(error, 0.0))
    accepted = uniforms["accept"] < acceptance
    if accepted:
        _assign(state, proposal)
    statistics["lp"] = proposed if accepted else log_density
    statistics["energy"] = after if accepted else before
    statistics["energy_error"], statistics["acceptance_rate"] = error, acceptance
    statistics["step_size"], statistics["n_steps"] = angle, steps
    # A path that ends on a stretched ramp has a large error, but has not run away.
    statistics["diverging"] = error == np.inf or min(error, kinetic) > DIVERGENCE
    return costly


@inline_kernel
def _kinetic_energy(momentum: Floats) -> float:
    total = 0.0
    for j in range(len(momentum)):
        total += 0.5 * momentum[j] * momentum[j]
    return total


@inline_kernel
def _assign(state: State, source: State) -> None:
    for j in range(len(state.position)):
        state.position[j], state.gradient[j] = source.position[j], source.gradient[j]
