"""From the weights to the likelihood that is fitted."""

import math
from dataclasses import replace

import numpy as np

from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.result import RobustAnalysis

MOST_PIECES = 64  # of a weighted row; finer than the standard error of 10,000 ratings
MOST_VALUES = 2_000_000  # of pieces by rows


def fitted_likelihood(response: Response, weighting: RobustAnalysis) -> Likelihood:
    """Return the published likelihood, adjusted unless the settings say otherwise."""
    rows, noise = weighting.rows, weighting.noise
    published = Likelihood(response, rows.weights, rows.predictive_weight, noise)
    if not weighting.settings.adjust:
        return published
    jitter = jitter_of(response, weighting) if noise.has_kink else None
    groups = {name: own.weights for name, own in weighting.groups.items()}
    return replace(
        published, power=weighting.power, jitter=jitter, scale=rows.scale, group_weights=groups
    )


def jitter_of(response: Response, weighting: RobustAnalysis) -> Floats | None:
    """Return shifts of shape (pieces, rows). A row that stands for many is cut into pieces."""
    if weighting.jitter is None:
        return None
    most = 1 if response.counts is None else response.counts.max()
    shifts = weighting.jitter.shifts(
        math.ceil(min(most, MOST_PIECES, MOST_VALUES / len(response.y)))
    )
    if response.lower is not None:
        shifts = np.clip(response.y + shifts, response.lower, response.upper) - response.y
    return shifts
