"""A deterministic sample of rows that does not depend on their order or units."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, blocks, by_block, gram, squared_norms
from bambi_pzy.core.weighting.columns import Columns

ROWS_PER_LEVEL = 50


def sample_size(columns: int) -> int:
    """Return how many rows are enough to find the shape of a design."""
    return 4000 + 50 * columns


def survey(predictors: Floats, y: Floats) -> tuple[Columns, Integers]:
    """Summarise the columns, and choose rows to fit on: all of a small table, or else a sample.

    The sample is systematic along a score that ignores units, shifts and the order of columns.
    A row's chance rises as its factor level gets rarer, up to certainty.
    """
    n, size = len(y), sample_size(len(predictors))
    if n <= 1.25 * size:
        return Columns.of(predictors), np.arange(n)
    order = np.argsort(_score(predictors, y))
    chance = size / (n + np.pi)  # irrational, so that rounding never decides a pick
    rows = _systematic(order, np.full(n, chance))
    columns = Columns.of(predictors, rows)
    if not columns.continuous.all():
        rarity = _rarity(predictors, columns)[order]
        rows = _systematic(order, np.minimum(chance + ROWS_PER_LEVEL * rarity, 1))
    return columns, rows


def _score(predictors: Floats, y: Floats) -> Floats:
    """Return the response plus its fit on each predictor alone. Only equal rows tie."""
    mean, response = predictors.mean(axis=1, keepdims=True), y - y.mean()
    covariance, variance = np.zeros((2, len(predictors)))
    for rows in blocks(len(y)):
        centred = predictors[:, rows] - mean
        covariance += centred @ response[rows]
        variance += squared_norms(centred.T)
    slopes = covariance / np.where(variance > 0, variance, 1) / np.e
    return by_block(lambda rows: response[rows] + slopes @ (predictors[:, rows] - mean), len(y))


def _systematic(order: Integers, chances: Floats) -> Integers:
    """Pick a row each time the chances add up to one more, symmetrically about the middle."""
    total = np.cumsum(chances)
    half = np.floor(total[-1] / 2 - 0.5)
    marks = total[-1] / 2 + np.arange(-half - 0.5, half + 1)
    return np.sort(order[np.minimum(np.searchsorted(total, marks), len(order) - 1)])


def _rarity(predictors: Floats, columns: Columns) -> Floats:
    """Return the hat values of the discrete structure: one over a level's size, for one factor."""
    tied, n = ~columns.continuous, predictors.shape[1]

    def pattern(rows: slice) -> Floats:
        away = predictors[:, rows][tied] != columns.centre[tied, None]
        return np.vstack([np.ones(away.shape[1]), away])

    total = sum(gram(block, block[0]) for block in map(pattern, blocks(n)))
    values, vectors = np.linalg.eigh(total)
    basis = vectors[:, values > 1e-4].T / np.sqrt(values[values > 1e-4, None])
    return by_block(lambda rows: squared_norms(basis @ pattern(rows)), n)
