"""Warm-up and sampling by Langevin steps within Gibbs sweeps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bambi_pzy.core.likelihood.covariance import correlation_of, covariance_of, sds_of
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.sampling.adaptation import (
    DRAWS_FOR_AN_AXIS,
    FEWEST_TO_TUNE,
    best_normal,
    sweeps_per_draw,
)
from bambi_pzy.core.sampling.chains import STATUS, Draws, Run, gibbs_statistics
from bambi_pzy.core.sampling.convergence import effective_share
from bambi_pzy.core.sampling.gibbs.langevin.directions import Directions, find_directions
from bambi_pzy.core.sampling.gibbs.langevin.layout import Layout
from bambi_pzy.core.sampling.gibbs.langevin.moves import Chain, Posterior
from bambi_pzy.core.sampling.gibbs.langevin.rows import RATE, RESIDUAL
from bambi_pzy.core.sampling.gibbs.langevin.steps import PACE, first_steps
from bambi_pzy.core.sampling.gibbs.langevin.sweep import Schedule, Trace, run_sweeps
from bambi_pzy.core.sampling.priors import (
    FORM,
    LOCATION,
    Prior,
    Shape,
    log_scale_prior,
    prior_precision,
)
from bambi_pzy.core.sampling.regression import Regression

WINDOWS = (0.125, 0.375)  # shares of the warm-up after which the directions are found anew
MOST_CORRELATED = 0.3  # with much more, one in a few hundred levels fails R-hat's test by chance
# Draws of which a poor share is effective are made anew, with sweeps enough for an ample share.
POOR, AMPLE = 0.15, 0.5
UTMOST_SWEEPS = 100  # a draw, which then takes about as long as one of NUTS
# Directions suit this quantile of a group sd. Too high a guess stalls them, and a low one does not.
LOW_SD = 0.1
RAMP = 1.5  # posterior sds of a row, on either side of its kink: about the length of a step
# The climb to the mode renews its directions after so many sweeps, until a round gains under a nat
# for each unknown. A round can change sigma a hundredfold, so the most rounds cover any units.
CLIMB_SWEEPS, MOST_ROUNDS = 10, 30


@dataclass(frozen=True)
class _Sampler:
    """A posterior, with the directions that suit it near some position."""

    layout: Layout
    posterior: Posterior
    directions: Directions
    axes: Floats

    @classmethod
    def near(
        cls,
        layout: Layout,
        posterior: Posterior,
        position: Floats,
        covariance: Floats,
        **learnt: Any,
    ) -> Self:
        """Find the directions at a chain's state. ``learnt`` goes to ``find_directions``."""
        precision = prior_precision(layout.priors, position)
        if (slot := posterior.sigma_slot) >= 0:  # another form of prior: the fall of its slope
            ends = (log_scale_prior(layout.priors[slot], position[slot] + h) for h in (-0.5, 0.5))
            precision[slot] = np.subtract(*ends)[1]
        fit = layout.fit(position)
        directions, axes = find_directions(layout, fit, precision, covariance, **learnt)
        widths = RAMP * directions.row_spread * fit[RATE]
        rows = layout.rows._replace(steepness=1 / (widths + 1e-100))
        return cls(replace(layout, rows=rows), posterior._replace(rows=rows), directions, axes)

    def chain(self, position: Floats, covariance: Floats, *, climbing: bool = False) -> Chain:
        """Return a chain at a position, with untuned steps."""
        return Chain(
            position=position.copy(),
            covariance=covariance.copy(),
            precision=np.linalg.inv(covariance),
            log_roots=np.log(np.linalg.cholesky(covariance).diagonal()),
            steps=first_steps(self.directions.curvature),
            covariance_steps=first_steps(np.ones(covariance.size)),
            pace=np.array([(0, 1, climbing)], PACE)[0],
            proposal=np.zeros(len(position)),
            slopes=np.zeros(len(position)),
            sums=np.zeros((3, self.directions.families.bounds[-1])),
            column=np.zeros(len(self.layout.y)),
        )

    def trace(self, *shape: int, gradients: bool = False) -> Trace:
        """Return room for draws."""
        unknowns, square = self.layout.shares.shape, self.layout.effect_prior.partners.shape
        shapes = unknowns, square, (gradients * len(self.axes),), ()
        return Trace(*(np.empty(shape + own) for own in shapes))

    def fill(
        self, trace: Trace, chain: Chain, sweeps: int, rng: np.random.Generator, status: Any
    ) -> None:
        """Fill one chain's trace with ``sweeps`` sweeps a draw, or with warm-up if that is 0."""
        # A kink makes a block's error grow as its size to the 1.5, over the root of the rows.
        blocks = math.ceil(len(self.axes) / max(np.cbrt(self.layout.rows.exponents.sum()) / 3, 1))
        schedule = Schedule(max(sweeps, 1), blocks, adapting=sweeps == 0)
        fits = np.repeat(self.layout.fit(chain.position)[None], 2, axis=0)
        run_sweeps(self.posterior, self.directions, schedule, chain, fits, trace, rng, status)

    def retuned(self, trace: Trace) -> Self:
        """Return the sampler with directions that suit the draws of all chains."""
        axes, mean = None, trace.positions.mean(axis=(0, 1))
        if 0 < DRAWS_FOR_AN_AXIS * len(self.axes) <= trace.lp.size:
            moved = self.layout.dense_part(trace.positions - mean) @ np.linalg.inv(self.axes)
            axes = best_normal(moved, trace.gradients)[1].T @ self.axes
        sds = np.quantile(sds_of(trace.covariances), LOW_SD, axis=(0, 1))
        covariance = covariance_of(sds, correlation_of(trace.covariances).mean(axis=(0, 1)))
        spread = self.directions.row_spread
        return self.near(self.layout, self.posterior, mean, covariance, axes=axes, spread=spread)


