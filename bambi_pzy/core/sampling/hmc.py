"""Hamiltonian Monte Carlo for a target close to a standard normal.

The normal part of the motion is a rotation and is taken exactly; only the rest of the gradient
kicks the momentum. The kicks come from a blurred gradient, which allows longer steps than the true
one with its jumps. Any fixed rule for the kicks is reversible and keeps volume, so accepting by
the exact density leaves the posterior exact.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, kernel
from bambi_pzy.core.sampling.target import Scratch, Target, log_density

STATISTICS = (
    "lp",
    "energy",
    "energy_error",
    "acceptance_rate",
    "step_size",
    "n_steps",
    "diverging",
)
SHORTEST_PATH, LONGEST_PATH = 1.7, 2.4
MOST_STEPS = 200
LONGEST_STEP = 2 * LONGEST_PATH
MOST_STRAYS = 8  # passes over all rows that cost about as much as building a wider screen
DIVERGENCE = 1000.0


@kernel
def _blur_for(step: float) -> float:
    """Return the blur that suits a step, in posterior standard deviations.

    Once a single step is more than accurate enough the blur fades, and with none, one evaluation
    gives both the kick and the density.
    """
    return max(min(0.8 * step, 1.0, LONGEST_STEP - 0.3 - step), 0.0)


@kernel
def run_chain(
    target: Target,
    scratch: Scratch,
    state: Floats,
    step: float,
    target_accept: float,
    momenta: Floats,
    uniforms: Floats,
    positions: Floats,
    forces: Floats,
    statistics: Floats,
    signal: Integers,
) -> float:
    """Make one transition for each row of ``momenta``, and return the step size to use next.

    Parameters
    ----------
    state : ndarray of shape (5, dimensions)
        The chain's position, which is updated, and then room to work in.
    target_accept : float
        The acceptance rate to adapt the step size to, or 0 to keep it fixed.
    momenta, uniforms : ndarray of shape (draws, dimensions) and (draws, 3)
        All the randomness. The momenta are overwritten.
    positions, forces, statistics : ndarray
        Filled in, one row for each draw.
    signal : ndarray of shape (3,)
        The first entry counts the draws made. A nonzero second entry stops the chain. The third
        counts the warm-up paths that end beyond the screen; too many also stop it.
    """
    draws, d = momenta.shape
    here, force, z, new_force, unused = state[0], state[1], state[2], state[3], state[4]
    density = log_density(target, here, 0.0, unused, scratch)
    blur = _blur_for(step) * target.narrowest
    log_density(target, here, blur, force, scratch)
    mean_log_step = np.log(step)

    for draw in range(draws):
        if signal[1] or signal[2] > MOST_STRAYS:
            break
        path = SHORTEST_PATH + (LONGEST_PATH - SHORTEST_PATH) * uniforms[draw, 0]
        # An occasional short step lets a chain out of tails that are unlike a normal's.
        wanted = path / (step * (0.25 if uniforms[draw, 1] < 0.03 else 1 - 0.3 * uniforms[draw, 1]))
        steps = int(min(wanted + 1, MOST_STEPS))
        angle = path / max(steps, wanted)
        cos, sin = np.cos(angle), np.sin(angle)
        kick = sin / (1 + cos)

        before = -density
        for j in range(d):
            z[j], new_force[j] = here[j], force[j]
        for j in range(d):
            before += 0.5 * momenta[draw, j] * momenta[draw, j]
        proposed = density
        for _ in range(steps):
            for j in range(d):
                momentum = momenta[draw, j] + kick * (new_force[j] + z[j])
                momenta[draw, j] = cos * momentum - sin * z[j]
                z[j] = cos * z[j] + sin * momentum
            proposed = log_density(target, z, blur, new_force, scratch)
            for j in range(d):
                momenta[draw, j] += kick * (new_force[j] + z[j])
        if blur > 0:
            proposed = log_density(target, z, 0.0, unused, scratch)
        kinetic = 0.0
        for j in range(d):
            kinetic += 0.5 * momenta[draw, j] * momenta[draw, j]
        after = kinetic - proposed

        error = after - before if abs(after) < np.inf else np.inf
        acceptance = np.exp(-max(error, 0.0))
        energy = before
        if uniforms[draw, 2] < acceptance:
            density, energy = proposed, after
            for j in range(d):
                here[j], force[j] = z[j], new_force[j]
        for j in range(d):
            positions[draw, j], forces[draw, j] = here[j], force[j]
        statistics[draw, 0], statistics[draw, 1], statistics[draw, 2] = density, energy, error
        statistics[draw, 3], statistics[draw, 4], statistics[draw, 5] = acceptance, angle, steps
        # A path that merely ends inside a softened wall has a large error, but has not run away.
        statistics[draw, 6] = error == np.inf or min(error, kinetic) > DIVERGENCE
        signal[0] += 1

        if target_accept > 0:
            squares = 0.0
            for j in range(d - 1):
                squares += scratch.point[j] * scratch.point[j]
            signal[2] += target.screen.limit < np.sqrt(squares) < 1e20
            step *= np.exp(2 * (acceptance - target_accept) / np.sqrt(draw + 4.0))
            step = min(max(step, 1e-8), LONGEST_STEP)
            blur = _blur_for(step) * target.narrowest
            mean_log_step += (np.log(step) - mean_log_step) * 3 / (draw + 3.0)
    return np.exp(mean_log_step)
