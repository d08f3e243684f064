"""Blocks: sets of nested group terms, with the rows reduced to one for each level.

A block is updated jointly with the common coefficients, given the effects outside it. Nested
terms make one block. Crossed terms make several (Papaspiliopoulos, Roberts and Zanella, 2020).
"""

from typing import NamedTuple, Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.loops import (
    Codes,
    copy,
    dot,
    subtract,
    subtract_by_level,
    sum_by_level,
    triangular_factor,
)
from bambi_pzy.core.sampling.regression import GroupTerm, Regression


class Crossing(NamedTuple):
    """What it takes to reduce the response again after the effects outside a block have moved.

    Every array has one column for each row of the data, or none if the block holds every term.
    """

    y: Floats
    outside_values: Floats  # (terms outside, rows)
    outside_slots: Codes  # (terms outside, rows): positions in the vector of all effects
    units: Floats  # (terms, rows): the block's own columns, orthonormal within levels
    codes: Codes  # (terms, rows)
    basis: Floats  # (coefficients, rows): orthonormal, spanning the rest of the common columns
    remainder: Floats  # scratch


class Block(NamedTuple):
    """A least-squares problem equal to the data's, on ``levels + coefficients + 1`` rows.

    Its columns are the block's terms from finest to coarsest, the common columns and the response.
    Levels are numbered through all terms, and level ``i`` has row ``i`` of ``table``. That row is
    zero in the columns of finer terms.
    """

    members: Integers  # (terms,): their positions among all group terms
    bounds: Integers  # (terms + 1,): the first level of each term
    codes: Codes  # (terms, levels): the level of each term that a row lies in
    slots: Codes  # (levels,): positions in the vector of all effects
    widening: Floats  # (levels,): of the prior's variance, by the group's weight
    table: Floats  # (columns, levels): the variation between levels
    triangle: Floats  # (coefficients + 1, coefficients + 1): that within them, as R transposed
    crossing: Crossing

    def for_one_chain(self) -> Self:
        """Return a block with its own copy of what ``reduce_response`` writes to."""
        crossing = self.crossing._replace(remainder=self.crossing.remainder.copy())
        return self._replace(
            table=self.table.copy(), triangle=self.triangle.copy(), crossing=crossing
        )


def build_blocks(model: Regression) -> list[Block]:
    """Return blocks that together hold every group term; one block if there are none."""
    return [_reduce(model, members) for members in nested_chains(model.groups) or [[]]]


def nested_chains(groups: tuple[GroupTerm, ...]) -> list[list[int]]:
    """Cover the terms by longest chains in which each is nested in the next. Chains may overlap.

    The terms of one factor stay together, and in their order.
    """
    order = sorted(
        range(len(groups)), key=lambda k: -np.count_nonzero(np.bincount(groups[k].codes))
    )

    def comparable(first: int, second: int) -> bool:
        fine, coarse = (groups[k] for k in sorted((first, second), key=order.index))
        return np.array_equal(_parents(fine, coarse)[fine.codes], coarse.codes)

    chains: list[list[int]] = []
    for seed in order:
        if not any(seed in chain for chain in chains):
            chain = [seed]
            for k in order:
                if k != seed and all(comparable(k, member) for member in chain):
                    chain.append(k)
            chains.append(sorted(chain, key=order.index))
    return chains


def _parents(fine: GroupTerm, coarse: GroupTerm) -> Integers:
    """Return a coarse level that each fine level meets. Any will do for a level with no rows."""
    parents = np.zeros(fine.levels, dtype=np.intp)
    parents[fine.codes] = coarse.codes
    return parents


def _weighted_columns(model: Regression, terms: list[GroupTerm]) -> Floats:
    """Return the terms' values, the common columns and the response, times the root precision."""
    columns = np.empty((len(terms) + len(model.priors) + 1, len(model.y)))
    for k, term in enumerate(terms):
        columns[k] = term.values
    model.centring.columns(model.predictors, out=columns[len(terms) : -1])
    columns[-1] = model.y
    columns *= np.sqrt(model.weights)
    return columns


def _reduce(model: Regression, members: list[int]) -> Block:
    terms = [model.groups[k] for k in members]
    outside = [k for k in range(len(model.groups)) if k not in members]
    q, n, first_slot = len(terms), len(model.y), model.effect_bounds
    bounds = np.cumsum([0, *(term.levels for term in terms)])
    columns = _weighted_columns(model, terms)
    y = columns[-1, : n if outside else 0].copy()

    # Modified Gram-Schmidt, within the levels of one term after another.
    table = np.zeros((len(columns), bounds[-1]))
    row_codes, codes = np.zeros((q, n), np.uint32), np.zeros((q, bounds[-1]), np.uint32)
    slots, widening = np.zeros(bounds[-1], np.uint32), np.zeros(bounds[-1])
    for k, term in enumerate(terms):
        start, end = bounds[k : k + 2]
        row_codes[k] = start + term.codes
        slots[start:end] = first_slot[members[k]] + np.arange(term.levels)
        codes[k, start:end], widening[start:end] = np.arange(start, end), term.weights**-2.0
        for finer in range(k):
            codes[k, bounds[finer] : bounds[finer + 1]] = start + _parents(terms[finer], term)
        norms = np.sqrt(np.bincount(term.codes, columns[k] ** 2, term.levels))
        table[k, start:end] = norms
        columns[k] /= np.where(norms > 0, norms, np.inf)[term.codes]
        for c in range(k + 1, len(columns)):
            sum_by_level(columns[k], columns[c], row_codes[k], table[c], start, end)
            subtract_by_level(columns[c], columns[k], row_codes[k], table[c])

    kept, p = len(y), len(model.priors)
    basis, values = np.zeros((p, kept)), np.zeros((len(outside), kept))
    outside_slots = np.zeros((len(outside), kept), np.uint32)
    if outside:
        vectors = np.linalg.qr(columns[q:-1].T)[0].T
        basis[: len(vectors)] = vectors
        triangle = np.zeros((p + 1, p + 1))
        triangle[:, :p] = np.tril(columns[q:] @ basis.T)
        triangle[p, p] = np.linalg.norm(columns[-1] - triangle[p, :p] @ basis)
        for row, k in enumerate(outside):
            values[row] = np.sqrt(model.weights) * model.groups[k].values
            outside_slots[row] = first_slot[k] + model.groups[k].codes
    else:
        triangle = triangular_factor(columns[q:])
    units, row_codes = columns[:q, :kept].copy(), row_codes[:, :kept].copy()
    crossing = Crossing(y, values, outside_slots, units, row_codes, basis, np.empty(kept))
    own = np.array(members, dtype=np.intp)
    return Block(own, bounds, codes, slots, widening, table, triangle, crossing)


@kernel
def reduce_response(block: Block, effects: Floats) -> None:
    """Make the block's response the data's less the effects outside the block."""
    crossing, between, within = block.crossing, block.table[-1], block.triangle[-1]
    remainder = crossing.remainder
    copy(remainder, crossing.y)
    for k in range(len(crossing.outside_values)):
        subtract_by_level(remainder, crossing.outside_values[k], crossing.outside_slots[k], effects)
    for k in range(len(block.members)):
        unit, codes = crossing.units[k], crossing.codes[k]
        sum_by_level(unit, remainder, codes, between, block.bounds[k], block.bounds[k + 1])
        subtract_by_level(remainder, unit, codes, between)
    for j in range(len(crossing.basis)):
        within[j] = dot(remainder, crossing.basis[j])
        subtract(remainder, within[j], crossing.basis[j])
    within[-1] = np.sqrt(dot(remainder, remainder))
