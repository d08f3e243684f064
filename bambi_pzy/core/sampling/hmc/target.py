"""The log-posterior and its gradient, on axes where it is close to a standard normal."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Singles
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.linalg import subtract_fit
from bambi_pzy.core.sampling.hmc.mode import MedianRegression, find_mode
from bambi_pzy.core.sampling.hmc.shortlist import Shortlist, absolute_sum, build_shortlist
from bambi_pzy.core.sampling.hmc.smoothing import (
    Smoothing,
    inverse_jumps,
    smoothed_sum,
    smoothing_for,
)
from bambi_pzy.core.sampling.priors import (
    FORM,
    LOCATION,
    SCALE,
    TAIL,
    Shape,
    log_scale_prior,
    symmetric_prior,
)


class Target(NamedTuple):
    """The posterior as a function of a position ``z``.

    The point ``shift + axes @ z`` holds the shortlist's ``u`` and then log sigma. The coefficients
    are ``centre + root @ u``. If sigma is a constant, the last entry is an idle standard normal.
    """

    shortlist: Shortlist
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
    is_constant = regression.sigma_prior[FORM] == Shape.CONSTANT
    return _smoothed(
        build_shortlist(regression.regressors, mode.residual, mode.root, tilt=regression.tilt),
        centre=regression.start + regression.basis @ mode.step,
        root=regression.basis @ mode.root,
        priors=np.vstack([regression.priors, regression.sigma_prior]),
        total_count=regression.count,
        shift=np.append(np.zeros(p), 0 if is_constant else mode.log_sigma),
        axes=np.diag(np.append(np.ones(p), mode.log_sigma_sd)),
    )


def move_axes(target: Target, shift: Floats, axes: Floats) -> Target:
    """Return the same posterior as a function of a new ``z``: the old is ``shift + axes @ z``."""
    shortlist, shift, axes = (
        target.shortlist,
        target.shift + target.axes @ shift,
        target.axes @ axes,
    )
    turn, widths, _ = np.linalg.svd(axes[:-1])
    # The shortlist is quick only while u is close to a standard normal.
    if widths[-1] > 0.6 and widths[0] < 1.7 and shift[:-1] @ shift[:-1] < 1 + len(widths):
        smoothing = smoothing_for(shortlist, target.smoothing.inverse_jump, axes[:-1])
        return target._replace(smoothing=smoothing, shift=shift, axes=axes)

    residual, stretch = np.empty(len(shortlist.residual)), turn * widths
    subtract_fit(shortlist.residual, shortlist.root @ shift[:-1], shortlist.regressors, residual)
    return _smoothed(
        build_shortlist(
            shortlist.regressors, residual, shortlist.root @ stretch, tilt=shortlist.tilt
        ),
        centre=target.centre + target.root @ shift[:-1],
        root=target.root @ stretch,
        priors=target.priors,
        total_count=target.total_count,
        shift=np.append(np.zeros(len(widths)), shift[-1]),
        axes=np.vstack([turn.T @ axes[:-1] / widths[:, None], axes[-1]]),
    )


def widen_shortlist(target: Target, factor: float) -> Target:
    """Return the same target with a shortlist that reaches ``factor`` times as far as usual."""
    old = target.shortlist
    wider = build_shortlist(old.regressors, old.residual, old.root, factor, old.tilt)
    return _smoothed(wider, *target[2:])


def _smoothed(
    shortlist: Shortlist,
    centre: Floats,
    root: Floats,
    priors: Floats,
    total_count: float,
    shift: Floats,
    axes: Floats,
) -> Target:
    """Complete a target with the smoothing that suits a new shortlist."""
    jumps = inverse_jumps(shortlist, float(np.exp(_log_sigma(priors, shift[-1]))))
    return Target(
        shortlist,
        smoothing_for(shortlist, jumps, axes[:-1]),
        centre,
        root,
        priors,
        total_count,
        shift,
        axes,
    )


def _log_sigma(priors: Floats, last: Floats) -> Floats:
    form, value = priors[-1, [FORM, LOCATION]]
    return np.full_like(last, np.log(value)) if form == Shape.CONSTANT else last


def parameters(target: Target, positions: Floats) -> tuple[Floats, Floats]:
    """Turn positions of shape (..., columns + 1) into coefficients and log sigma."""
    points = target.shift + positions @ target.axes.T
    coefficients = target.centre + points[..., :-1] @ target.root.T
    return coefficients, _log_sigma(target.priors, points[..., -1:])


class Workspace(NamedTuple):
    """One chain's room for evaluating a target."""

    point: Floats
    slope: Floats
    gap: Singles
    crossed: Integers


def workspace_for(target: Target) -> Workspace:
    """Allocate the room that ``evaluate`` needs."""
    d, listed = len(target.shift), len(target.shortlist.reach)
    return Workspace(
        np.zeros(d), np.zeros(d), np.zeros(listed, np.float32), np.zeros(listed, np.intp)
    )


@kernel
def evaluate(
    target: Target, z: Floats, bandwidth: float, gradient: Floats, workspace: Workspace
) -> tuple[float, bool]:
    """Return the log-posterior at ``z``, and whether it was costly: a pass over all the rows.

    Parameters
    ----------
    target : Target
    z : ndarray of shape (columns + 1,)
    bandwidth : float
        At 0 the result is exact. Otherwise the value is rough, and the gradient is smoothed.
    gradient : ndarray of shape (columns + 1,)
        Filled in. At a bandwidth of 0 it may be empty, if it is not wanted.
    workspace : Workspace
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
        total = smoothed_sum(target.shortlist, target.smoothing, point, bandwidth, slope[:p], gap)
    else:
        total, costly = absolute_sum(target.shortlist, point, slope[:slopes], gap, crossed)
    if priors[p, FORM] == Shape.CONSTANT.value:
        rate = 1 / priors[p, LOCATION]
        density, slope[p] = -0.5 * point[p] * point[p], -point[p]
    else:
        rate = np.exp(-point[p])
        density, pull = log_scale_prior(priors[p], point[p])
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
