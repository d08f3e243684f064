"""The log-posterior and its gradient, on axes where it is close to a standard normal."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Singles, kernel, subtract_fit
from bambi_pzy.core.sampling.blur import blurred_sum, softness_of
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
    softness: Singles
    centre: Floats
    root: Floats
    priors: Floats  # (columns + 1, 4), with sigma's last
    shift: Floats
    axes: Floats
    narrowest: float = 1.0  # the least distance that u moves for a unit of z


def build_target(regression: MedianRegression) -> Target:
    """Place the axes at the mode."""
    mode = find_mode(regression)
    p = len(mode.step)
    is_constant = regression.sigma_prior.form == Shape.CONSTANT
    screen = build_screen(regression.design, mode.residual, mode.root)
    return Target(
        screen=screen,
        softness=softness_of(screen, np.exp(mode.log_sigma)),
        centre=regression.start + regression.basis @ mode.step,
        root=regression.basis @ mode.root,
        priors=np.vstack([regression.priors, regression.sigma_prior]),
        shift=np.append(np.zeros(p), 0 if is_constant else mode.log_sigma),
        axes=np.diag(np.append(np.ones(p), mode.log_sigma_sd)),
    )


def move_axes(target: Target, shift: Floats, axes: Floats) -> Target:
    """Return the same posterior as a function of a new ``z``: the old is ``shift + axes @ z``."""
    shift, axes = target.shift + target.axes @ shift, target.axes @ axes
    turn, widths, _ = np.linalg.svd(axes[:-1])
    close = widths[-1] > 0.6 and widths[0] < 1.7 and shift[:-1] @ shift[:-1] < 1 + len(widths)
    # A softened wall is stable only along axes not much wider than the one that sets the blur.
    if close and (widths[0] < 1.3 * widths[-1] or target.softness.min(initial=1) > 0.1):
        return target._replace(shift=shift, axes=axes, narrowest=float(widths[-1]))

    # The screen is quick, and the blur apt, only while u is close to a standard normal.
    screen, residual = target.screen, np.empty(len(target.screen.residual))
    subtract_fit(screen.residual, screen.root @ shift[:-1], screen.design, residual)
    screen = build_screen(screen.design, residual, screen.root @ turn * widths)
    return Target(
        screen=screen,
        softness=softness_of(screen, _typical_sigma(target._replace(shift=shift))),
        centre=target.centre + target.root @ shift[:-1],
        root=target.root @ turn * widths,
        priors=target.priors,
        shift=np.append(np.zeros(len(widths)), shift[-1]),
        axes=np.vstack([turn.T @ axes[:-1] / widths[:, None], axes[-1]]),
    )


def widen_screen(target: Target, factor: float) -> Target:
    """Return the same target with a screen that reaches ``factor`` times as far as usual."""
    screen = build_screen(target.screen.design, target.screen.residual, target.screen.root, factor)
    return target._replace(screen=screen, softness=softness_of(screen, _typical_sigma(target)))


def _typical_sigma(target: Target) -> float:
    return float(parameters(target, np.zeros(len(target.shift)))[1])


def parameters(target: Target, positions: Floats) -> tuple[Floats, Floats]:
    """Turn positions of shape (..., columns + 1) into coefficients and sigma."""
    points = target.shift + positions @ target.axes.T
    form, value = target.priors[-1, [FORM, LOCATION]]
    last = points[..., -1]
    sigma = np.full_like(last, value) if form == Shape.CONSTANT else np.exp(last)
    return target.centre + points[..., :-1] @ target.root.T, sigma


class Scratch(NamedTuple):
    """One chain's room for evaluating a target."""

    point: Floats
    slope: Floats
    gap: Singles
    crossed: Integers


def scratch_for(target: Target) -> Scratch:
    """Allocate the room that ``log_density`` needs."""
    d, listed = len(target.shift), len(target.screen.reach)
    return Scratch(
        np.zeros(d), np.zeros(d), np.zeros(listed, np.float32), np.zeros(listed, np.intp)
    )


@kernel
def log_density(
    target: Target, z: Floats, blur: float, gradient: Floats, scratch: Scratch
) -> float:
    """Return the log-posterior at ``z`` and fill in its gradient: exactly, if ``blur`` is 0."""
    point, slope, gap, crossed = scratch
    axes, root, priors = target.axes, target.root, target.priors
    p, n = len(root), len(target.screen.residual)
    for j in range(p + 1):
        value = target.shift[j]
        for k in range(p + 1):
            value += axes[j, k] * z[k]
        point[j] = value

    if blur > 0:
        total = blurred_sum(target.screen, target.softness, point, blur, slope, gap)
    else:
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
