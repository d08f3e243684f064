"""Updating the scales, with a block's effects integrated out.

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
from bambi_pzy.core.sampling.gibbs.collapsed.hyperprior import Hyperprior, log_likelihood, set_root

# A move changes scale `first`. If `second` is another scale, it changes the log ratio of their
# sds instead, and keeps `first² + rate * second²`. Its guide is a Student-t(2).
MOVE = np.dtype(
    [("first", np.intp), ("second", np.intp), ("rate", float), ("centre", float), ("width", float)]
)
RIDGE = -0.4  # two variances correlated below this are told apart poorly, and are traded directly
MOST_SHRINKS = 100  # by then the slice's bracket has closed on the current point


def first_moves(block: Block, hyperprior: Hyperprior, scales: Floats) -> np.ndarray:
    """Return one move for each of a block's free scales, loosely guided by a rough guess."""
    return np.array([(k, k, 0, scales[k], 1) for k in _free(block, hyperprior)], dtype=MOVE)


def tuned_moves(block: Block, hyperprior: Hyperprior, scales: Floats) -> np.ndarray:
    """Return a block's moves, guided by warm-up draws of shape (scales, draws)."""

    def guide(values: Floats) -> tuple[float, float]:
        return float(np.median(values)), max(float(values.std()), 1e-9)

    free = _free(block, hyperprior)
    moves = [(k, k, 0.0, *guide(scales[k])) for k in free]
    peak = scales.max(axis=1)
    variances = np.exp(2 * (scales - peak[:, None]))
    variances -= variances.mean(axis=1, keepdims=True)
    spread = variances.std(axis=1)
    for a, b in combinations([k for k in free if k < len(hyperprior.priors)], 2):
        if np.mean(variances[a] * variances[b]) < RIDGE * spread[a] * spread[b]:
            rate = spread[a] / spread[b] * np.exp(2 * (peak[a] - peak[b]))
            moves.append((a, b, rate, *guide(scales[a] - scales[b])))
    return np.array(moves, dtype=MOVE)


def _free(block: Block, hyperprior: Hyperprior) -> list[int]:
    own = {0, *(1 + block.members), *hyperprior.partials[block.members].flat}
    return [k for k in hyperprior.free if k in own]


@kernel
def _log_marginal(block: Block, work: Workspace, hyperprior: Hyperprior, scales: Floats) -> float:
    total = set_root(hyperprior, scales, work.root)
    # A literal 0 would compile the callee a second time.
    total -= integrate_effects(block, work, SIGMA_TO_SD * np.exp(scales[0]), np.intp(0))
    between = work.columns[len(block.members)]
    squares = dot(work.within, work.within) + dot(between, between)
    return total + log_likelihood(hyperprior, scales[0], squares)


@kernel
def update_scales(
    block: Block,
    work: Workspace,
    moves: np.ndarray,
    hyperprior: Hyperprior,
    scales: Floats,
    rng: np.random.Generator,
) -> None:
    """Make each move in turn, given the coefficients that ``set_residual`` was last run with.

    Parameters
    ----------
    block, work, rng
        The chain's own.
    moves : ndarray of ``MOVE``
    hyperprior : Hyperprior
    scales : ndarray of shape (scales,)
        It is updated.
    """
    density = _log_marginal(block, work, hyperprior, scales)
    for move in moves:
        a, b = move["first"], move["second"]
        old_a, old_b = scales[a], scales[b]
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
                scales[a] = new
            else:
                kept = (np.exp(2 * old) + move["rate"]) / (np.exp(2 * new) + move["rate"])
                scales[b] = old_b + np.log(kept) / 2
                scales[a] = scales[b] + new
            proposed = _log_marginal(block, work, hyperprior, scales)
            if proposed - 1.5 * np.log(room) > level:
                density = proposed
                break
            scales[a], scales[b] = old_a, old_b
            low, high = (quantile, high) if quantile < current else (low, quantile)
