"""Updating sigma and the group sds, with a block's effects integrated out.

Each move is one step of the quantile slice sampler (Heiner, Johnson, Christensen and Dahl, 2024).
It is exact whatever its guide is, and nearly an independent draw when the guide is good.
"""

from itertools import combinations

import numpy as np

from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.loops import dot
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block
from bambi_pzy.core.sampling.gibbs.collapsed.effects import Workspace, integrate_effects
from bambi_pzy.core.sampling.priors import FORM, Shape, log_scale_prior

# A move changes the log of scale `first`. If `second` is another scale, it changes their log ratio
# instead, and keeps `first² + rate * second²`. Its guide is a Student-t with 2 degrees of freedom.
MOVE = np.dtype(
    [("first", np.intp), ("second", np.intp), ("rate", float), ("centre", float), ("width", float)]
)
RIDGE = -0.4  # two variances correlated below this are told apart poorly, and are traded directly
MOST_SHRINKS = 100  # by then the slice's bracket has closed on the current point


def first_moves(block: Block, priors: Floats, log_scales: Floats) -> np.ndarray:
    """Return one move for each of a block's free scales, loosely guided by a rough guess."""
    return np.array([(k, k, 0, log_scales[k], 1) for k in _free(block, priors)], dtype=MOVE)


def tuned_moves(block: Block, priors: Floats, log_scales: Floats) -> np.ndarray:
    """Return a block's moves, guided by warm-up draws of shape (scales, draws)."""

    def guide(values: Floats) -> tuple[float, float]:
        return float(np.median(values)), max(float(values.std()), 1e-9)

    free = _free(block, priors)
    moves = [(k, k, 0.0, *guide(log_scales[k])) for k in free]
    peak = log_scales.max(axis=1)
    variances = np.exp(2 * (log_scales - peak[:, None]))
    variances -= variances.mean(axis=1, keepdims=True)
    spread = variances.std(axis=1)
    for a, b in combinations(free, 2):
        if np.mean(variances[a] * variances[b]) < RIDGE * spread[a] * spread[b]:
            rate = spread[a] / spread[b] * np.exp(2 * (peak[a] - peak[b]))
            moves.append((a, b, rate, *guide(log_scales[a] - log_scales[b])))
    return np.array(moves, dtype=MOVE)


def _free(block: Block, priors: Floats) -> list[int]:
    return [k for k in (0, *block.scales) if priors[k, FORM] != Shape.CONSTANT]


@kernel
def log_scale_density(priors: Floats, log_scales: Floats, count: float, squares: float) -> float:
    """Return the scales' log-priors plus the log-likelihood of a residual sum of squares."""
    total = -count * log_scales[0] - 0.5 * squares * np.exp(-2 * log_scales[0]) / SIGMA_TO_SD**2
    for k in range(len(priors)):
        if priors[k, FORM] != Shape.CONSTANT.value:
            total += log_scale_prior(priors[k], log_scales[k])[0]
    return total


@kernel
def _log_marginal(
    block: Block, work: Workspace, priors: Floats, log_scales: Floats, count: float
) -> float:
    # A literal 0 would compile the callee a second time.
    log_determinant = integrate_effects(block, work, log_scales, np.intp(0))
    between = work.columns[len(block.scales)]
    squares = dot(work.within, work.within) + dot(between, between)
    return log_scale_density(priors, log_scales, count, squares) - log_determinant


@kernel
def update_scales(
    block: Block,
    work: Workspace,
    moves: np.ndarray,
    priors: Floats,
    count: float,
    log_scales: Floats,
    rng: np.random.Generator,
) -> None:
    """Make each move in turn, given the coefficients that ``set_residual`` was last run with.

    Parameters
    ----------
    block, work, rng
        The chain's own.
    moves : ndarray of ``MOVE``
    priors : ndarray of shape (scales, 4)
    count : float
        How many observations the rows amount to.
    log_scales : ndarray of shape (scales,)
        Sigma and then each group term's sd. It is updated.
    """
    density = _log_marginal(block, work, priors, log_scales, count)
    for move in moves:
        a, b = move["first"], move["second"]
        old_a, old_b = log_scales[a], log_scales[b]
        old = old_a if a == b else old_a - old_b

        # On (-1, 1), `quantile` is uniform under the guide, of density (1 - quantile²)^1.5.
        z = (old - move["centre"]) / move["width"]
        current, low, high = z / np.sqrt(2 + z * z), -1.0, 1.0
        level = density + 1.5 * np.log1p(z * z / 2) + np.log(rng.random())
        for _ in range(MOST_SHRINKS):
            quantile = low + (high - low) * rng.random()
            room = 1 - quantile * quantile
            new = move["centre"] + move["width"] * quantile * np.sqrt(2 / room)
            if a == b:
                log_scales[a] = new
            else:
                kept = (np.exp(2 * old) + move["rate"]) / (np.exp(2 * new) + move["rate"])
                log_scales[b] = old_b + np.log(kept) / 2
                log_scales[a] = log_scales[b] + new
            proposed = _log_marginal(block, work, priors, log_scales, count)
            if proposed - 1.5 * np.log(room) > level:
                density = proposed
                break
            log_scales[a], log_scales[b] = old_a, old_b
            low, high = (quantile, high) if quantile < current else (low, quantile)
