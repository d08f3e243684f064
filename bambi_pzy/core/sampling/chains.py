"""Running any sampler's chains on threads, and what they return."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bambi_pzy.core.likelihood.covariance import sds_of
from bambi_pzy.core.numerics.arrays import Floats

# A rejection undoes the anticorrelation of the draws. Up to here, avoiding them pays for the steps.
TARGET_ACCEPT = 0.93
# What a chain shares with the main thread: the draws that it has made, and a request to stop.
STATUS = np.dtype([("draws", np.intp), ("stop", np.intp)])

type Work = Callable[[int, Any], Any]  # of a chain's number, and its record of ``STATUS``


@dataclass(frozen=True)
class Run:
    """How much to sample.

    ``target_accept`` is for Hamiltonian paths. ``report`` is told the share done, ten times a
    second.
    """

    draws: int = 1000
    tune: int = 400  # the chains start near the mode, so more buys no better draws
    chains: int = 4
    cores: int = 1
    target_accept: float = TARGET_ACCEPT
    report: Callable[[float], None] = lambda share: None

    @contextmanager
    def threads(self) -> Iterator[Callable[[Work], list[Any]]]:
        """Yield a function that does some work for every chain, and returns the results."""
        status = np.zeros(self.chains, STATUS)

        def for_each_chain(work: Work) -> list[Any]:
            jobs = [pool.submit(work, *chain) for chain in enumerate(status)]
            while wait(jobs, timeout=0.1).not_done:
                self.report(min(status["draws"].mean() / (self.tune + self.draws), 1))
            return [job.result() for job in jobs]

        with ThreadPoolExecutor(self.cores) as pool:
            try:
                yield for_each_chain
            finally:
                status["stop"] = 1  # so that Ctrl-C does not wait for the chains to finish


@dataclass(frozen=True)
class Draws:
    """Draws from the posterior.

    Attributes
    ----------
    coefficients : ndarray of shape (chains, draws, coefficients)
    scale_coefficients : ndarray of shape (chains, draws, coefficients)
        Those of log sigma. Without a formula there is one, which is log sigma itself.
    statistics : dict of ndarray of shape (chains, draws)
        The sampler's own. ``lp`` is the log-density of what it samples, up to a constant.
    covariance : ndarray of shape (chains, draws, terms, terms)
        Of the effects of the columns that vary by group.
    effects : tuple of ndarray of shape (chains, draws, levels)
        One for each of those terms.
    """

    coefficients: Floats
    scale_coefficients: Floats
    statistics: dict[str, np.ndarray]
    covariance: Floats
    effects: tuple[Floats, ...] = ()

    @property
    def sigma(self) -> Floats:
        """The draws of a sigma that has no formula."""
        return np.exp(self.scale_coefficients[..., 0])

    @property
    def group_sds(self) -> tuple[Floats, ...]:
        """The draws of each group term's sd."""
        return tuple(np.moveaxis(sds_of(self.covariance), -1, 0).copy())


def gibbs_statistics(lp: Floats) -> dict[str, np.ndarray]:
    """Return a Gibbs sampler's statistics. It cannot diverge, but ArviZ looks for the flag.

    It has no momentum, so its energy is the potential alone. The BFMI is then ``2 (1 - r)`` for
    the energy's autocorrelation ``r``: 2 for independent draws, and low if the chain is slow.
    """
    return {"lp": lp, "energy": -lp, "diverging": np.zeros(lp.shape, dtype=bool)}
