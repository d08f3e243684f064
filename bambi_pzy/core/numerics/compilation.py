"""The decorators that compile a kernel, and cache it."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit

# Numba ties a kernel's cache to its own file alone, and would keep stale code after a change to a
# kernel or constant that it takes from another. So the cache's name carries a digest of them all.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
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
