"""The jitter of a problem whose response is rounded."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.regressors import Regressors
from bambi_pzy.core.rounding import cells_of, even_places, is_rounded
from bambi_pzy.core.weighting.standardised import Standardised
from bambi_pzy.core.weighting.subsample import row_score


class Jitter(NamedTuple):
    """Each row's cell, of shape (2, rows), and its place there, from 0 to 1."""

    cells: Floats
    places: Floats

    def shifts(self, pieces: int = 1, rows: Integers | slice = slice(None)) -> Floats:
        """Return what to add to the response, as (pieces, rows). Pieces divide a cell evenly."""
        places = (np.arange(pieces)[:, None] + self.places[rows]) / pieces
        return places * self.cells[:, rows].sum(axis=0) - self.cells[0, rows]


def find_jitter(data: Standardised, sample: Integers) -> Jitter | None:
    """Return the jitter of a rounded response, in its own units, or else None."""
    problem, n = data.problem, len(data.y)
    values = problem.y if problem.with_offset is None else problem.with_offset
    exact = np.ones(n, dtype=bool) if problem.censoring is None else problem.censoring == 0
    if not is_rounded(values[sample[exact[sample]]]):
        return None
    y = data.y[sample]
    if np.abs(y - Regressors(data.design(sample)).project(y)).max() < 1e-9:
        return None  # jitter would pass for noise, where there is none

    # Rows are ordered by all that is known of them, so only rows that are equal can swap places.
    known = [np.bincount(g, problem.y)[g] / np.bincount(g)[g] for g in problem.factors]
    known += [] if problem.scale_predictors is None else list(problem.scale_predictors)
    order = row_score(
        np.vstack([problem.predictors, *known]) if known else problem.predictors, data.y
    )
    cells, places = np.zeros((2, n)), np.zeros(n)
    cells[:, exact] = cells_of(values[exact])
    places[exact] = even_places(values[exact], order[exact])
    return Jitter(cells, places)
