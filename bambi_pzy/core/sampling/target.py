"""The log-posterior and its gradient, on axes where it is close to a standard normal."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Singles
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.linalg import subtract_fit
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
from bambi_pzy.core.sampling.smoothing import Smoothing, inverse_jumps, smoothed_sum, smoothing_for


class Target(NamedTuple):
    """The posterior as a function of a position ``z``.

    The point ``shift + axes @ z`` holds the screen's ``u`` and then log sigma. The coefficients
    are ``centre + root @ u``. If sigma is a constant, the last entry is an idle standard normal.
    """

    screen: Screen
    smoothing: Smoothing
    centre: Floats
    root: Floats
    priors: Floats  # (columns + 1, 4), with sigma's last
    total_count: float
    shift: Floats
    axes: Floats


def build_target(regression: MedianRegression) -> Target:
    """Place the axes at the mode."""
    mode = find_mode(regression)
    p = len(mode.step)
    is_constant = regression.sigma_prior.form == Shape.CONSTANT
    return _smoothed(
        build_screen(regression.regressors, mode.residual, mode.root),
        centre=regression.start + regression.basis @ mode.step,
        root=regression.basis @ mode.root,
        priors=np.vstack([regression.priors, regression.sigma_prior]),
        total_count=regression.count,
        shift=np.append(np.zeros(p), 0 if is_constant else mode.log_sigma),
        axes=np.diag(np.append(np.ones(p), mode.log_sigma_sd)),
    )


def move_axes(target: Target, shift: Floats, axes: Floats) -> Target:
    """Return the same posterior as a function of a new ``z``: the old is ``shift + axes @ z``."""
    screen, shift, axes = target.screen, target.shift + target.axes @ shift, target.axes @ axes
    turn, widths, _ = np.linalg.svd(axes[:-1])
    # The screen is quick only while u is close to a standard normal.
    if widths[-1] > 0.6 and widths[0] < 1.7 and shift[:-1] @ shift[:-1] < 1 + len(widths):
        smoothing = smoothing_for(screen, target.smoothing.inverse_jump, axes[:-1])
        return target._replace(smoothing=smoothing, shift=shift, axes=axes)

    residual, stretch = np.empty(len(screen.residual)), turn * widths
    subtract_fit(screen.residual, screen.root @ shift[:-1], screen.regressors, residual)
    return _smoothed(
        build_screen(screen.regressors, residual, screen.root @ stretch),
        centre=target.centre + target.root @ shift[:-1],
        root=target.root @ stretch,
        priors=target.priors,
        total_count=target.total_count,
        shift=np.append(np.zeros(len(widths)), shift[-1]),
        axes=np.vstack([turn.T @ axes[:-1] / widths[:, None], axes[-1]]),
    )


def widen_screen(target: Target, factor: float) -> Target:
    """Return the same target with a screen that reaches ``factor`` times as far as usual."""
    old = target.screen
    return _smoothed(build_screen(old.regressors, old.residual, old.root, factor), *target[2:])


def _smoothed(
    screen: Screen,
    centre: Floats,
    root: Floats,
    priors: Floats,
    total_count: float,
    shift: Floats,
    axes: Floats,
) -> Target:
    """Complete a target with the smoothing that suits a new screen."""
    jumps = inverse_jumps(screen, float(_sigma(priors, shift[-1])))
    return Target(
        screen,
        smoothing_for(screen, jumps, axes[:-1]),
        centre,
        root,
        priors,
        total_count,
        shift,
        axes,
    )


def _sigma(priors: Floats, last: Floats) -> Floats:
    form, value = priors[-1, [FORM, LOCATION]]
    return np.full_like(last, value) if form == Shape.CONSTANT else np.exp(last)


def parameters(target: Target, positions: Floats) -> tuple[Floats, Floats]:
    """Turn positions of shape (..., columns + 1) into coefficients and sigma."""
    points = target.shift + positions @ target.axes.T
    return target.centre + points[..., :-1] @ target.root.T, _sigma(target.priors, points[..., -1])


class Workspace(NamedTuple):
    """One chain's room for evaluating a target."""

    point: Floats
    slope: Floats
    gap: Singles
    crossed: Integers


def workspace_for(target: Target) -> Workspace:
    """Allocate the room that ``evaluate`` needs."""
    d, listed = len(target.shift), len(target.screen.reach)
    return Workspace(
        np.zeros(d), np.zeros(d), np.zeros(listed, np.float32), np.zeros(listed, np.intp)
    )


@kernel
def evaluate(
    target: Target, z: Floats, bandwidth: float, gradient: Floats, workspace: Workspace
) -> tuple[float, bool]:
    """Return the log-posterior at ``z``, and whether it was costly: a pass over all the rows.

    With a ``bandwidth`` of 0 the result is exact, and ``gradient`` may be empty if it is not
    wanted. Otherwise the value is rough, and the gradient that is filled in is smoothed.
    """
    point, slope, gap, crossed = workspace
    axes, root, priors = target.axes, target.root, target.priors
    p, n = len(root), target.total_count
    for j in range(p + 1):
        value = target.shift[j]
        for k in range(p + 1):
            value += axes[j, k] * z[k]
        point[j] = value

    slopes, costly = min(len(gradient), p), False
    if bandwidth > 0:
        total = smoothed_sum(target.screen, target.smoothing, point, bandwidth, slope[:p], gap)
    else:
        total, costly = absolute_sum(target.screen, point, slope[:slopes], gap, crossed)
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
    for j in range(slopes):
        slope[j] *= -rate

    for j in range(p):
        move = 0.0
        for k in range(p):
            move += root[j, k] * point[k]
        deviation = target.centre[j] - priors[j, LOCATION] + move
        value, pull = symmetric_prior(priors[j, FORM], deviation, priors[j, SCALE], priors[j, TAIL])
        density += value
        for k in range(slopes):
            slope[k] += root[j, k] * pull

    for k in range(len(gradient)):
        gradient[k] = 0
    for j in range(len(gradient)):
        pull = slope[j]
        for k in range(len(gradient)):
            gradient[k] += axes[j, k] * pull
    return density, costly
