"""Scoring the rows of groups that a fit has not seen, whose effects come from their prior.

One draw of such an effect for each posterior draw is too few: where groups differ by far more than
rows do, hardly any lands near a remote group, and its log score runs low. So it is integrated out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.linear import Rows
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.likelihood.rounding import GOLDEN
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.prediction.predictive import Predictive

NODES = 16  # for each draw; the draws' nodes interleave, so together they are a fine grid
MARGIN, FARTHEST = 6, 20  # sds of the effect: beyond the row, and the most for the row itself


class Unseen(NamedTuple):
    """Which ``levels`` of each group effect are new, and the draws of their ``covariance``."""

    levels: Sequence[Mask]
    covariance: Floats


def unseen_levels(
    codes: Integers, levels: int, counts: Floats | None = None, values: Floats | float = 1.0
) -> Mask:
    """Flag the levels with no row that is counted and has a nonzero value to multiply."""
    counted = np.ones(len(codes)) if counts is None else counts
    return np.bincount(codes, counted * (values != 0), levels) == 0


def log_density_in_new_groups(
    predictive: Predictive, rows: Rows, response: Response, unseen: Unseen
) -> Floats:
    """Return the log-density as (draws, rows), with the normal effects of new groups integrated.

    ``predictive`` must have those effects at zero. A row counted ``n`` times has one effect.
    """
    sd, far = _sd_of_new_effects(rows, unseen), predictive.far
    if not sd.any():
        return predictive.log_density(response)
    far_sd = _sd_of_new_effects(far.imputed, unseen) if far else sd

    # The effect is z sds. Its nodes are even in asinh about the z that fits the row, in units of
    # the noise: so they are dense where the integrand is sharp, and still span the whole prior.
    unit = np.where(sd > 0, sd, np.inf)
    fits = np.clip((response.y - predictive.mu) / unit, -FARTHEST, FARTHEST)
    noise = predictive.sigma / predictive.weights / np.sqrt(np.maximum(response.frequencies, 1))
    width = noise / (sd + noise / MARGIN)
    first, last = (np.arcsinh((side * (MARGIN + abs(fits)) - fits) / width) for side in (-1, 1))
    offsets = (np.arange(len(sd)) * GOLDEN % 1)[:, None]
    total, mass = np.full(sd.shape, -np.inf), np.zeros(sd.shape)
    for node in range(NODES):
        t = first + (last - first) * (node + offsets) / NODES
        z = fits + width * np.sinh(t)
        log_weight = np.log(width * np.cosh(t) * (last - first) / NODES) - z * z / 2
        moved = far and far._replace(mu=far.mu + z[:, far.positions] * far_sd)
        shifted = replace(predictive, mu=predictive.mu + z * sd, far=moved)
        np.logaddexp(total, shifted.log_density(response) + log_weight, out=total)
        mass += np.exp(log_weight)
    return total - np.log(mass.mean(axis=0))


def _sd_of_new_effects(rows: Rows, unseen: Unseen) -> Floats:
    """Return the sd that new groups add to ``mu``, as (draws, rows)."""
    pairs = zip(rows.groups, unseen.levels, strict=True)
    values = np.reshape([group.values * new[group.codes] for group, new in pairs], (-1, len(rows)))
    variances = np.einsum("dkj,ki,ji->di", unseen.covariance, values, values, optimize=True)
    return np.sqrt(np.maximum(variances, 0))
