"""The weights of the groups: each is judged as a row is, by its distance from the others."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from bambi_pzy.core.likelihood.linear import GroupEffect, by_factor
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, dense
from bambi_pzy.core.numerics.linalg import level_columns
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.pilot.remote import WIDENING, group_cutoff, group_law
from bambi_pzy.core.weighting.pilot.scale_fit import large_levels
from bambi_pzy.core.weighting.settings import Settings

FEWEST_GROUPS = 8  # with fewer, one that stands apart cannot be told from a wide spread
FEWEST_PEERS = 4  # in a stratum; a smaller one has no spread of its own once its median is taken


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
    data: Standardised, deviations: dict[str, Floats], settings: Settings
) -> dict[str, GroupWeights]:
    """Return the weights of each factor's levels, given the pilot's deviations by factor."""
    result, problem = {}, data.problem
    for name, members in by_factor(problem.groups).items():
        group = problem.groups[members[0]]
        rows = np.bincount(group.codes, minlength=group.levels)
        own = np.full(group.levels, np.nan)
        if name in deviations:
            own[rows > 0] = _distances(deviations[name][rows > 0], _strata(data, group, rows))
        is_judged = settings.is_adaptive and not settings.trust_leverage
        is_judged = is_judged and int(np.count_nonzero(own > 0)) >= FEWEST_GROUPS
        cutoff = group_cutoff(len(members), settings.k) if is_judged else np.inf
        result[name] = GroupWeights(group_law(np.nan_to_num(own), cutoff), own, rows, cutoff)
    return result


def _strata(data: Standardised, group: GroupEffect, rows: Integers) -> Mask:
    """Flag the groups in and out of each level that splits none, as (strata, groups with rows)."""
    _, levels = large_levels(data, data.problem.predictors, FEWEST_PEERS)
    members = level_columns(group.codes, 1 / rows[group.codes], group.levels)[rows > 0]
    shares = dense(levels @ members.T).round(9)
    strata = shares[np.isin(shares, (0, 1)).all(axis=1)] == 1
    strata = np.vstack([strata, ~strata])
    return np.asarray(strata[strata.sum(axis=1) >= FEWEST_PEERS])


def _distances(deviations: Floats, strata: Mask) -> Floats:
    """Return the least of each group's distances: among all groups, and within each stratum.

    Patients often differ more than controls do, and are not remote for that.
    """
    distances = np.linalg.norm(deviations, axis=1)
    for peers in strata:
        within = np.linalg.norm(deviations[peers] - np.median(deviations[peers], axis=0), axis=1)
        spread = np.median(within) / chdtri(deviations.shape[1], 0.5) ** 0.5
        spread = max(spread * (1 + WIDENING / len(within)), 1)
        distances[peers] = np.minimum(distances[peers], within / spread)
    return distances
