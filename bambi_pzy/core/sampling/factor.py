"""Laplace noise with a factor of many levels, by Gibbs sampling in time linear in the rows.

A Laplace distribution is a scale mixture of normals, as every prior that we take is. Given each
row's and each prior's variance, the coefficients are those of a least-squares problem, from which
the factor is eliminated level by level. Hamiltonian paths would cost ``levels²`` a step.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.likelihood.likelihood import Loss
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.compilation import allocating_kernel, kernel
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.regression.indicators import Indicators
from bambi_pzy.core.sampling.draws import Draws, gather, gibbs_statistics
from bambi_pzy.core.sampling.mode import log_sigma_mode
from bambi_pzy.core.sampling.normal.coefficients import laplace_precision, mixing_precision
from bambi_pzy.core.sampling.normal.linalg import (
    Codes,
    copy,
    dot,
    fold_rows,
    subtract,
    subtract_by_level,
    sum_by_level,
)
from bambi_pzy.core.sampling.priors import (
    LOCATION,
    SCALE,
    Prior,
    Shape,
    log_sigma_prior,
    symmetric_prior,
)

FEWEST_LEVELS = 60  # with fewer, Hamiltonian paths are as quick, and their draws less correlated
# Adler's over-relaxation, which offsets the pull of the variances towards the last position.
RELAXATION = -0.7
SWEEPS = 2  # a draw, which makes about half of the draws effective
GUIDE_TAIL = 4.0  # degrees of freedom of the proposal for log sigma; its target has lighter tails


class FactorRegression(NamedTuple):
    """The data's rows times their weights, followed by one row for each coefficient's prior.

    The unknowns are the steps from ``start``: of the other columns, and then of the levels. The
    factor is not centred, so the intercept's prior alone involves many levels. Its row is the last.
    """

    columns: Floats  # (other columns, rows)
    values: Floats  # (rows,): what the level's coefficient multiplies
    codes: Codes  # (rows,)
    shares: Floats  # (levels,): what each level's coefficient multiplies in the last row
    residual: Floats  # (rows,): at the start
    priors: Floats  # (coefficients, 4), in the order of their rows
    sigma_prior: Prior
    observations: float  # the likelihood has sigma to minus this power
    start: Floats  # (coefficients,)
    order: Integers  # (coefficients,): the coefficient of each unknown


def suits_gibbs(predictors: Floats) -> bool:
    """Say whether ``(columns, rows)`` has a factor so wide that this is the quicker sampler."""
    p, n = predictors.shape
    # Measured: a Gibbs draw costs about as much as Hamiltonian paths with √(5 rows) columns.
    if p < FEWEST_LEVELS or p**2 < 5 * n:
        return False
    levels = found.levels if (found := Indicators.of(predictors)) else 0
    return levels >= max(FEWEST_LEVELS, 4 * (p - levels))


def factor_regression(
    predictors: Floats,
    loss: Loss,
    *,
    centring: Centring,
    start: Floats,
    priors: Floats,
    sigma_prior: Prior,
) -> FactorRegression:
    """Lay out a loss on the rows of ``predictors``. The rest is as for ``weighted_regression``."""
    found = Indicators.of(predictors)
    assert found
    factor, codes = found.positions[: found.levels], found.codes
    first, levels, others = int(centring.intercept), len(factor), np.ones(len(predictors), bool)
    others[factor] = False
    order = np.concatenate([np.arange(first), first + np.flatnonzero(others), first + factor])
    dense = Centring(centring.centre[others], centring.intercept).columns(predictors[others])
    q, shares = len(dense), centring.centre[factor]
    fitted = start[order[:q]] @ dense + np.append(start[order[q:]], 0)[codes]
    fitted -= start[order[q:]] @ shares

    # The priors' rows go in reverse, which puts the intercept's last.
    unknown = np.arange(len(order))[::-1]
    codes, own = codes[loss.rows], order[unknown]
    return FactorRegression(
        columns=np.hstack([dense[:, loss.rows] * loss.weights, np.eye(q, len(order))[:, unknown]]),
        values=np.append((codes < levels) * loss.weights, unknown >= q),
        codes=np.append(codes % levels, np.maximum(unknown - q, 0)).astype(np.uint32),
        shares=shares,
        residual=np.append(
            loss.weights * (loss.y - fitted[loss.rows]), priors[own, LOCATION] - start[own]
        ),
        priors=priors[own],
        sigma_prior=Prior(*map(float, sigma_prior)),
        observations=loss.total_count,
        start=start,
        order=order,
    )


def sample_factor(
    model: FactorRegression,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int = 1,
    report: Callable[[float], None] = lambda share: None,
) -> Draws:
    """Draw from the posterior. ``report`` is told the share done, a few times a second."""
    steps, (sigma, lp) = np.empty((chains, draws, len(model.order))), np.empty((2, chains, draws))
    done, stop, rows = np.zeros(chains), Event(), len(model.residual) - len(model.priors)
    total = np.abs(model.residual[:rows]).sum()
    guess = np.exp(log_sigma_mode(*model.sigma_prior, model.observations, total)[0])

    def run(chain: int, rng: np.random.Generator) -> None:
        # Each chain's levels start about one noise sd from the pilot's, and from each other's.
        step, residual, scale = np.zeros(len(model.order)), np.empty(len(model.residual)), guess
        step[len(model.columns) :] = guess * rng.uniform(-1, 1, len(model.shares))
        for draw in range(-tune, draws):
            if stop.is_set():
                return
            scale, density = _advance(model, step, residual, scale, 1 if draw < 0 else SWEEPS, rng)
            done[chain] += 1
            if draw >= 0:
                steps[chain, draw], sigma[chain, draw], lp[chain, draw] = step, scale, density

    with ThreadPoolExecutor(cores) as pool:
        try:
            jobs = [pool.submit(run, *job) for job in enumerate(rng.spawn(chains))]
            gather(jobs, lambda: report(done.mean() / (tune + draws)))
        finally:
            stop.set()  # so that Ctrl-C does not wait for the chains to finish

    coefficients = model.start + steps[..., np.argsort(model.order)]
    coefficients[..., 0] += steps[..., len(model.columns) :] @ model.shares
    return Draws(coefficients, sigma, gibbs_statistics(lp))


@allocating_kernel
def _advance(
    model: FactorRegression,
    step: Floats,
    residual: Floats,
    sigma: float,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Move ``step`` on by some sweeps. Return the new sigma, and the log-density."""
    rows, density = len(residual) - len(model.priors), 0.0
    _set_residual(model, step, residual)
    for _ in range(sweeps):
        subtract(step, -1.0, _draw_move(model, residual, sigma, rng))
        _set_residual(model, step, residual)
        total = 0.0
        for i in range(rows):
            total += abs(residual[i])
        sigma, density = _draw_sigma(model.sigma_prior, model.observations, total, sigma, rng)
    for j in range(len(model.priors)):
        form, _, scale, tail = model.priors[j]
        density += symmetric_prior(form, residual[rows + j], scale, tail)[0]
    return sigma, density