def sample_langevin(
    model: Regression,
    rng: np.random.Generator,
    run: Run,
    fallback: Callable[..., Draws] | None = None,
) -> Draws:
    """Draw from the posterior of any regression.

    Parameters
    ----------
    model : Regression
    rng : Generator
    run : Run
    fallback : callable, optional
        Another sampler, which takes over if the draws mix poorly. Without one, they are made again
        with more sweeps to a draw.
    """
    layout, rngs = Layout.of(model), rng.spawn(run.chains)
    sampler, top = _climb(model, layout, rng)
    amounts = sampler.directions.dense.amounts
    chains = [
        sampler.chain(top.position + own.uniform(-2, 2, len(amounts)) @ amounts, top.covariance)
        for own in rngs
    ]

    with run.threads() as for_each_chain:

        def advance(count: int, sweeps: int, *, gradients: bool = False) -> Trace:
            trace = sampler.trace(run.chains, count, gradients=gradients)
            own = [Trace(*parts) for parts in zip(*trace, strict=True)]
            for_each_chain(
                lambda c, status: sampler.fill(own[c], chains[c], sweeps, rngs[c], status)
            )
            return trace

        windows = [n for share in WINDOWS if (n := int(share * run.tune)) >= FEWEST_TO_TUNE]
        for window in windows:
            trace = advance(window, 0, gradients=True)
            sampler = sampler.retuned(Trace(*(part[:, window // 4 :] for part in trace)))
            chains = [sampler.chain(chain.position, chain.covariance) for chain in chains]
        trace, sweeps = advance(last := run.tune - sum(windows), 0), 1
        if last >= FEWEST_TO_TUNE:
            sweeps = sweeps_per_draw(trace.parameters[:, last // 4 :], MOST_CORRELATED)

        # Warm-up is too short to meet a long tail or a slow direction. Draws that do are made anew.
        while (share := effective_share((trace := advance(run.draws, sweeps)).parameters)) < POOR:
            if fallback:
                return fallback(model, rng, run)
            if sweeps == UTMOST_SWEEPS:
                break
            sweeps = min(math.ceil(sweeps * AMPLE / share), UTMOST_SWEEPS)

    positions, covariance, _, lp = trace
    scale = positions[..., layout.scale_slots]
    if isinstance(model.scale, Prior) and model.scale.form == Shape.CONSTANT:
        scale = np.full((*lp.shape, 1), np.log(model.scale.location))
    return Draws(
        coefficients=positions[..., layout.slots],
        scale_coefficients=scale,
        statistics=gibbs_statistics(lp),
        covariance=covariance,
        effects=tuple(positions[..., term] for term in layout.terms[: len(model.groups)]),
    )


def _climb(model: Regression, layout: Layout, rng: np.random.Generator) -> tuple[_Sampler, Chain]:
    """Return a chain near the mode, and a sampler for there."""
    counts = np.zeros(len(layout.priors))
    counts[layout.scale_slots] = layout.scale_columns @ layout.counts
    is_single = isinstance(model.scale, Prior) and len(layout.scale_columns)
    sigma_slot = len(layout.columns) if is_single else -1
    effects = layout.effect_prior
    remote = effects.exponents * (effects.exponents < 1)
    posterior = Posterior(
        layout.rows, counts, sigma_slot, layout.priors, effects, model.sd_priors, remote
    )

    state, status, height = _start(model, layout), np.zeros(1, STATUS)[0], -np.inf
    for _ in range(MOST_ROUNDS):
        sampler = _Sampler.near(layout, posterior, *state)
        chain, trace = sampler.chain(*state, climbing=True), sampler.trace(CLIMB_SWEEPS)
        sampler.fill(trace, chain, 0, rng, status)
        if trace.lp[-1] < height + len(chain.position):
            break
        state, height = (chain.position, chain.covariance), trace.lp[-1]
    return sampler, chain


def _start(model: Regression, layout: Layout) -> tuple[Floats, Floats]:
    """Return a state in which the noise, or any one term, would explain the rows."""
    position = np.zeros(len(layout.priors))
    position[layout.slots] = model.start
    fit = layout.fit(position)
    size = np.average(np.abs(fit[RESIDUAL] * fit[RATE]), weights=layout.counts) or 1.0
    log_size = np.full(len(layout.y), np.log(size))
    position[layout.scale_slots] = np.linalg.lstsq(layout.scale_columns.T, log_size)[0]

    sds, priors = np.empty(len(model.groups)), model.sd_priors
    for k, term in enumerate(layout.terms[: len(sds)]):
        squares = (layout.levels[term] ** 2).sum(axis=0) * fit[RATE] ** 2
        rough = size / np.sqrt(np.average(squares, weights=layout.counts) or 1.0)
        sds[k] = priors[k, LOCATION] if priors[k, FORM] == Shape.CONSTANT else rough
    return position, np.diag(sds**2)
