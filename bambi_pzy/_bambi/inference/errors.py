"""Learning the errors of a Bambi posterior."""

import numpy as np
from bambi import Model

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.inference.draws import Posterior, coefficients_of, parameter_draws
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.prediction.learning import learn_errors
from bambi_pzy.core.prediction.predictive import Learnt


def learn(model: Model, posterior: Posterior) -> Learnt | None:
    """Return what the residuals of a fit to the model's rows say of its errors."""
    design, coefficients = design_of(model), coefficients_of(model.parameters["mu"], posterior)
    sigma = typical_sigma(model, posterior, slice(None))
    return learn_errors(design.problem, design.weighting, coefficients, sigma)


def typical_sigma(model: Model, posterior: Posterior, rows: Integers | slice) -> Floats:
    """Return the geometric mean of ``sigma`` over the draws, for some training rows or for all."""
    if not (component := model.conditional_parameters.get("sigma")):
        return np.exp(np.log(parameter_draws(model, posterior, "sigma")).mean(axis=0))
    mean = coefficients_of(component, posterior).mean
    return np.exp(mean.at(design_of(model).scale_rows.take(rows)))[0]


def sigma_draws(model: Model, posterior: Posterior, rows: Integers) -> Floats:
    """Return ``sigma`` of some training rows as (draws, rows), or with one column for all."""
    if not (component := model.conditional_parameters.get("sigma")):
        return parameter_draws(model, posterior, "sigma")
    return np.exp(coefficients_of(component, posterior).at(design_of(model).scale_rows.take(rows)))
