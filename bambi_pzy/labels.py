"""Which rows a plot or a report names, and what it calls them."""

from collections.abc import Hashable
from numbers import Integral

import numpy as np
import pandas as pd

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask

LONGEST = 28  # characters; with the numbers beside it, a name then fits in 100 columns


def row_names(table: pd.DataFrame, labels: Hashable | None) -> pd.Index:
    """Return what to call the rows: a column, or by default the index."""
    if labels is None:
        return table.index
    if not isinstance(labels, Hashable) or labels not in table.columns:
        raise ValueError(f"'labels' must name a column of the model's data, got {labels!r}.")
    return pd.Index(table[labels])


def top_rows(importance: Floats, eligible: Mask, count: int) -> Integers:
    """Return the positions of the ``count`` most important eligible rows."""
    if not isinstance(count, Integral) or count < 0:
        raise ValueError(f"'max_labels' must be a whole number, and not negative, got {count!r}.")
    rows = np.flatnonzero(eligible)
    return rows[np.argsort(-importance[rows], kind="stable")[:count]]


def shorten(name: object) -> str:
    """Return a name on one line. A long one loses its middle, as levels differ at the end."""
    text = ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    text = " ".join(text.split())
    half = LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half]}…{text[1 - half :]}"
