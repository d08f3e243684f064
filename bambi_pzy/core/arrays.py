"""Array types, and passes over their rows in blocks.

Predictors are held as ``(columns, rows)``, so that each pass runs along contiguous memory.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Integers = NDArray[np.intp]
type Mask = NDArray[np.bool_]


def blocks(n: int, size: int = 8192) -> Iterator[slice]:
    """Split ``n`` rows into slices whose temporaries stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, n, size))


def by_block(function: Callable[[slice], Floats], n: int) -> Floats:
    """Compute one value for each of ``n`` rows, a block of rows at a time."""
    values = np.empty(n)
    for rows in blocks(n):
        values[rows] = function(rows)
    return values
