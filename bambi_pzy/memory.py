"""A guard against results too large for the memory that this process may use."""

import gc
from collections.abc import Iterator
from pathlib import Path

import psutil

SMALL = 10**7  # bytes of results that always fit, and are ready too soon to need a progress bar
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each controller's name, in cgroups v2 and v1: its limit, its usage, and the parts of that
# which the kernel gives back before it kills. A file that is read twice becomes active.
CONTROLLERS = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def require_memory(draws: int, rows: int, arrays: int) -> int:
    """Return the bytes of some draws-by-rows arrays, or raise a ``MemoryError`` if too many."""
    needed = 8 * int(draws) * rows * arrays
    if lack := lacking_memory(needed):
        raise MemoryError(
            f"{draws:,} draws of {rows:,} rows {lack}. Use fewer draws, as in "
            "idata.isel(draw=slice(None, None, 100)), or fewer rows at a time, with data=."
        )
    return needed


def lacking_memory(needed: int) -> str | None:
    """Say what is needed and what is free, if that many bytes do not fit."""
    if needed <= SMALL or needed <= available_memory():
        return None
    gc.collect()  # trees hold cycles, so discarded predictions may still be taking the room
    if needed <= (available := available_memory()):
        return None
    return f"need {needed / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free"


def available_memory() -> int:
    """Return the bytes left on the machine, under ``ulimit`` or in a container: the fewest."""
    limits = [*_left_under_ulimit(), *_left_in_cgroups()] if psutil.LINUX else []
    return max(min([psutil.virtual_memory().available, *limits]), 0)


def _left_under_ulimit() -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    for resource, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield limit - size


def _left_in_cgroups() -> Iterator[int]:
    for line in _read(MEMBERSHIP).splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in CONTROLLERS:
            continue
        limit_file, usage_file, caches = CONTROLLERS[controller]
        own = Path(path.lstrip("/"))
        # Every ancestor's limit applies. A container sees its own group as the root.
        for folder in (CGROUPS / controller / group for group in (own, *own.parents)):
            limit, usage = _read(folder / limit_file), _read(folder / usage_file)
            if limit.isdigit() and usage.isdigit():
                statistics = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                cached = sum(int(statistics.get(name, 0)) for name in caches)
                yield int(limit) - int(usage) + cached


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # a group without this controller, or one that we may not see
        return ""
