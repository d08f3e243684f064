"""Hamiltonian Monte Carlo for a target close to a standard normal.

The normal part of the motion is a rotation and is taken exactly; only the rest of the gradient
kicks the momentum. On large tables one gradient then gives one independent draw.
"""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, kernel
from bambi_pzy.core.sampling.target import Target, log_density

STATISTICS = ("lp", "energy", "energy_error", "acceptance_rate", "step_size", "n_steps")
SHORTEST_PATH, LONGEST_PATH = 1.7, 2.4
MOST_STEPS = 200
DIVERGENCE = 1000.0


@kernel
def run_chain(
    target: Target,
    start: Floats,
    step: float,
    target_accept: float,
    momenta: Floats,
    uniforms: Floats,
    positions: Floats,
    gradients: Floats,
    statistics: Floats,
    signal: Integers,
) -> float:
    """Make one transition for each row of ``momenta``, and return the step size to use next.

    Parameters
    ----------
    target_accept : float
        The acceptance rate to adapt the step size to, or 0 to keep it fixed.
    momenta, uniforms : ndarray of shape (draws, dimensions) and (draws, 3)
        All the randomness. The momenta are overwritten.
    positions, gradients, statistics : ndarray
        Filled in, one row for each draw.
    signal : ndarray of shape (2,)
        The first entry counts the draws made. A nonzero second entry stops the chain.
    """
    draws, d = momenta.shape
    here, force, z, gradient = np.zeros(d), np.zeros(d), np.zeros(d), np.zeros(d)
    listed = len(target.screen.reach)
    point, slope = np.zeros(d), np.zeros(d)
    gap, crossed = np.zeros(listed, np.float32), np.zeros(listed, np.intp)
    for j in range(d):
        here[j] = start[j]
    density = log_density(target, here, force, point, slope, gap, crossed)
    mean_log_step = np.log(step)

    for draw in range(draws):
        if signal[1]:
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
            z[j], gradient[j] = here[j], force[j]
            before += 0.5 * momenta[draw, j] * momenta[draw, j]
        proposed = density
        for _ in range(steps):
            for j in range(d):
                momentum = momenta[draw, j] + kick * (gradient[j] + z[j])
                momenta[draw, j] = cos * momentum - sin * z[j]
                z[j] = cos * z[j] + sin * momentum
            proposed = log_density(target, z, gradient, point, slope, gap, crossed)
            for j in range(d):
                momenta[draw, j] += kick * (gradient[j] + z[j])
        after = -proposed
        for j in range(d):
            after += 0.5 * momenta[draw, j] * momenta[draw, j]

        error = after - before if abs(after) < np.inf else np.inf
        acceptance = np.exp(-max(error, 0.0))
        energy = before
        if uniforms[draw, 2] < acceptance:
            density, energy = proposed, after
            for j in range(d):
                here[j], force[j] = z[j], gradient[j]
        for j in range(d):
            positions[draw, j], gradients[draw, j] = here[j], force[j]
        statistics[draw, 0], statistics[draw, 1], statistics[draw, 2] = density, energy, error
        statistics[draw, 3], statistics[draw, 4], statistics[draw, 5] = acceptance, angle, steps
        signal[0] += 1

        if target_accept > 0:
            step *= np.exp(2 * (acceptance - target_accept) / np.sqrt(draw + 4.0))
            step = min(max(step, 1e-8), 1.5 * LONGEST_PATH)
            mean_log_step += (np.log(step) - mean_log_step) * 3 / (draw + 3.0)
    return np.exp(mean_log_step)
