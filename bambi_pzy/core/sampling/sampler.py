"""Warm-up and sampling, with the chains on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, blocks
from bambi_pzy.core.numerics.linalg import matrix_power, serial_blas
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.chain import Chain, Trace
from bambi_pzy.core.sampling.draws import Draws, gather
from bambi_pzy.core.sampling.hmc import STATISTICS
from bambi_pzy.core.sampling.mode import MedianRegression
from bambi_pzy.core.sampling.priors import Prior
from bambi_pzy.core.sampling.target import (
    build_target,
    move_axes,
    parameters,
    widen_screen,
)

AXIS_WINDOWS = (0.1, 0.15, 0.3)  # shares of the warm-up; the rest tunes the step size alone
# A rejection undoes the anticorrelation of the draws. Up to here, avoiding them pays for the steps.
TARGET_ACCEPT = 0.93


@serial_blas()
def weighted_regression(
    predictors: Floats,
    y: Floats,
    weights: Floats,
    *,
    centring: Centring,
    start: Floats,
    priors: Floats,
    sigma_prior: Prior,
    count: float | None = None,
    subsample: Integers | None = None,
) -> MedianRegression:
    """Turn ``y ~ Laplace(mu, sigma / weights)`` into a plain median regression.

    Parameters
    ----------
    predictors : ndarray of shape (columns, rows)
    centring : Centring
        The coefficients of ``start``, of ``priors`` and of the draws are centred by it.
    start : ndarray
        A rough guess of the coefficients.
    priors : ndarray of shape (coefficients, 4)
        One ``Prior`` in each row.
    count : float, optional
        How many observations the rows amount to. By default their number.
    subsample : ndarray, optional
        Rows that are typical of all.
    """
    regressors, residual = np.empty((len(start), len(y))), np.empty(len(y))
    products = np.zeros((len(start), len(start)))
    for rows in blocks(len(y)):
        block = centring.columns(predictors[:, rows], out=regressors[:, rows])
        block *= weights[rows]
        residual[rows] = weights[rows] * y[rows] - start @ block
        products += block @ block.T

    # Rotating first keeps the precision of nearly collinear columns, such as raw powers of a year.
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(products / norms / norms[:, None])
    basis = vectors / norms[:, None] / np.sqrt(np.maximum(values, 1e-14))
    for rows in blocks(len(y)):
        regressors[:, rows] = basis.T @ regressors[:, rows]
    count = float(len(y) if count is None else count)
    return MedianRegression(
        regressors, residual, start, basis, priors, sigma_prior, count, subsample
    )


@serial_blas()
def sample(
    regression: MedianRegression,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int = 1,
    target_accept: float = TARGET_ACCEPT,
    report: Callable[[float], None] = lambda share: None,
) -> Draws:
    """Draw from the posterior. ``report`` is told the share done, a few times a second."""
    target = build_target(regression)
    d = len(target.shift)
    running = [Chain(own, own.uniform(-2, 2, d)) for own in rng.spawn(chains)]

    with ThreadPoolExecutor(cores) as pool:

        def advance(count: int, accept: float) -> Trace:
            jobs = [pool.submit(chain.advance, target, count, accept) for chain in running]
            total = chains * (tune + draws)
            traces = gather(jobs, lambda: report(sum(c.status["draws"] for c in running) / total))
            return Trace(*map(np.stack, zip(*traces, strict=True)))

        def warm_up(count: int) -> Trace:
            nonlocal target
            trace, factor = advance(count, target_accept), 1.0
            while any(chain.gave_up for chain in running):
                factor *= 4
                target = widen_screen(target, factor)
                trace = advance(count, target_accept)
            return trace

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
            trace = advance(draws, 0.0)
        finally:
            for chain in running:  # so that Ctrl-C does not wait for the chains to finish
                chain.status["stop"] = 1

    statistics = {name: trace.statistics[name].copy() for name in STATISTICS.names or ()}
    return Draws(*parameters(target, trace.positions), statistics)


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
    root = matrix_power(spread, 0.5)
    axes = root @ matrix_power(root @ steepness @ root, -0.25, least=1 / 16)
    move = gradients.mean(axis=0) @ axes
    return positions.mean(axis=0) + axes @ move / max(1, np.linalg.norm(move)), axes
