"""What the samplers return, and how they wait for it."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats


@dataclass(frozen=True)
class Draws:
    """Draws from the posterior.

    Attributes
    ----------
    coefficients : ndarray of shape (chains, draws, coefficients)
    sigma : ndarray of shape (chains, draws)
    statistics : dict of ndarray of shape (chains, draws)
        The sampler's own. ``lp`` is the log-density of what it samples, up to a constant.
    group_sds : tuple of ndarray of shape (chains, draws)
        One for each column that varies by group.
    effects : tuple of ndarray of shape (chains, draws, levels)
        Likewise.
    """

    coefficients: Floats
    sigma: Floats
    statistics: dict[str, np.ndarray]
    group_sds: tuple[Floats, ...] = ()
    effects: tuple[Floats, ...] = ()


def gibbs_statistics(lp: Floats) -> dict[str, np.ndarray]:
    """Return a Gibbs sampler's statistics. It cannot diverge, but ArviZ looks for the flag."""
    return {"lp": lp, "diverging": np.zeros(lp.shape, dtype=bool)}


def gather[T](jobs: list[Future[T]], report: Callable[[], None]) -> list[T]:
    """Return the results of chains on threads. Until then, ``report`` ten times a second."""
    while wait(jobs, timeout=0.1).not_done:
        report()
    return [job.result() for job in jobs]
