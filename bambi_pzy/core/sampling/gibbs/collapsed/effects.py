"""Integrating a block's group effects out, and drawing them afterwards."""

from typing import NamedTuple, Self

import numpy as np

from bambi_pzy.core.likelihood.noise import SIGMA_TO_SD
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.loops import copy, subtract, subtract_by_level, sum_by_level
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block

# Rounding must not take all of a projection away: a vanishing sigma would then seem to fit exactly.
ALMOST_ONE = 1 - 2e-15


class Workspace(NamedTuple):
    """One chain's scratch arrays for one block. Columns and levels are the block's."""

    between: Floats  # (levels,): the residual of the block's table from the common columns
    within: Floats  # (coefficients + 1,): the same for its triangle
    columns: Floats  # (columns, levels): the table as the effects are integrated out
    products: Floats  # (columns, levels): of each level's own column with the later ones
    inflation: Floats  # (levels,): each effect's prior sd over its conditional sd
    shrinkage: Floats  # (levels,)
    per_level: Floats  # (levels,)
    triangle: Floats  # (coefficients + 1, coefficients + 1)
    prior_rows: Floats  # (coefficients + 1, coefficients)

    @classmethod
    def of(cls, block: Block) -> Self:
        """Make room for a block."""
        (width, levels), size = block.table.shape, len(block.triangle)
        shapes = [levels, size, (width, levels), (width, levels), levels, levels, levels]
        return cls(*(np.zeros(shape) for shape in [*shapes, (size, size), (size, size - 1)]))


@kernel
def set_residual(block: Block, work: Workspace, coefficients: Floats) -> None:
    """Work out the block's response less the common columns' fit."""
    copy(work.between, block.table[-1])
    copy(work.within, block.triangle[-1])
    for j in range(len(coefficients)):
        subtract(work.between, coefficients[j], block.table[len(block.scales) + j])
        subtract(work.within, coefficients[j], block.triangle[j])


@kernel
def integrate_effects(
    block: Block, work: Workspace, log_scales: Floats, common: int | np.intp
) -> float:
    """Whiten the residual, and the first ``common`` common columns, of the block's effects.

    They are left in ``work.columns`` after the terms' columns, the residual last. Each term takes
    from them a share of their projection on its own column, level by level: the quasi-demeaning of
    Fuller and Battese (1973). Returns half the log-determinant of the covariance over ``s²``.
    """
    last = len(block.scales) + common
    for c in range(last):
        copy(work.columns[c], block.table[c])
    copy(work.columns[last], work.between)

    log_determinant, product = 0.0, 1.0
    for k in range(len(block.scales)):
        start, end = block.bounds[k], block.bounds[k + 1]
        ratio = np.exp(2 * (log_scales[block.scales[k]] - log_scales[0])) / SIGMA_TO_SD**2
        own, codes = work.columns[k], block.codes[k, :end]
        inflation, shrinkage = work.inflation[start:end], work.shrinkage[start:end]
        sum_by_level(own, own, codes, work.inflation, start, end)
        for level in range(len(inflation)):
            root = np.sqrt(1 + ratio * inflation[level])
            inflation[level], shrinkage[level] = root, ALMOST_ONE * ratio / (root * (1 + root))
        for level in range(len(inflation)):
            product *= inflation[level]
            if product > 1e100:  # a logarithm for each level would take most of the time
                log_determinant, product = log_determinant + np.log(product), 1.0
        for c in range(k + 1, last + 1):
            sum_by_level(own, work.columns[c], codes, work.products[c], start, end)
            products, share = work.products[c, start:end], work.per_level[start:end]
            for level in range(len(share)):
                share[level] = shrinkage[level] * products[level]
            subtract_by_level(work.columns[c], own, codes, work.per_level)
    return log_determinant + np.log(product)


@kernel
def draw_effects(
    block: Block,
    work: Workspace,
    log_scales: Floats,
    step: Floats,
    effects: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw the block's effects, coarsest first, into ``work.per_level`` and ``effects``.

    ``step`` is how far the coefficients have moved since ``integrate_effects`` ran on all columns.
    """
    terms, noise = len(block.scales), SIGMA_TO_SD * np.exp(log_scales[0])
    for k in range(terms - 1, -1, -1):
        start, end = block.bounds[k], block.bounds[k + 1]
        pull, sd = work.products[-1, start:end], np.exp(log_scales[block.scales[k]])
        for j in range(len(step)):
            subtract(pull, step[j], work.products[terms + j, start:end])
        for c in range(k + 1, terms):
            products, parents = work.products[c, start:end], block.codes[c, start:end]
            subtract_by_level(pull, products, parents, work.per_level)
        for level in range(start, end):
            spread = sd / work.inflation[level]
            mean = (spread / noise) ** 2 * pull[level - start]
            work.per_level[level] = mean + spread * rng.standard_normal()
            effects[block.slots[level]] = work.per_level[level]
