"""A Langevin step along one direction, and how warm-up tunes it.

In units of the conditional sd, the step is ``h · slope + √(h (2 - h)) · noise``. For a normal
posterior that is exact at any ``h`` (Cotter, Roberts, Stuart and White, 2013): an independent draw
at 1, and beyond 1 an anticorrelated one. The caller accepts or rejects it by the true density.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel

LONGEST = 1.45  # of h; more anticorrelation would help the means, and harm the tails
ACCEPTANCE = 0.7  # that h is tuned to; the best for Langevin steps is 0.57, and flat about there
MOST_DRIFT = 5.0  # sds; in a tail that falls faster than a normal's, more would overshoot

# One chain's record of one direction. The likelihood's curvature is `secant / squares`.
# From `root` on, the fields describe the step in hand. `pull` is the likelihood's slope.
STEP = np.dtype(
    [
        (name, float)
        for name in ("h", "secant", "squares", "root", "share", "drift", "size", "pull", "new_pull")
    ]
)
# What all steps of a sweep share. `gain` is how fast they adapt, and 0 once warm-up is over.
# While `climbing` to the mode, a step is judged by the density alone, and may be of any length.
PACE = np.dtype([("gain", float), ("jitter", float), ("climbing", float)])


def first_steps(curvature: Floats) -> np.ndarray:
    """Return records of ``STEP`` that trust a rough curvature as much as one step's."""
    steps = np.zeros(len(curvature), STEP)
    steps["h"], steps["secant"], steps["squares"] = 1, 1, 1 / np.maximum(curvature, 1e-200)
    return steps


@inline_kernel
def propose(
    step: np.record, prior_slope: float, precision: float, pace: np.record, noise: float
) -> float:
    """Return the size of a step, from its ``pull``, the priors' slope and curvature, and noise."""
    root, h = np.sqrt(step["secant"] / step["squares"] + precision), step["h"] * pace["jitter"]
    slope = (step["pull"] + prior_slope) / root
    drift = h * (slope if pace["climbing"] else min(max(slope, -MOST_DRIFT), MOST_DRIFT))
    step["root"], step["share"], step["drift"] = root, h, drift
    step["size"] = (drift + np.sqrt(h * (2 - h)) * noise) / root
    return step["size"]


@inline_kernel
def log_hastings(step: np.record, prior_slope: float, pace: np.record) -> float:
    """Return the log chance of the way back over that of the step, given its ``new_pull``."""
    if pace["climbing"]:
        return 0.0
    root, h = step["root"], step["share"]
    back = h * min(max((step["new_pull"] + prior_slope) / root, -MOST_DRIFT), MOST_DRIFT)
    size = step["size"] * root
    return ((size - step["drift"]) ** 2 - (size + back) ** 2) / (2 * h * (2 - h))


@inline_kernel
def chance_of(log_ratio: float) -> float:
    """Return the Metropolis chance of accepting. NaN has none."""
    return 1.0 if log_ratio >= 0 else np.exp(log_ratio) if log_ratio < 0 else 0.0


@inline_kernel
def adapt(step: np.record, chance: float, pace: np.record) -> None:
    """Tune ``h`` by Robbins and Monro's rule, and the curvature by the secant over the step."""
    if pace["gain"] > 0:
        step["h"] = min(step["h"] * (1 + pace["gain"] * (chance - ACCEPTANCE)), LONGEST)
        if chance > 0 and not pace["climbing"]:
            secant = step["secant"] + chance * (step["pull"] - step["new_pull"]) * step["size"]
            step["secant"] = max(secant, step["secant"] / 2)  # a truncated row need not be concave
            step["squares"] += chance * step["size"] ** 2
