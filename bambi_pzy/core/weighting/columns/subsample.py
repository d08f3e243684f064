"""A deterministic sample of rows that does not depend on their order or units."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks, by_block
from bambi_pzy.core.numerics.linalg import gram, matrix_power, squared_norms
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.summary import Columns

ROWS_PER_LEVEL = 50


def sample_size(columns: int) -> int:
    """Return how many rows are enough to find the shape of a design."""
    return 4000 + 50 * columns


def survey(predictors: Floats, y: Floats, counts: Floats | None = None) -> tuple[Columns, Integers]:
    """Summarise the columns, and choose rows to fit on: all of a small table, or else a sample.

    The sample is systematic along a score that ignores units, shifts and the order of columns.
    A row's chance rises with its count, and as its factor level gets rarer. It may be drawn as
    often as it is counted.
    """
    size, mass = sample_size(len(predictors)), 1.0 if counts is None else counts
    total = len(y) if counts is None else counts.sum()
    if total <= 1.25 * size:
        rows = np.repeat(np.arange(len(y)), copies_of(predictors, y, counts))
        return Columns.of(predictors, rows, counts), rows
    score = row_score(predictors, y)
    chance = mass * size / (total + np.pi)  # irrational, so that rounding never decides a pick
    rows = _draw(score, np.broadcast_to(chance, len(y)))
    columns = Columns.of(predictors, rows, counts)
    if not columns.continuous.all():
        rarity = _rarity(predictors, columns)
        rows = _draw(score, np.minimum(chance + ROWS_PER_LEVEL * rarity, mass))
    return columns, rows


def copies_of(predictors: Floats, y: Floats, counts: Floats | None) -> Integers:
    """Round counts to whole numbers, thinned to about the size of the table or of a sample."""
    if counts is None:
        return np.ones(len(y), dtype=np.intp)
    most = max(len(y), 1.25 * sample_size(len(predictors)))
    rows = _draw(row_score(predictors, y), counts * min(most / counts.sum(), 1))
    return np.bincount(rows, minlength=len(y))


def _draw(score: Floats, expected: Floats) -> Integers:
    """Return sorted positions, each about as often as is ``expected``."""
    if expected.max() < 1:
        return _systematic(score, expected)
    whole = np.floor(expected + 1e-9)
    rest = _draw(score, np.maximum(expected - whole, 0) * (1 - 1e-9))
    return np.sort(np.append(np.repeat(np.arange(len(score)), whole.astype(np.intp)), rest))


def row_score(predictors: Floats, y: Floats) -> Floats:
    """Return the response plus its fit on each predictor alone. Only equal rows tie."""
    mean, level = predictors.mean(axis=1, keepdims=True), y.mean()
    covariance, variance = np.zeros((2, len(predictors)))
    for rows in blocks(len(y)):
        centred = predictors[:, rows] - mean
        covariance += centred @ (y[rows] - level)
        variance += squared_norms(centred.T)
    slopes = covariance / np.where(variance > 0, variance, 1) / np.e
    return by_block(lambda rows: y[rows] - level + slopes @ (predictors[:, rows] - mean), len(y))


def _systematic(score: Floats, chances: Floats) -> Integers:
    """Go along the score, and pick a row each time the chances add up to one more.

    The picks are symmetric about the middle. Rows are counted into bins first, so that only the
    bins with a pick need sorting.
    """
    n, count = len(score), min(len(score) // 8, 2**17)
    low, high = np.quantile(score[:: n // 2000 + 1], [0.005, 0.995])

    def bins(rows: slice | Integers) -> Integers:
        share = (np.clip(score[rows], low, high) - low) / ((high - low) or 1)
        return (share * count).astype(np.intp)

    mass = np.zeros(count + 1)
    for block in blocks(n):
        np.add.at(mass, bins(block), chances[block])
    edges = np.cumsum(mass)
    half = np.floor(edges[-1] / 2 - 0.5)
    marks = edges[-1] / 2 + np.arange(-half - 0.5, half + 1)

    marked = np.zeros(count + 1, dtype=bool)
    marked[np.searchsorted(edges, marks)] = True
    rows = np.flatnonzero(np.concatenate([marked[bins(block)] for block in blocks(n)]))
    rows = rows[np.argsort(score[rows])]
    total = np.cumsum(chances[rows]) + np.cumsum(mass * ~marked)[bins(rows)]
    return np.sort(rows[np.minimum(np.searchsorted(total, marks), len(rows) - 1)])


def _rarity(predictors: Floats, columns: Columns) -> Floats:
    """Return the hat values of the discrete structure: one over a level's size, for one factor."""
    tied, n = ~columns.continuous, predictors.shape[1]
    if columns.are_sparse:
        ones = columns.pattern(predictors, tied)
        return Regressors(ones).hat(ones)

    def pattern(rows: slice) -> Floats:
        return columns.pattern(predictors[:, rows], tied)

    total = sum(gram(block, block[0]) for block in map(pattern, blocks(n)))
    basis = matrix_power(np.asarray(total), -0.5, 1e-4)
    return by_block(lambda rows: squared_norms(basis @ pattern(rows)), n)
