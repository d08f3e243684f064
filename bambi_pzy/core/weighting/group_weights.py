"""The weights of the groups: each is judged as a row is, by its distance from the others."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.linear import by_factor
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.weighting.pilot.remote import group_cutoff, group_law
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.settings import Settings

FEWEST_GROUPS = 8  # with fewer, one that stands apart cannot be told from a wide spread


class GroupWeights(NamedTuple):
    """The levels of one grouping factor.

    Attributes
    ----------
    weights : ndarray of shape (levels,)
    distances : ndarray of shape (levels,)
        Of each level's own estimate from the others. It is NaN where the pilot measured none.
    rows : ndarray of shape (levels,)
        How many each has.
    cutoff : float
        The distance at which weights begin to fall. It is infinite if they never do.
    """

    weights: Floats
    distances: Floats
    rows: Integers
    cutoff: float


def weigh_groups(
    problem: Problem, distances: dict[str, Floats], settings: Settings
) -> dict[str, GroupWeights]:
    """Return the weights of each factor's levels, given the pilot's distances by factor."""
    result = {}
    for name, members in by_factor(problem.groups).items():
        group = problem.groups[members[0]]
        rows = np.bincount(group.codes, minlength=group.levels)
        own = np.where(rows > 0, distances.get(name, np.nan), np.nan)
        is_judged = settings.is_adaptive and not settings.trust_leverage
        is_judged = is_judged and int(np.count_nonzero(own > 0)) >= FEWEST_GROUPS
        cutoff = group_cutoff(len(members), settings.k) if is_judged else np.inf
        result[name] = GroupWeights(group_law(np.nan_to_num(own), cutoff), own, rows, cutoff)
    return result
