"""Orthogonal eliminations on ``(columns, rows)`` arrays.

None of them forms the normal equations, so they lose half as many digits as a Cholesky
factorisation would, and the columns may have any units.
"""

import numpy as np
from numpy.typing import NDArray

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel

type Codes = NDArray[np.uint32]  # unsigned, so that compiled loops need not look for negatives


@inline_kernel
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product over the length of ``first``."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inline_kernel
def subtract(target: Floats, multiple: float, source: Floats) -> None:
    """Take a multiple of ``source`` from ``target``, over the length of ``target``."""
    for i in range(len(target)):
        target[i] -= multiple * source[i]


@inline_kernel
def copy(target: Floats, source: Floats) -> None:
    """Copy ``source`` to the start of ``target``. It compiles far faster than slice assignment."""
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def sum_by_level(
    first: Floats, second: Floats, codes: Codes, sums: Floats, start: int, end: int
) -> None:
    """Set ``sums[start:end]`` to the inner products within levels, whose codes span it."""
    own = sums[start:end]
    for level in range(len(own)):
        own[level] = 0.0
    for i in range(len(codes)):
        sums[codes[i]] += first[i] * second[i]


@kernel
def subtract_by_level(column: Floats, values: Floats, codes: Codes, effects: Floats) -> None:
    """Take ``values * effects[codes]`` from a column."""
    for i in range(len(codes)):
        column[i] -= values[i] * effects[codes[i]]


@kernel
def fold_rows(triangle: Floats, columns: Floats, first: int | np.intp, rows: int) -> None:
    """Update a QR factor with more rows, by Householder reflections.

    Parameters
    ----------
    triangle : ndarray of shape (coefficients + 1, coefficients + 1)
        The transpose of R, with the response last. The residual's norm is not updated.
    columns : ndarray of shape (coefficients + 1, at least rows)
        The new rows, which are overwritten.
    first : int
        Column ``j`` is zero beyond its first ``first + j`` rows. This is 1 for a diagonal matrix,
        which takes a third of the work.
    """
    for j in range(len(triangle) - 1):
        used = min(first + j, rows)
        pivot, corner = columns[j, :used], triangle[j, j]
        norm = np.copysign(np.sqrt(corner * corner + dot(pivot, pivot)), corner)
        if norm == 0:
            continue
        head = corner + norm
        for c in range(j + 1, len(triangle)):
            multiple = (head * triangle[c, j] + dot(pivot, columns[c])) / (norm * head)
            triangle[c, j] -= multiple * head
            subtract(columns[c, :used], multiple, pivot)
        triangle[j, j] = -norm


def triangular_factor(columns: Floats) -> Floats:
    """Return a square lower triangle ``T`` with ``T @ T.T == columns @ columns.T``."""
    width, n = columns.shape
    step = max(2048, 8 * width)  # few enough rows to stay in the cache, and many more than R has
    factor = np.zeros((width, width))
    for start in range(0, n, step):
        factor = np.linalg.qr(np.hstack([factor, columns[:, start : start + step]]).T, "r").T
    return np.ascontiguousarray(factor)