@kernel
def _set_residual(model: FactorRegression, step: Floats, residual: Floats) -> None:
    q = len(model.columns)
    copy(residual, model.residual)
    for j in range(q):
        subtract(residual, step[j], model.columns[j])
    subtract_by_level(residual, model.values, model.codes, step[q:])
    residual[-1] -= dot(model.shares, step[q:])


@allocating_kernel
def _draw_move(
    model: FactorRegression, residual: Floats, sigma: float, rng: np.random.Generator
) -> Floats:
    """Draw the variances, and then the coefficients' move: least squares on perturbed rows."""
    (q, n), levels, codes = model.columns.shape, len(model.shares), model.codes
    rows, noise = n - len(model.priors), np.sqrt(1 - RELAXATION**2)
    root, columns, unit = np.empty(n), np.empty((q + 1, n)), np.empty(n)
    for i in range(rows):
        root[i] = np.sqrt(laplace_precision(abs(residual[i]) / sigma, rng)) / sigma
    for i in range(rows, n):
        prior = model.priors[i - rows]
        root[i] = np.sqrt(mixing_precision(prior, residual[i], rng)) / prior[SCALE]
    for i in range(n):
        unit[i] = root[i] * model.values[i]
        columns[q, i] = (1 - RELAXATION) * root[i] * residual[i] + noise * rng.standard_normal()
    for j in range(q):
        for i in range(n):
            columns[j, i] = root[i] * model.columns[j, i]

    # Regress every column on the levels. Through its shares, the last row sees that regression,
    # and has the levels' uncertainty added to its own.
    sizes, means, variance = np.empty(levels), np.empty((q + 1, levels)), 1.0
    sum_by_level(unit, unit, codes, sizes, np.intp(0), levels)
    for level in range(levels):
        variance += (root[-1] * model.shares[level]) ** 2 / sizes[level]
    last = np.empty(q + 1)
    for j in range(q + 1):
        sum_by_level(unit, columns[j], codes, means[j], np.intp(0), levels)
        for level in range(levels):
            means[j, level] /= sizes[level]
        subtract_by_level(columns[j], unit, codes, means[j])
        last[j] = columns[j, -1] - root[-1] * dot(model.shares, means[j])
        columns[j, -1] = last[j] / np.sqrt(variance)

    # Solve for the other columns, and substitute back.
    triangle, move = np.zeros((q + 1, q + 1)), np.empty(q + levels)
    fold_rows(triangle, columns, n, n)
    for j in range(q - 1, -1, -1):
        move[j] = triangle[q, j] / triangle[j, j]
        subtract(triangle[q, :j], move[j], triangle[j])
        subtract(means[q], move[j], means[j])
        last[q] -= move[j] * last[j]
    for level in range(levels):
        pull = root[-1] * model.shares[level] * last[q] / variance
        move[q + level] = means[q, level] + pull / sizes[level]
    return move


@kernel
def _draw_sigma(
    prior: Prior, count: float, total: float, sigma: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Make a Metropolis step from a Student-t at the mode. Return sigma and its log-density."""
    form, location, scale, tail = prior
    if form == Shape.CONSTANT.value:
        return location, -total / location
    mode, sd = log_sigma_mode(form, location, scale, tail, count, total)

    def density(log_sigma: float) -> float:
        belief = log_sigma_prior(form, location, scale, tail, log_sigma)[0]
        return belief - count * log_sigma - total * np.exp(-log_sigma)

    def ratio(log_sigma: float) -> float:
        student = float(Shape.STUDENT.value)
        return density(log_sigma) - symmetric_prior(student, log_sigma - mode, sd, GUIDE_TAIL)[0]

    old, new = np.log(sigma), mode + sd * rng.standard_t(GUIDE_TAIL)
    kept = new if np.log(rng.random()) < ratio(new) - ratio(old) else old
    return np.exp(kept), density(kept)
