"""The log-posterior and its gradient, on axes where it is close to a standard normal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bambi_pzy.core.arrays import Floats, Integers, kernel
from bambi_pzy.core.sampling.mode import MedianRegression, find_mode
from bambi_pzy.core.sampling.priors import (
    FORM,
    LOCATION,
    SCALE,
    TAIL,
    Shape,
    log_sigma_prior,
    symmetric_prior,
)
from bambi_pzy.core.sampling.screen import Screen, absolute_sum, build_screen


class Target(NamedTuple):
    """The posterior as a function of a position ``z``.

    The point ``shift + axes @ z`` holds the screen's ``u`` and then log sigma. The coefficients
    are ``centre + root @ u``. If sigma is a constant, the last entry is an idle standard normal.
    """

    screen: Screen
    centre: Floats
    root: Floats
    priors: Floats  # (columns + 1, 4), with sigma's last
    shift: Floats
    axes: Floats


def build_target(regression: MedianRegression) -> Target:
    """Place the axes at the mode."""
    mode = find_mode(regression)
    p = len(mode.step)
    is_constant = regression.sigma_prior.form == Shape.CONSTANT
    return Target(
        screen=build_screen(regression.design, mode.residual, mode.root),
        centre=regression.start + regression.basis @ mode.step,
        root=regression.basis @ mode.root,
        priors=np.vstack([regression.priors, regression.sigma_prior]),
        shift=np.append(np.zeros(p), 0 if is_constant else mode.log_sigma),
        axes=np.diag(np.append(np.ones(p), mode.log_sigma_sd)),
    )


def parameters(target: Target, positions: Floats) -> tuple[Floats, Floats]:
    """Turn positions of shape (..., columns + 1) into coefficients and sigma."""
    points = target.shift + positions @ target.axes.T
    form, value = target.priors[-1, [FORM, LOCATION]]
    last = points[..., -1]
    sigma = np.full_like(last, value) if form == Shape.CONSTANT else np.exp(last)
    return target.centre + points[..., :-1] @ target.root.T, sigma


@kernel
def log_density(
    target: Target,
    z: Floats,
    gradient: Floats,
    point: Floats,
    slope: Floats,
    gap: NDArray[np.float32],
    crossed: Integers,
) -> float:
    """Return the log-posterior at ``z`` and fill in its gradient. The last four are scratch."""
    axes, root, priors = target.axes, target.root, target.priors
    p, n = len(root), len(target.screen.residual)
    for j in range(p + 1):
        value = target.shift[j]
        for k in range(p + 1):
            value += axes[j, k] * z[k]
        point[j] = value

    total = absolute_sum(target.screen, point, slope, gap, crossed)
    if priors[p, FORM] == Shape.CONSTANT.value:
        rate = 1 / priors[p, LOCATION]
        density, slope[p] = -0.5 * point[p] * point[p], -point[p]
    else:
        rate = np.exp(-point[p])
        density, pull = log_sigma_prior(
            priors[p, FORM], priors[p, LOCATION], priors[p, SCALE], priors[p, TAIL], point[p]
        )
        density -= n * point[p]
        slope[p] = pull - n + total * rate
    density -= total * rate
    for j in range(p):
        slope[j] *= -rate

    for j in range(p):
        move = 0.0
        for k in range(p):
            move += root[j, k] * point[k]
        deviation = target.centre[j] - priors[j, LOCATION] + move
        value, pull = symmetric_prior(priors[j, FORM], deviation, priors[j, SCALE], priors[j, TAIL])
        density += value
        for k in range(p):
            slope[k] += root[j, k] * pull

    for k in range(p + 1):
        gradient[k] = 0
    for j in range(p + 1):
        pull = slope[j]
        for k in range(p + 1):
            gradient[k] += axes[j, k] * pull
    return density
