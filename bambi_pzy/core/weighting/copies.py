"""One record that a table repeats by mistake, as a bad join or a default value does."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.weighting.problem import Problem

LEAST_COPIES, LEAST_SHARE = 10, 0.05  # of the rows; fewer hardly move sigma or an interval
DISTINCT = 0.9  # the share of the other rows that must differ, both in response and in predictors


def repeated_record(problem: Problem, sample: Integers) -> Integers:
    """Return the positions of such copies, if there are any.

    Equal rows are usual with a factor or a rounded response. They are a fault only where nothing
    else repeats. A censored row is no record of a value, and counts are given on purpose.
    """
    none, least = sample[:0], max(LEAST_COPIES, LEAST_SHARE * len(sample))
    sample = sample[problem.sides[sample] == 0]
    _, first, counts = np.unique(problem.y[sample], return_index=True, return_counts=True)
    if problem.counts is not None or counts.max() < least:
        return none
    record = sample[first[counts.argmax()]]
    tied = np.flatnonzero(problem.y == problem.y[record])
    others = problem.predictors[:, sample[problem.y[sample] != problem.y[record]]]
    distinct = min(len(counts) - 1, np.unique(others, axis=1).shape[1] if len(others) else 0)
    if distinct < max(DISTINCT * others.shape[1], problem.fewest_rows):
        return none
    _, which, sizes = np.unique(
        problem.predictors[:, tied], axis=1, return_inverse=True, return_counts=True
    )
    return tied[which == sizes.argmax()] if sizes.max() >= DISTINCT * len(tied) else none


def shares_of(copies: Integers, n: int) -> Floats:
    """Return how much each of ``n`` rows counts."""
    shares = np.ones(n)
    shares[copies] /= max(len(copies), 1)
    return shares
