"""Moves that add to one term's effects what they take from a crossed term's.

Where the rows fall into parts that share no level, such as pupils and teachers by school, each
part's mean can go to either term. The likelihood cannot tell, and blocks trade it only slowly.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block
from bambi_pzy.core.sampling.gibbs.effect_prior import EffectPrior, effect_precision, effect_slope
from bambi_pzy.core.sampling.regression import Regression


class Shifts(NamedTuple):
    """Directions in which the effects can move without changing any fitted value."""

    bounds: Integers  # (directions + 1,): where each direction's entries start
    slots: Integers  # (entries,): positions in the vector of all effects
    signs: Floats  # (entries,)


def find_shifts(model: Regression, blocks: list[Block]) -> Shifts:
    """Return a direction for each connected part of two terms that share a column but no block."""
    first_slot = model.effect_bounds
    owner = np.repeat(np.arange(len(model.groups)), np.diff(first_slot))
    sizes, slots, signs = [0], [np.zeros(0, np.intp)], [np.zeros(0)]
    for (a, first), (b, second) in combinations(enumerate(model.groups), 2):
        together = any({a, b} <= set(block.members) for block in blocks)
        if together or not np.array_equal(first.values, second.values):
            continue
        ends = first_slot[a] + first.codes, first_slot[b] + second.codes
        graph = sparse.coo_array((np.ones(len(model.y)), ends), shape=(len(owner), len(owner)))
        part, used = connected_components(graph, directed=False)[1], np.union1d(*ends)
        slots.append(used[np.argsort(part[used], kind="stable")])
        signs.append(np.where(owner[slots[-1]] == a, 1.0, -1.0))
        sizes.extend(np.unique(part[used], return_counts=True)[1])
    return Shifts(np.cumsum(sizes), np.concatenate(slots), np.concatenate(signs))


@kernel
def shift_effects(
    shifts: Shifts, prior: EffectPrior, precision: Floats, effects: Floats, rng: np.random.Generator
) -> None:
    """Draw the effects' position along each direction, on which only their priors have a say."""
    for direction in range(len(shifts.bounds) - 1):
        start, end = shifts.bounds[direction], shifts.bounds[direction + 1]
        curvature, slope = 0.0, 0.0
        for i in range(start, end):
            curvature += effect_precision(prior, precision, shifts.slots[i])
            slope += shifts.signs[i] * effect_slope(prior, precision, effects, shifts.slots[i])
        distance = slope / curvature + rng.standard_normal() / np.sqrt(curvature)
        for i in range(start, end):
            effects[shifts.slots[i]] += distance * shifts.signs[i]
