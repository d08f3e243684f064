"""Warm-up and sampling, with the chains on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, blocks, serial_blas
from bambi_pzy.core.sampling.hmc import MOST_STRAYS, STATISTICS, run_chain
from bambi_pzy.core.sampling.mode import MedianRegression
from bambi_pzy.core.sampling.priors import Prior
from bambi_pzy.core.sampling.target import (
    Target,
    build_target,
    move_axes,
    parameters,
    scratch_for,
    widen_screen,
)

AXIS_WINDOWS = (0.1, 0.15, 0.3)  # shares of the warm-up; the rest tunes the step size alone


@dataclass(frozen=True)
class Draws:
    """Coefficients of shape (chains, draws, columns); the rest of shape (chains, draws)."""

    coefficients: Floats
    sigma: Floats
    statistics: dict[str, np.ndarray]


@serial_blas()
def weighted_regression(
    predictors: Floats,
    y: Floats,
    weights: Floats,
    *,
    centre: Floats | None,
    start: Floats,
    priors: Floats,
    sigma_prior: Prior,
    subsample: Integers | None = None,
) -> MedianRegression:
    """Turn ``y ~ Laplace(mu, sigma / weights)`` into a plain median regression.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    centre : ndarray of shape (columns,) or None
        If given, an intercept comes first, and is the value of ``mu`` at this point.
    start : ndarray
        A rough guess of the coefficients.
    priors : ndarray of shape (coefficients, 4)
        One ``Prior`` in each row.
    subsample : ndarray, optional
        Rows that are typical of all.
    """
    design, residual = np.empty((len(start), len(y))), np.empty(len(y))
    products = np.zeros((len(start), len(start)))
    for rows in blocks(len(y)):
        block = design[:, rows]
        if centre is None:
            block[:] = predictors[:, rows]
        else:
            block[0] = 1
            np.subtract(predictors[:, rows], centre[:, None], out=block[1:])
        block *= weights[rows]
        residual[rows] = weights[rows] * y[rows] - start @ block
        products += block @ block.T

    # Rotating first keeps the precision of nearly collinear columns, such as raw powers of a year.
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(products / norms / norms[:, None])
    basis = vectors / norms[:, None] / np.sqrt(np.maximum(values, 1e-14))
    for rows in blocks(len(y)):
        design[:, rows] = basis.T @ design[:, rows]
    return MedianRegression(design, residual, start, basis, priors, sigma_prior, subsample)


@dataclass
class _Chain:
    rng: np.random.Generator
    position: Floats
    step: float = 1.0
    signal: Integers = field(default_factory=lambda: np.zeros(3, dtype=np.intp))

    def advance(self, target: Target, draws: int, target_accept: float) -> tuple[Floats, ...]:
        """Return the positions, gradients and statistics of the next draws."""
        d = len(self.position)
        momenta, uniforms = self.rng.standard_normal((draws, d)), self.rng.random((draws, 3))
        record = np.zeros((draws, d)), np.zeros((draws, d)), np.zeros((draws, len(STATISTICS)))
        state, self.signal[2] = np.tile(self.position, (5, 1)), 0
        self.step = run_chain(
            target,
            scratch_for(target),
            state,
            self.step,
            target_accept,
            momenta,
            uniforms,
            *record,
            self.signal,
        )
        self.position = state[0]
        return record


@serial_blas()
def sample(
    regression: MedianRegression,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int = 1,
    target_accept: float = 0.85,
    report: Callable[[float], None] = lambda share: None,
) -> Draws:
    """Draw from the posterior. ``report`` is told the share done, a few times a second."""
    target = build_target(regression)
    d = len(target.shift)
    running = [_Chain(own, own.uniform(-2, 2, d)) for own in rng.spawn(chains)]

    with ThreadPoolExecutor(cores) as pool:

        def advance(count: int, accept: float) -> list[Floats]:
            jobs = [pool.submit(chain.advance, target, count, accept) for chain in running]
            while wait(jobs, timeout=0.1).not_done:
                report(sum(chain.signal[0] for chain in running) / (chains * (tune + draws)))
            return [np.stack(part) for part in zip(*(job.result() for job in jobs), strict=True)]

        def warm_up(count: int) -> list[Floats]:
            nonlocal target
            record, factor = advance(count, target_accept), 1.0
            while any(chain.signal[2] > MOST_STRAYS for chain in running):
                factor *= 4
                target = widen_screen(target, factor)
                record = advance(count, target_accept)
            return record

        try:
            windows = [int(share * tune) for share in AXIS_WINDOWS]
            for window in windows:
                positions, gradients, _ = warm_up(window)
                if chains * window >= 10 * d:
                    late = np.s_[:, window // 4 :]
                    shift, axes = _best_normal(positions[late], gradients[late])
                    target = move_axes(target, shift, axes)
                    for chain in running:
                        chain.position = np.linalg.solve(axes, chain.position - shift)
            warm_up(tune - sum(windows))
            positions, _, record = advance(draws, 0.0)
        finally:
            for chain in running:  # so that Ctrl-C does not wait for the chains to finish
                chain.signal[1] = 1

    statistics = dict(zip(STATISTICS, np.moveaxis(record, -1, 0), strict=True))
    statistics["diverging"] = statistics["diverging"] > 0
    return Draws(*parameters(target, positions), statistics)


def _best_normal(positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Return the mean and covariance root of the normal closest in Fisher divergence.

    The covariance is the geometric mean of the draws' own and the inverse of their gradients'. For
    a normal target that is exact even before the chains have mixed. A flat stretch has no gradient
    to go by, so no axis may be over twice as wide as the draws.
    """
    d = positions.shape[-1]
    positions, gradients = positions.reshape(-1, d), gradients.reshape(-1, d)
    floor = 1e-8 * np.eye(d)
    spread, steepness = np.cov(positions.T) + floor, np.cov(gradients.T) + floor
    root = _power(spread, 0.5)
    axes = root @ _power(root @ steepness @ root, -0.25, least=1 / 16)
    move = gradients.mean(axis=0) @ axes
    return positions.mean(axis=0) + axes @ move / max(1, np.linalg.norm(move)), axes


def _power(matrix: Floats, exponent: float, least: float = 0.0) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, max(least, 1e-15 * values[-1])) ** exponent @ vectors.T
