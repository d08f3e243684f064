"""Where the chains start: around least squares on the common columns."""

import numpy as np
from scipy.linalg import lstsq

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.sampling.gibbs.collapsed.blocks import Block
from bambi_pzy.core.sampling.priors import FORM, LOCATION, Shape
from bambi_pzy.core.sampling.regression import Regression

COLLINEAR = 1e-11  # relative size of a direction that holds nothing but rounding


def least_squares(block: Block, count: float) -> tuple[Floats, float]:
    """Return coefficients that ignore the groups and priors, and the residuals' typical size."""
    columns = np.hstack([block.table[len(block.members) :], block.triangle])
    design, y = columns[:-1], columns[-1]
    coefficients = np.zeros(len(design))
    if len(design):
        norms = np.linalg.norm(design, axis=1)
        norms[norms == 0] = 1
        coefficients = lstsq(design.T / norms, y, COLLINEAR, lapack_driver="gelsy")[0] / norms
    size = np.linalg.norm(y - coefficients @ design) / np.sqrt(max(count, 1))
    return coefficients, float(max(size, COLLINEAR * np.abs(y).max() / max(count, 1))) or 1.0


def rough_log_scales(model: Regression, size: float) -> Floats:
    """Return scales at which the noise, or any one term, would alone give residuals of a size."""
    squares = [model.weights @ term.values**2 / max(model.count, 1) for term in model.groups]
    scales = size / np.sqrt(np.array([1.0, *(square or 1.0 for square in squares)]))
    priors = model.scale_priors
    return np.log(np.where(priors[:, FORM] == Shape.CONSTANT, priors[:, LOCATION], scales))
