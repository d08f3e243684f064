"""A rounded response: its jitter, and whether its scale is short."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.rounding import (
    GOLDEN,
    cells_of,
    even_places,
    is_rounded,
    short_scale,
)
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.regression.estimators import EXACT
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.subsample import row_score


class Jitter(NamedTuple):
    """Each row's cell, of shape (2, rows), and its place there, from 0 to 1."""

    cells: Floats
    places: Floats

    def shifts(self, pieces: int = 1) -> Floats:
        """Return what to add to the response, as (pieces, rows). Pieces divide a cell evenly."""
        places = (np.arange(pieces)[:, None] + self.places) / pieces
        return places * self.cells.sum(axis=0) - self.cells[0]

    def take(self, rows: Integers) -> Jitter:
        """Return that of some sorted rows. Each copy of a row has a place of its own."""
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return Jitter(self.cells[:, rows], (self.places[rows] + copy * GOLDEN) % 1)


def find_rounding(data: Standardised, sample: Integers) -> tuple[Jitter | None, Mask | np.bool_]:
    """Return the jitter of a rounded response, and which rows lie within its scale.

    None does unless the scale is short, and the response is neither censored nor truncated.
    """
    problem, n = data.problem, len(data.y)
    values = problem.y if problem.with_offset is None else problem.with_offset
    exact = problem.sides == 0
    rows = sample[exact[sample]]
    y = data.y[sample]
    if (
        not is_rounded(values[rows], np.diff(rows, prepend=-1) > 0)
        # Jitter would pass for noise where there is none.
        or np.abs(y - Regressors(data.design(sample)).project(y)).max() < EXACT
    ):
        return None, np.False_

    # Rows are ordered by all that is known of them, so only rows that are equal can swap places.
    known = [np.bincount(g, problem.y)[g] / np.bincount(g)[g] for g in problem.factors]
    known += [] if problem.scale_predictors is None else list(problem.scale_predictors)
    order = row_score(
        np.vstack([problem.predictors, *known]) if known else problem.predictors, data.y
    )
    cells, places = np.zeros((2, n)), np.zeros(n)
    cells[:, exact] = cells_of(values[exact], problem.frequencies[exact])
    places[exact] = even_places(values[exact], order[exact])
    if problem.is_latent or (ends := short_scale(values[sample])) is None:
        return Jitter(cells, places), np.False_
    return Jitter(cells, places), (values >= ends[0]) & (values <= ends[1])
