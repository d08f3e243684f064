"""Bambi's priors, translated for our own samplers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bambi import Model
from bambi import Prior as BambiPrior

from bambi_pzy._bambi.design.support import UnsupportedError
from bambi_pzy._bambi.design.terms import coefficient_terms, width
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.sampling.priors import FORM, SCALE, TAIL, Prior, Shape

type Translations = dict[str, Callable[..., tuple[Any, Any, Any, Any]]]

# Each takes PyMC's arguments, with PyMC's defaults, and gives the fields of a Prior.
COEFFICIENT_PRIORS: Translations = {
    "Flat": lambda: (Shape.FLAT, 0, 1, 1),
    "Normal": lambda mu=0, sigma=1: (Shape.NORMAL, mu, sigma, 1),
    "StudentT": lambda nu, mu=0, sigma=1: (Shape.STUDENT, mu, sigma, nu),
    "Cauchy": lambda alpha, beta: (Shape.STUDENT, alpha, beta, 1),
    "Laplace": lambda mu, b: (Shape.LAPLACE, mu, b, 1),
}
SIGMA_PRIORS: Translations = {
    "HalfFlat": lambda: (Shape.FLAT, 0, 1, 1),
    "HalfNormal": lambda sigma=1: (Shape.NORMAL, 0, sigma, 1),
    "HalfStudentT": lambda nu, sigma=1: (Shape.STUDENT, 0, sigma, nu),
    "HalfCauchy": lambda beta: (Shape.STUDENT, 0, beta, 1),
    "Exponential": lambda lam=1.0: (Shape.LAPLACE, 0, 1 / lam, 1),
    "Gamma": lambda alpha, beta: (Shape.GAMMA, 0, 1 / beta, alpha),
    "InverseGamma": lambda alpha, beta=1: (Shape.INVERSE_GAMMA, 0, beta, alpha),
    "LogNormal": lambda mu=0, sigma=1: (Shape.LOG_NORMAL, mu, sigma, 1),
}


def _gamma(mu: Floats, sigma: Floats) -> dict[str, Floats]:
    return {"alpha": (mu / sigma) ** 2, "beta": mu / sigma**2}


def _inverse_gamma(mu: Floats, sigma: Floats) -> dict[str, Floats]:
    return {"alpha": 2 + (mu / sigma) ** 2, "beta": mu * (1 + (mu / sigma) ** 2)}


FROM_MOMENTS = {"Gamma": _gamma, "InverseGamma": _inverse_gamma}


def coefficient_priors(model: Model, parameter: str) -> Floats:
    """Return the table of priors of a parameter's common terms, or raise ``UnsupportedError``."""
    terms = coefficient_terms(model.parameters[parameter])
    tables = (_translate(t.name, t.prior, COEFFICIENT_PRIORS, width(t.data)) for t in terms)
    return np.vstack([np.empty((0, 4)), *tables])


def scale_priors(model: Model) -> Prior | Floats:
    """Return the prior of sigma if it is one number, and else the table for its formula.

    A formula with no slope is one number too, which the quicker samplers take.
    """
    if not (component := model.conditional_parameters.get("sigma")):
        return sigma_prior(model)
    table = coefficient_priors(model, "sigma")
    if not len(table):
        return Prior(float(Shape.CONSTANT), 1.0)
    if not component.common_terms and table[0, FORM] == Shape.NORMAL:
        return Prior(float(Shape.LOG_NORMAL), *table[0, 1:])
    return table


def sigma_prior(model: Model) -> Prior:
    """Return the prior of a single sigma, or raise ``UnsupportedError``."""
    prior = model.parameters["sigma"].prior
    if isinstance(prior, BambiPrior):
        return Prior(*_translate("sigma", prior, SIGMA_PRIORS, 1)[0])
    return Prior(float(Shape.CONSTANT), float(prior))


def is_normal_about_zero(prior: BambiPrior) -> bool:
    """Say whether a group term's prior is the usual one: ``Normal(0, sd)``, with a prior on sd."""
    others = dict(prior.args)
    sd, mean = others.pop("sigma", None), others.pop("mu", 0)
    is_normal = prior.name == "Normal" and prior.dist is None and not others
    return is_normal and isinstance(sd, BambiPrior) and not np.any(mean != 0)


def group_sd_priors(term: Any) -> list[Prior]:
    """Return the prior of the sd of each column of a group term, or raise ``UnsupportedError``."""
    if not is_normal_about_zero(term.prior):
        raise UnsupportedError(f"it does not know the prior of '{term.name}', {term.prior}")
    sd = term.prior.args["sigma"]
    table = _translate(f"{term.name}_sigma", sd, SIGMA_PRIORS, width(term.predictor))
    return [Prior(*row) for row in table]


def _translate(name: str, prior: BambiPrior, known: Translations, count: int) -> Floats:
    """Translate a prior in full or not at all: an argument that is not understood refuses it.

    Parameters
    ----------
    name : str
        What the refusal calls the prior's owner.
    prior : bambi.Prior
    known : dict
        ``COEFFICIENT_PRIORS`` or ``SIGMA_PRIORS``.
    count : int
        The owner's columns, each of which gets a row of the table.
    """
    table = np.empty((count, 4))
    try:
        translation = known[prior.name]
        arguments = {key: np.asarray(value, dtype=float) for key, value in prior.args.items()}
        if prior.name in FROM_MOMENTS and "mu" in arguments:
            arguments = FROM_MOMENTS[prior.name](**arguments)
        for column, values in enumerate(translation(**arguments)):
            table[:, column] = values
    except KeyError, TypeError, ValueError:
        table[:] = np.nan
    if prior.dist is not None or not np.isfinite(table).all() or table[:, [SCALE, TAIL]].min() <= 0:
        raise UnsupportedError(f"it does not know the prior of '{name}', {prior}")
    return table
