"""Array types, and passes over their rows in blocks.

Predictors are held as ``(columns, rows)``, so that each pass runs along contiguous memory.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Integers = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Matrix = Floats | sparse.csc_array  # sparse if it is mostly the columns of factors

BLOCK_ROWS, BLOCK_CELLS = 8192, 2**18  # the second bounds a block of a wide table, at 2 MB
FEWEST_SPARSE, SPARSE_SHARE = 50, 0.1  # about where the weights take as long either way


def blocks(n: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Split ``n`` rows into slices whose temporaries stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, n, size))


def block_rows(width: int) -> int:
    """Return the size of a block whose rows have ``width`` columns."""
    return min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)


def by_block(function: Callable[[slice], Floats], n: int, width: int = 1) -> Floats:
    """Compute one value for each of ``n`` rows of ``width`` columns, a block of rows at a time."""
    values = np.empty(n)
    for rows in blocks(n, block_rows(width)):
        values[rows] = function(rows)
    return values


def take_rows(columns: Floats, rows: slice | Integers) -> Floats:
    """Return some rows of ``(columns, rows)``, to be read only. Consecutive ones are not copied."""
    if isinstance(rows, slice):
        return columns[:, rows]
    if len(rows) and (np.diff(rows) == 1).all():
        return columns[:, rows[0] : rows[-1] + 1]
    return columns.take(rows, axis=1)  # indexing would transpose the copy, which is slow


def dense(matrix: Matrix) -> Floats:
    """Return a matrix as a plain array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray(order="C")


def suits_sparse(shares: Floats) -> bool:
    """Say whether columns with these shares of nonzero rows are quicker to work on as sparse."""
    return len(shares) >= FEWEST_SPARSE and bool(shares.mean() < SPARSE_SHARE)
