"""Drawing the common coefficients, with a block's effects integrated out."""

import math

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel
from bambi_pzy.core.numerics.loops import copy, dot, fold_rows, subtract
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block
from bambi_pzy.core.sampling.gibbs.collapsed.effects import Workspace
from bambi_pzy.core.sampling.priors import FORM, LOCATION, SCALE, TAIL, Shape, symmetric_prior


@kernel
def draw_step(
    block: Block,
    work: Workspace,
    priors: Floats,
    coefficients: Floats,
    noise: float,
    step: Floats,
    rng: np.random.Generator,
) -> None:
    """Fill in the ``step`` from the coefficients to their next draw, at noise sd ``noise``.

    ``integrate_effects`` must have run on all columns. Solving for a step keeps every number as
    small as a residual, however far the coefficients are from zero.
    """
    p, triangle, prior_rows = len(coefficients), work.triangle, work.prior_rows
    for j in range(p):
        copy(triangle[j], block.triangle[j])
    copy(triangle[p], work.within)
    fold_rows(triangle, work.columns[len(block.members) :], len(work.between), len(work.between))

    # Each prior becomes one more row, as a normal whose variance is drawn given the coefficient.
    residual = triangle[p, :p]
    for j in range(p):
        prior, step[j] = priors[j], 0.0
        deviation = coefficients[j] - prior[LOCATION]
        if prior[FORM] == Shape.STUDENT.value:
            step[j] = _jump(triangle[j, :p], residual, noise, prior, deviation, rng)
            subtract(residual, step[j], triangle[j])
            deviation += step[j]
        weight = noise * np.sqrt(mixing_precision(prior, deviation, rng)) / prior[SCALE]
        for i in range(p):
            prior_rows[j, i] = weight if i == j else 0.0
        prior_rows[p, j] = -weight * deviation
    fold_rows(triangle, prior_rows, np.intp(1), p)  # a literal 1 would compile it a second time

    for j in range(p - 1, -1, -1):
        move = (residual[j] + noise * rng.standard_normal()) / triangle[j, j]
        subtract(residual[:j], move, triangle[j])
        step[j] += move


@kernel
def mixing_precision(prior: Floats, deviation: float, rng: np.random.Generator) -> float:
    """Draw the precision of a prior's normal component, in units of the prior's scale."""
    z, nu = abs(deviation) / prior[SCALE], prior[TAIL]
    if prior[FORM] == Shape.STUDENT.value:
        return 2 * rng.standard_gamma((nu + 1) / 2) / (nu + z * z)
    if prior[FORM] == Shape.LAPLACE.value:
        return laplace_precision(z, rng)
    return 1.0 if prior[FORM] == Shape.NORMAL.value else 0.0


@inline_kernel
def laplace_precision(z: float, rng: np.random.Generator) -> float:
    """Draw the precision of a standard Laplace's normal component, at a distance ``z``."""
    # Inverse Gaussian of mean 1 / z (Michael, Schucany and Haas, 1976), safe as z nears 0.
    half = rng.standard_normal() ** 2 / 2
    variance = z + half + np.sqrt(half * (half + 2 * z))
    return 1 / variance if rng.random() * (variance + z) <= variance else variance / (z * z)


@kernel
def _jump(
    column: Floats,
    residual: Floats,
    noise: float,
    prior: Floats,
    deviation: float,
    rng: np.random.Generator,
) -> float:
    """Return a Metropolis step for one coefficient, proposed from its prior or its likelihood.

    A Student-t prior at odds with the data gives a mode at each, which Gibbs steps seldom cross.
    """
    information, scale, nu = dot(column, column), prior[SCALE], prior[TAIL]
    if information == 0:
        return 0.0
    best, error = dot(column, residual) / information, noise / np.sqrt(information)
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - np.log(np.sqrt(nu / 2) * scale)

    def log_proposal_over_target(step: float) -> float:
        likelihood = -0.5 * ((step - best) / error) ** 2 - np.log(error)
        belief = constant + symmetric_prior(prior[FORM], deviation + step, scale, nu)[0]
        return np.log1p(np.exp(-abs(likelihood - belief))) - min(likelihood, belief)

    z = rng.standard_normal()
    if rng.random() < 0.5:
        step = best + error * z
    else:
        step = scale * z * np.sqrt(nu / 2 / rng.standard_gamma(nu / 2)) - deviation
    gain = log_proposal_over_target(0.0) - log_proposal_over_target(step)
    return step if np.log(rng.random()) < gain else 0.0
