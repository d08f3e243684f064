"""The priors that the sampler knows, as log-densities up to a constant."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.compilation import inline_kernel, kernel


class Shape(IntEnum):
    """A prior's form. The first four also serve, cut off at zero, as priors of sigma."""

    FLAT = 0
    NORMAL = 1
    STUDENT = 2
    LAPLACE = 3
    GAMMA = 4
    INVERSE_GAMMA = 5
    LOG_NORMAL = 6
    CONSTANT = 7


class Prior(NamedTuple):
    """One parameter's prior. A table of priors is an array with one of these in each row."""

    form: float
    location: float = 0.0
    scale: float = 1.0
    tail: float = 0.0  # degrees of freedom, or a gamma's shape


FORM, LOCATION, SCALE, TAIL = range(4)


@inline_kernel
def symmetric_prior(form: float, deviation: float, scale: float, nu: float) -> tuple[float, float]:
    """Return the log-density and its slope, at a deviation from the prior's location."""
    z = deviation / scale
    if form == Shape.NORMAL.value:
        return -0.5 * z * z, -z / scale
    if form == Shape.STUDENT.value:
        return -0.5 * (nu + 1) * np.log1p(z * z / nu), -(nu + 1) * z / (nu + z * z) / scale
    if form == Shape.LAPLACE.value:
        return -abs(z), -np.sign(z) / scale
    return 0.0, 0.0


@kernel
def log_scale_prior(prior: Floats, log_sigma: float) -> tuple[float, float]:
    """Return the log-density of the log of sigma or a group sd, and its slope. All are concave."""
    form, location, scale, tail = prior[FORM], prior[LOCATION], prior[SCALE], prior[TAIL]
    if form == Shape.LOG_NORMAL.value:
        return symmetric_prior(1.0, log_sigma - location, scale, 0.0)
    sigma = np.exp(log_sigma)
    if form == Shape.GAMMA.value:
        return tail * log_sigma - sigma / scale, tail - sigma / scale
    if form == Shape.INVERSE_GAMMA.value:
        return -tail * log_sigma - scale / sigma, scale / sigma - tail
    value, slope = symmetric_prior(form, sigma, scale, tail)
    return value + log_sigma, slope * sigma + 1


def prior_precision(priors: Floats, coefficients: Floats) -> Floats:
    """Return the precision of the centred normal that has each prior's slope at a point."""
    form, location, scale, nu = priors.T
    z = (coefficients - location) / scale
    student = (form == Shape.STUDENT) * (nu + 1) / np.maximum(nu + z * z, 1e-300)
    return ((form == Shape.NORMAL) + student + (form == Shape.LAPLACE) / np.hypot(z, 1)) / scale**2
