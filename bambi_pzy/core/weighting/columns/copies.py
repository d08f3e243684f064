"""One record that a table repeats by mistake, as a bad join or a default value does."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.weighting.constants import FEWEST_ROWS, SPIKE
from bambi_pzy.core.weighting.problem import Problem

DWARFS = 3  # times the rows at any other value of the predictors, which no design does


def repeated_record(problem: Problem, sample: Integers) -> Integers:
    """Return the positions of such copies, if there are any.

    Equal rows are usual with a factor or a rounded response, so they are a fault only if they dwarf
    every cell of the design. A censored row is no record of a value, and counts are meant.
    """
    sample = sample[problem.sides[sample] == 0]
    least = max(FEWEST_ROWS, int(SPIKE * len(sample)))
    if (
        problem.counts is not None
        or np.unique_counts(problem.y[sample]).counts.max(initial=0) < least
    ):
        return sample[:0]
    probe = np.sqrt(np.arange(len(problem.predictors)) + np.pi)
    cells = (problem.predictors[:, sample] * probe[:, None]).sum(axis=0)  # tie only if rows do
    _, first, which, counts = np.unique_all(cells + 1j * problem.y[sample])
    others = np.unique_counts(cells[which != counts.argmax()]).counts
    if (
        counts.max() < max(least, DWARFS * int(others.max(initial=0)))
        or len(others) < problem.fewest_rows
    ):
        return sample[:0]
    record = sample[first[counts.argmax()]]
    rows = np.flatnonzero((problem.y == problem.y[record]) & (problem.sides == 0))
    return rows[(problem.predictors[:, rows] == problem.predictors[:, [record]]).all(axis=0)]


def shares_of(copies: Integers, n: int) -> Floats:
    """Return how much each of ``n`` rows counts."""
    shares = np.ones(n)
    shares[copies] /= max(len(copies), 1)
    return shares
