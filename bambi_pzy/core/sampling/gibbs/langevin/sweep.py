"""The sweep: each family, the effects' covariance, and then the dense directions in blocks."""

from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.covariance import LKJ_SHAPE, correlation_of, pairs_of, sds_of
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import kernel
from bambi_pzy.core.numerics.loops import copy, dot
from bambi_pzy.core.sampling.gibbs.langevin.covariance_moves import move_covariance
from bambi_pzy.core.sampling.gibbs.langevin.directions import Directions
from bambi_pzy.core.sampling.gibbs.langevin.moves import (
    Chain,
    Posterior,
    dense_pull,
    log_prior,
    move_block,
    move_family,
)
from bambi_pzy.core.sampling.gibbs.langevin.rows import LOSS
from bambi_pzy.core.sampling.priors import FORM, Shape, log_scale_prior

# This share of the sweeps take shorter steps, which let a chain out of tails unlike a normal's.
SHORTENED = 0.2


class Trace(NamedTuple):
    """One row for each draw. ``gradients``, along the dense directions, may have no columns."""

    positions: Floats
    covariances: Floats
    gradients: Floats
    lp: Floats

    @property
    def parameters(self) -> Floats:
        """The positions, the log sds and the correlations, side by side."""
        log_sds, correlation = np.log(sds_of(self.covariances)), correlation_of(self.covariances)
        return np.concatenate([self.positions, log_sds, pairs_of(correlation)], axis=-1)


class Schedule(NamedTuple):
    """How a run of draws is made."""

    sweeps: int  # a draw
    blocks: int  # that the dense directions are split into
    adapting: bool


@kernel
def run_sweeps(
    posterior: Posterior,
    directions: Directions,
    schedule: Schedule,
    chain: Chain,
    fits: Floats,
    trace: Trace,
    rng: np.random.Generator,
    status: np.record,
) -> None:
    """Move a chain on, and fill a trace.

    Parameters
    ----------
    posterior, directions, schedule
        Shared by all chains.
    chain, trace, rng, status
        The chain's own.
    fits : ndarray of shape (2, 5, rows)
        The fit at the chain's position, and room for another.
    """
    dense, n, d, now = directions.dense, fits.shape[2], len(directions.dense.means), 0
    steps, blocks = chain.steps[chain.sums.shape[1] :], schedule.blocks
    # If one block is all that moves the rows, it leaves its own pulls up to date.
    is_alone = blocks == 1 and len(directions.families.codes) == 0
    for draw in range(len(trace.lp)):
        if status["stop"]:
            break
        chain.pace["gain"] = schedule.adapting / np.sqrt(1 + draw / 4)
        for _ in range(schedule.sweeps):
            chain.pace["jitter"] = min((1 - rng.random()) / SHORTENED, 1.0)
            for k in range(len(directions.families.codes)):
                now ^= move_family(posterior, directions, chain, fits[now], fits[1 - now], k, rng)
            for entry in np.ndindex(chain.covariance.shape):
                fit, trial = fits[now], fits[1 - now]
                now ^= move_covariance(posterior, directions, chain, fit, trial, entry, rng)
            for k in range(blocks):
                own = k * d // blocks, (k + 1) * d // blocks
                if draw == 0 or not is_alone:
                    for j in range(*own):
                        steps[j]["pull"] = dense_pull(dense, j, fits[now], np.intp(0), n)
                now ^= move_block(posterior, directions, chain, fits[now], fits[1 - now], own, rng)

        copy(trace.positions[draw], chain.position)
        for k in range(len(chain.covariance)):
            copy(trace.covariances[draw, k], chain.covariance[k])
        trace.lp[draw] = _log_density(posterior, chain, fits[now])
        for j in range(trace.gradients.shape[1]):
            pull = steps[j]["pull"] if is_alone else dense_pull(dense, j, fits[now], np.intp(0), n)
            trace.gradients[draw, j] = pull + dot(dense.amounts[j], chain.slopes)
        status["draws"] += 1


@kernel
def _log_density(posterior: Posterior, chain: Chain, fit: Floats) -> float:
    """Return the joint log-density, and leave the priors' slopes in ``chain.slopes``."""
    total = log_prior(posterior, chain, chain.position)
    for i in range(fit.shape[1]):
        total -= fit[LOSS, i]
    for k, log_root in enumerate(chain.log_roots):
        log_sd = np.log(chain.covariance[k, k]) / 2
        total += 2 * (LKJ_SHAPE - 1) * (log_root - log_sd)
        total -= posterior.effect_prior.counts[k] * log_root
        if posterior.sd_priors[k, FORM] != Shape.CONSTANT.value:
            total += log_scale_prior(posterior.sd_priors[k], log_sd)[0]
    return total
