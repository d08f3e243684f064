"""Integrating a block's group effects out, and drawing them afterwards."""

from typing import NamedTuple, Self

import numpy as np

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
    root: Floats  # (all terms, all terms): of the effects' covariance, as ``set_root`` leaves it

    @classmethod
    def of(cls, block: Block, terms: int) -> Self:
        """Make room for a block of a model with so many group terms."""
        (width, levels), size = block.table.shape, len(block.triangle)
        shapes = [levels, size, (width, levels), (width, levels), levels, levels, levels]
        shapes += [(size, size), (size, size - 1), (terms, terms)]
        return cls(*map(np.zeros, shapes))


@kernel
def set_residual(block: Block, work: Workspace, coefficients: Floats) -> None:
    """Work out the block's response less the common columns' fit."""
    copy(work.between, block.table[-1])
    copy(work.within, block.triangle[-1])
    for j in range(len(coefficients)):
        subtract(work.between, coefficients[j], block.table[len(block.members) + j])
        subtract(work.within, coefficients[j], block.triangle[j])


@kernel
def integrate_effects(block: Block, work: Workspace, noise: float, common: int | np.intp) -> float:
    """Whiten the residual, and the first ``common`` common columns, of the block's effects.

    They are left in ``work.columns`` after the terms' columns, the residual last. Each term takes
    from them a share of their projection on its own column, level by level: the quasi-demeaning of
    Fuller and Battese (1973). Returns half the log-determinant of the covariance over that of the
    noise, whose sd is ``noise``.
    """
    # Times the root of their covariance, the terms' columns have independent standard effects.
    # They stay zero in the rows of coarser terms, as the root is an upper triangle.
    terms, last = len(block.members), len(block.members) + common
    for k in range(terms):
        own, loadings = work.columns[k, : block.bounds[k + 1]], work.root[:, block.members[k]]
        loading, column = loadings[block.members[k]], block.table[k]
        for level in range(len(own)):
            own[level] = loading * column[level]
        for finer in range(k):
            loading = loadings[block.members[finer]]
            if loading:
                subtract(own[: block.bounds[finer + 1]], -loading, block.table[finer])
    for c in range(terms, last):
        copy(work.columns[c], block.table[c])
    copy(work.columns[last], work.between)

    log_determinant, product, precision = 0.0, 1.0, 1 / noise**2
    for k in range(terms):
        start, end = block.bounds[k], block.bounds[k + 1]
        own, codes, widening = work.columns[k], block.codes[k, :end], block.widening[start:end]
        inflation, shrinkage = work.inflation[start:end], work.shrinkage[start:end]
        sum_by_level(own, own, codes, work.inflation, start, end)
        for level in range(len(inflation)):
            ratio = precision * widening[level]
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
    noise: float,
    step: Floats,
    effects: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw the block's effects, coarsest first, into ``work.per_level`` and ``effects``.

    ``step`` is how far the coefficients have moved since ``integrate_effects`` ran on all columns.
    """
    terms, standard = len(block.members), work.per_level
    for k in range(terms - 1, -1, -1):
        start, end = block.bounds[k], block.bounds[k + 1]
        pull = work.products[-1, start:end]
        for j in range(len(step)):
            subtract(pull, step[j], work.products[terms + j, start:end])
        for c in range(k + 1, terms):
            products, parents = work.products[c, start:end], block.codes[c, start:end]
            subtract_by_level(pull, products, parents, standard)
        for level in range(start, end):
            spread = np.sqrt(block.widening[level]) / work.inflation[level]
            mean = (spread / noise) ** 2 * pull[level - start]
            standard[level] = mean + spread * rng.standard_normal()

    for k in range(terms):
        own, loadings = standard[block.bounds[k] : block.bounds[k + 1]], work.root[block.members[k]]
        loading = loadings[block.members[k]]
        for level in range(len(own)):
            own[level] *= loading
        for coarser in range(k + 1, terms):
            loading = loadings[block.members[coarser]]
            if loading:
                subtract(own, -loading, standard[block.bounds[coarser] :])
    for level in range(len(standard)):
        effects[block.slots[level]] = standard[level]
