"""How every plot marks the kinds of row."""

import numpy as np
from matplotlib.axes import Axes

from bambi_pzy._bambi.design.design import Design
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.weighting.result import KINDS
from bambi_pzy.labels import top_rows
from bambi_pzy.plots.canvas import dots

MARKERS = ("o", "+", "s", "x")  # crossed if the row does not fit
COLOURS = ("0.5", "C1", "C2", "C3")  # C0 is for the fit
CENSORED = {1: "^", -1: "v"}  # they point to where the true value lies


def dots_by_kind(ax: Axes, x: Floats, y: Floats, design: Design) -> None:
    """Draw a point for each row. A censored row is a triangle in the colour of its kind."""
    kinds, censoring = design.weights.kind, design.response.censoring
    sides = np.zeros(len(x)) if censoring is None else censoring
    for kind, marker, colour in zip(KINDS, MARKERS, COLOURS, strict=True):
        own = kinds == kind
        for side, shape in ({0: marker} | CENSORED).items():
            rows = own & (sides == side)
            label = f"{kind}{', censored' * bool(side)} ({rows.sum():,})"
            dots(ax, x[rows], y[rows], shape, colour, label, hollow=True)


def rows_to_label(design: Design, count: int) -> Integers:
    """Return the positions of the lowest weights among the rows that are not regular."""
    return top_rows(-design.weights.weights, design.weights.kind != KINDS[0], count)
