"""Array types and the few dense operations that every fit repeats.

Designs are held as ``(columns, rows)``, so that each pass runs along contiguous memory.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Integers = NDArray[np.intp]
type Mask = NDArray[np.bool_]

# Numba ties a kernel's cache to its own file alone, and would keep stale code after a change to a
# kernel or constant that it takes from another. So the cache's name carries a digest of them all.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += f"_{_DIGEST}"
    # Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
    fastmath = {"reassoc", "contract", "nsz"}
    return njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath, **options)(function)


allocating_kernel = partial(_compile, _nrt=True)
# These keep no reference counts, which would cost more than a small gradient.
kernel = partial(_compile, _nrt=False)
inline_kernel = partial(_compile, _nrt=False, forceinline=True)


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


def blocks(n: int, size: int = 8192) -> Iterator[slice]:
    """Split ``n`` rows into slices whose temporaries stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, n, size))


def by_block(function: Callable[[slice], Floats], n: int) -> Floats:
    """Compute one value for each of ``n`` rows, a block of rows at a time."""
    values = np.empty(n)
    for rows in blocks(n):
        values[rows] = function(rows)
    return values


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
