"""From the weights to the likelihood that is fitted."""

import math
from dataclasses import replace

import numpy as np

from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.likelihood import Likelihood
from bambi_pzy.core.linalg import serial_blas
from bambi_pzy.core.noise import NOISES, Noise
from bambi_pzy.core.response import Response
from bambi_pzy.core.weighting.problem import MOST_REPEATS, Problem
from bambi_pzy.core.weighting.result import Weighting

MOST_PIECES = 64  # of a weighted row; finer than the standard error of 10,000 ratings


@serial_blas()
def fitted_likelihood(problem: Problem, response: Response, weighting: Weighting) -> Likelihood:
    """Choose the noise, and unless the settings say otherwise, add the power and the jitter."""
    settings, rows = weighting.settings, weighting.rows
    noise = choose_noise(settings.noise, problem, response)
    published = Likelihood(response, rows.weights, rows.predictive_weight, noise)
    if not settings.adjust:
        return published
    # A power below 1 would shrink the variances of group effects.
    power = 1.0 if problem.groups else weighting.powers[noise.name]
    jitter = _jitter(response, weighting) if noise.degree == 1 else None
    return replace(published, power=power, jitter=jitter)


def choose_noise(setting: str, problem: Problem, response: Response) -> Noise:
    """Resolve ``"auto"``. Laplace noise turns its misfit into group variance or flat slopes."""
    is_sensitive = bool(problem.groups) or response.lower is not None
    return NOISES[("normal" if is_sensitive else "laplace") if setting == "auto" else setting]


def _jitter(response: Response, weighting: Weighting) -> Floats | None:
    """Return shifts of shape (pieces, rows). A row that stands for many is cut into pieces."""
    if weighting.jitter is None:
        return None
    most = 1 if response.counts is None else response.counts.max()
    shifts = weighting.jitter.shifts(
        math.ceil(min(most, MOST_PIECES, MOST_REPEATS / len(response.y)))
    )
    if response.lower is not None:
        shifts = np.clip(response.y + shifts, response.lower, response.upper) - response.y
    return shifts
