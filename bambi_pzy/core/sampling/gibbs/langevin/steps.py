"""A Langevin step along one direction, and how warm-up tunes it.

In units of the conditional sd, the step is ``h · slope + √(h (2 - h)) · noise``. For a normal
posterior that is exact at any ``h`` (Cotter, Roberts, Stuart and White, 2013): an independent draw
at 1, and beyond 1 an anticorrelated one. The caller accepts or rejects it by the true density.
"""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel

LONGEST = 1.55  # of h; more anticorrelation would help the means, and harm the tails
ACCEPTANCE = 0.7  # that h is tuned to; the best for Langevin steps is 0.57, and flat about there
MOST_DRIFT = 5.0  # sds; in a tail that falls faster than a normal's, more would overshoot

# One chain's record of one direction. Its curvature is `secant / squares`, plus the `precision`
# that the effects' priors give it, which follows their sds. Of the step in hand, `slope`
# is the log-density's, and `pull` the likelihood's part of it.
_TUNED = "h", "secant", "squares"
_IN_HAND = "precision", "size", "slope", "new_slope", "pull", "new_pull"
STEP = np.dtype([(name, float) for name in _TUNED + _IN_HAND])
# What all steps of a sweep share. `gain` is how fast they adapt, and 0 once warm-up is over.
# While `climbing` to the mode, a step is judged by the density alone, and may be of any length.
PACE = np.dtype([("gain", float), ("jitter", float), ("climbing", float)])


def first_steps(curvature: Floats) -> np.ndarray:
    """Return records of ``STEP`` that trust a rough curvature as much as one step's."""
    steps = np.zeros(len(curvature), STEP)
    steps["h"], steps["secant"], steps["squares"] = 1, 1, 1 / np.maximum(curvature, 1e-200)
    return steps


@inline_kernel
def _moments(step: np.record, slope: float, pace: np.record) -> tuple[float, float]:
    """Return the mean and the sd of a step from a point where the log-density has a slope."""
    sd = 1 / np.sqrt(step["secant"] / step["squares"] + step["precision"])
    h, most = step["h"] * pace["jitter"], np.inf if pace["climbing"] else MOST_DRIFT
    return h * sd * min(max(slope * sd, -most), most), np.sqrt(h * (2 - h)) * sd


@inline_kernel
def propose(step: np.record, slope: float, pace: np.record, noise: float) -> float:
    """Return the size of a step, given its ``precision``, the slope and a standard normal."""
    mean, sd = _moments(step, slope, pace)
    step["slope"], step["size"] = slope, mean + sd * noise
    return step["size"]


@inline_kernel
def log_hastings(step: np.record, new_slope: float, pace: np.record) -> float:
    """Return the log chance of the way back over that of the step."""
    step["new_slope"] = new_slope
    if pace["climbing"]:
        return 0.0
    (ahead, sd), (back, _) = _moments(step, step["slope"], pace), _moments(step, new_slope, pace)
    return (((step["size"] - ahead) / sd) ** 2 - ((step["size"] + back) / sd) ** 2) / 2


@inline_kernel
def chance_of(log_ratio: float) -> float:
    """Return the Metropolis chance of accepting. NaN has none."""
    return 1.0 if log_ratio >= 0 else np.exp(log_ratio) if log_ratio < 0 else 0.0


@inline_kernel
def adapt(step: np.record, chance: float, pace: np.record) -> None:
    """Tune ``h`` by Robbins and Monro's rule, and the curvature by the secant over the step."""
    step["h"] = min(step["h"] * (1 + pace["gain"] * (chance - ACCEPTANCE)), LONGEST)
    if chance > 0 and pace["gain"] > 0 and not pace["climbing"]:
        size = step["size"]
        secant = (step["slope"] - step["new_slope"] - step["precision"] * size) * size
        # The density need not be concave, but the curvature must stay positive.
        step["secant"] = max(step["secant"] + chance * secant, step["secant"] / 2)
        step["squares"] += chance * size * size
