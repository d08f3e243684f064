"""The few dense operations on ``(columns, rows)`` arrays that every fit repeats."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from threadpoolctl import ThreadpoolController

from bambi_pzy.core.numerics.arrays import Floats, Integers, block_rows, blocks
from bambi_pzy.core.numerics.compilation import kernel

FEWEST_FOR_BLAS = 24  # columns; with fewer, a compiled loop is quicker than a weighted copy


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


_blas_owner = Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: more do not pay on thin arrays, and spin on the chains' cores.

    The limit holds for the whole process, so only the first caller sets and lifts it. One that
    overlapped would take the limit for the usual number of threads, and restore that.
    """
    with ExitStack() as stack:
        if _blas_owner.acquire(blocking=False):
            stack.callback(_blas_owner.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


def squared_norms(columns: Floats) -> Floats:
    """Return the sum of squares of each row of a ``(columns, rows)`` array."""
    return np.einsum("ji,ji->i", columns, columns)


@kernel
def subtract_fit(y: Floats, coefficients: Floats, columns: Floats, residual: Floats) -> float:
    """Fill in ``y - coefficients @ columns``, and return the sum of its absolute values."""
    total = 0.0
    for start in range(0, len(y), 1024):
        block, values = residual[start : start + 1024], y[start : start + 1024]
        for i in range(len(block)):
            block[i] = values[i]
        for j in range(len(coefficients)):
            values, coefficient = columns[j, start : start + 1024], coefficients[j]
            for i in range(len(block)):
                block[i] -= coefficient * values[i]
        for i in range(len(block)):
            total += abs(block[i])
    return total


def gram(columns: Floats, weights: Floats) -> Floats:
    """Return ``X.T @ diag(weights) @ X`` for a ``(columns, rows)`` array."""
    total = np.zeros((len(columns), len(columns)))
    if len(columns) >= FEWEST_FOR_BLAS and weights.min(initial=0) >= 0:
        for rows in blocks(len(weights), block_rows(len(columns))):
            block = columns[:, rows] * np.sqrt(weights[rows])
            total += block @ block.T
        return total
    _add_gram(np.ascontiguousarray(columns), np.ascontiguousarray(weights), total)
    return total


@kernel
def _add_gram(columns: Floats, weights: Floats, total: Floats) -> None:
    p, n = columns.shape
    for start in range(0, n, 512):
        block = weights[start : start + 512]
        for j in range(p):
            first = columns[j, start : start + 512]
            for k in range(j + 1):
                second, product = columns[k, start : start + 512], 0.0
                for i in range(len(block)):
                    product += block[i] * first[i] * second[i]
                total[j, k] += product
                total[k, j] = total[j, k]


def whitening(columns: Floats) -> tuple[Floats, Floats]:
    """Return a map to orthonormal columns, and a map to the directions that have no data."""
    norms = np.sqrt(squared_norms(columns.T))
    norms[norms == 0] = 1.0
    _, values, vectors = np.linalg.svd(np.linalg.qr(columns.T / norms, mode="r"))
    rank = np.count_nonzero(values > 1e-11)
    return vectors[:rank] / norms / values[:rank, None], vectors[rank:] / norms


def inverse_root(products: Floats) -> Floats:
    """Return ``B`` with ``B.T @ products @ B`` the identity, as far as the rank allows."""
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(products / norms / norms[:, None])
    return vectors / norms[:, None] / np.sqrt(np.maximum(values, 1e-14))


def weighted_solve(columns: Floats, weights: Floats, right: Floats) -> Floats:
    """Solve ``XᵀWX b = right``. A ridge keeps a direction with no weight from moving."""
    matrix = gram(columns, weights)
    matrix.flat[:: len(matrix) + 1] += 1e-13 * matrix.trace() / max(len(matrix), 1) + 1e-300
    return np.linalg.solve(matrix, right)


def solve_sparse(matrix: sparse.sparray, right: Floats) -> Floats:
    """Solve a sparse, symmetric and positive system, with a ridge against rounding."""
    ridged = matrix + sparse.diags_array(1e-13 * matrix.diagonal() + 1e-300)
    return splu(ridged.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(right)


def level_columns(codes: Integers, values: Floats, levels: int) -> sparse.csr_array:
    """Return ``(levels, rows)`` with each row's value in the column of its level."""
    return sparse.csr_array((values, (codes, np.arange(len(codes)))), (levels, len(codes)))


def matrix_power(matrix: Floats, exponent: float, least: float = 0.0) -> Floats:
    """Raise a symmetric matrix to a power, having lifted its eigenvalues to at least ``least``."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, max(least, 1e-15 * values[-1])) ** exponent @ vectors.T
