"""A pilot at the quantile, and the relative scale and the power that its errors give."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bambi_pzy.core.likelihood.asymmetric import AsymmetricLaplace
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.regression.estimators import EXACT, median_regression
from bambi_pzy.core.regression.regressors import Regressors
from bambi_pzy.core.weighting.columns.jitter import Jitter
from bambi_pzy.core.weighting.columns.subsample import copies_of
from bambi_pzy.core.weighting.constants import FEWEST_ROWS
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale
from bambi_pzy.core.weighting.pilot.scale_fit import learn_scale
from bambi_pzy.core.weighting.power import LEAST_WEIGHT, cell_errors, untempered_share
from bambi_pzy.core.weighting.quantile.sparsity import (
    Closeness,
    bandwidth,
    normal_density,
    quantile_slope,
)
from bambi_pzy.core.weighting.result import LOW_WEIGHT
from bambi_pzy.core.weighting.rule import MethodOutput, RowMeasures

# A long tail on the far side inflates sigma, and a power above 1 makes up for that. Only ties at
# the quantile, whose density is infinite, call for more than this.
MOST_POWER = 10


class QuantileFit(NamedTuple):
    """The relative scale at a quantile, and the power of the likelihood."""

    relative: RelativeScale
    power: float


def fit_quantile(
    measures: RowMeasures, output: MethodOutput, jitter: Jitter | None, noise: AsymmetricLaplace
) -> QuantileFit:
    """Fit the quantile under the weights, and measure how densely the rows lie about it.

    A sample would hold too few rows of a tail, so all take part.
    """
    data, pilot, problem = measures.data, measures.pilot, measures.data.problem
    copies = copies_of(problem.predictors, data.y, problem.counts)
    rows = np.repeat(np.arange(len(copies)), copies * (output.weights > LEAST_WEIGHT))
    if len(rows) < problem.fewest_rows:
        return QuantileFit(pilot.relative, 1.0)
    weights, predictive = output.weights[rows], output.law.at(output.leverage[rows])

    # The errors about the quantile, each in its row's scale.
    errors, scales = cell_errors(pilot, rows, jitter), pilot.scales[rows]
    design = Regressors(data.design(rows))
    fitted = median_regression(design, errors[0] * scales, weights / scales, noise.tilt)
    errors = (errors - fitted / scales) * predictive
    errors -= noise.centre(errors[0], weights)

    # Copies of a row say no more of the density than the row does, unless jitter parts them.
    distinct = len(rows) if jitter else int(np.count_nonzero(np.diff(rows, prepend=-1)))
    width, relative = bandwidth(noise.quantile, distinct), pilot.relative
    if problem.scale_predictors is None:
        kept = weights / predictive >= LOW_WEIGHT
        further = _further_scale(measures, rows[kept], errors[0, kept], noise.quantile, width)
        errors /= further.at(problem.predictors)[rows]
        relative = relative.times(further)
    return QuantileFit(relative, _power(errors, weights, predictive, noise, width, design.rank))


def _further_scale(
    measures: RowMeasures, rows: Integers, errors: Floats, quantile: float, width: float
) -> RelativeScale:
    """Return how the sparsity varies beyond the pilot's scale, as when the noise changes shape.

    Few rows lie near a quantile, so it is a test on top of that scale, and no fit in its place.
    """
    constant = RelativeScale.constant(len(measures.data.problem.predictors))
    # A normal kernel of this sd holds as many rows as the window does.
    sd = quantile_slope(errors, np.ones(len(rows)), quantile, width) * width * np.sqrt(2 / np.pi)
    if sd < EXACT:
        return constant
    sizes = Closeness(fewest=FEWEST_ROWS / (2 * width * normal_density(ndtri(quantile))))
    return learn_scale(constant, measures.data, rows, errors / sd, measures.pilot.slopes, sizes)


def _power(
    errors: Floats,
    weights: Floats,
    predictive: Floats,
    noise: AsymmetricLaplace,
    width: float,
    rank: int,
) -> float:
    """Return the likelihood's curvature over the variance of its score, as ``power.py`` does.

    Parameters
    ----------
    errors : ndarray of shape (pieces, rows)
        As ``cell_errors`` lays them out.
    weights, predictive : ndarray of shape (rows,)
    noise : AsymmetricLaplace
    width : float
        The bandwidth.
    rank : int
        The number of coefficients.
    """
    shares, scores = weights / predictive, noise.score(errors)
    sigma = np.average(errors[0] * scores[0], weights=shares)
    slope = quantile_slope(errors[0], shares, noise.quantile, width)
    density = normal_density(ndtri(noise.quantile)) / max(slope, EXACT)
    curvature = 2 * density / noise.unit * (weights @ predictive)
    # Even jitter cancels within a level, and acts like noise along a continuous predictor.
    uncancelled = (1 + np.sum(scores.mean(axis=0) ** 2) / (np.sum(scores[0] ** 2) + EXACT)) / 2
    variance = (1 - noise.tilt**2) / noise.unit**2 * uncancelled * (weights @ weights)
    # In a tail the density is so uncertain that the posterior needs its own heavy tails.
    untempered = (1 - noise.tilt**2) * untempered_share(rank, shares.sum())
    return float(min(untempered + (1 - untempered) * sigma * curvature / variance, MOST_POWER))
