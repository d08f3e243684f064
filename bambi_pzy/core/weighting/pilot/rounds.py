"""The pilot: a consistent robust fit, from which each row's residual is standardised.

It is refitted in rounds. Each round may admit far rows, learn the relative scale, and find better
stand-ins for censored or truncated responses. Most tables need one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.robust import REACH, median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.pilot.far_rows import FarRows
from bambi_pzy.core.weighting.pilot.fits import (
    Known,
    Location,
    by_likelihood,
    by_mixed_model,
    by_mm,
)
from bambi_pzy.core.weighting.pilot.latent import latent_errors
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale
from bambi_pzy.core.weighting.pilot.scale_fit import Sizes, learn_scale

MOST_ROUNDS = 16  # each recovers only a share of what truncation hides
SETTLED = 0.1  # a smaller change in a row's log scale moves no weight to speak of


@dataclass(frozen=True)
class Pilot:
    """A robust fit in the data's units.

    Attributes
    ----------
    slopes : ndarray of shape (common columns,)
    scale : float
        The noise's standard deviation at a typical row.
    relative : RelativeScale
        The one that was learnt. It is 1 if sigma has a formula.
    scales : ndarray of shape (rows,)
        Each row's relative scale, be it learnt or from that formula.
    error : ndarray of shape (rows,)
        Each row's residual over its noise's standard deviation.
    hat : ndarray of shape (rows,)
        The variance that extrapolation adds to the error. It is 0 within the bulk.
    bulk, isolated : ndarray of shape (rows,)
        The rows that it was fitted to, and the rows beyond a gap that it cannot vouch for.
    doubt : ndarray of shape (isolated rows,)
        The variance of their fitted values, over the noise's.
    group_evidence : ndarray of shape (group effects,)
        How well the rows determine each group effect; see ``mixed_regression``.
    """

    slopes: Floats
    scale: float
    relative: RelativeScale
    scales: Floats
    error: Floats
    hat: Floats
    bulk: Mask
    isolated: Mask
    doubt: Floats
    group_evidence: Floats

    @cached_property
    def residual(self) -> Floats:
        """The standardised residuals."""
        return self.error / np.sqrt(1 + self.hat)


def fit_pilot(
    data: Standardised, far: FarRows, fits: Mask, sample: Integers, *, learn: bool
) -> Pilot:
    """Fit the pilot, from the rows that ``fits`` says passed the screen.

    ``learn`` is whether to learn a relative scale where the model gives sigma no formula.
    """
    problem, learnt = data.problem, RelativeScale.constant(len(data.problem.predictors))
    if problem.is_latent:  # few rows may be seen, and the rounds would add up a sample's error
        sample, learn = np.arange(len(fits)), False
    sure = False if data.on_scale is None else data.on_scale
    known = Known(data.y, learnt.at(problem.predictors), far.leverage.bulk, fits | sure)
    isolated, near = far.apart, sample[far.screen.near[sample] & ~far.apart[sample]]
    for round_ in range(MOST_ROUNDS):
        # Fit, and measure every row.
        locate = _fit_for(data, is_first=round_ == 0)
        fit = locate(data, known, sample)
        scale, slopes = _positive_scale(data, fit), data.slopes(fit.coefficients)
        observed = error = latent = fit.residual / scale
        if problem.is_latent:
            observed = observed - (known.y - data.y) / (scale * known.relative)
            error, latent = latent_errors(data, observed, scale * known.relative)
        joining, isolated = far.admit(known, isolated, fit._replace(scale=scale), observed, sample)
        doubt = fit.variance(np.flatnonzero(isolated))
        pilot = Pilot(
            slopes,
            scale * data.unit,
            learnt,
            known.relative,
            error,
            fit.hat,
            known.bulk,
            isolated,
            doubt,
            fit.evidence,
        )

        # Learn how the noise varies.
        relative = known.relative
        if problem.scale_predictors is not None:
            relative = _scale_by_formula(problem.scale_predictors, relative, latent, near)
        elif learn:
            learnt = _learnt_scale(data, pilot, near)
            relative = learnt.at(problem.predictors)

        # Go on while any input of the fit has changed.
        moved = np.abs(np.log(relative[sample] / known.relative[sample])).max() > SETTLED
        if not (moved or joining.any() or problem.is_latent or locate is by_likelihood):
            break
        fits = (np.abs(pilot.residual) * known.relative <= REACH * relative) | sure | joining
        is_same = not (moved or joining.any() or (known.bulk & (fits != known.fits)).any())
        if is_same and _fit_for(data, is_first=False) is by_likelihood:
            break
        y = data.y + (latent - observed) * scale * known.relative
        known = Known(y, relative, known.bulk | joining, fits)
    if len(pilot.relative) and len(sample) < len(fits) and problem.counts is None:
        return _with_scale_of_all(data, pilot, np.flatnonzero(far.screen.near & ~far.apart))
    return pilot


def _with_scale_of_all(data: Standardised, pilot: Pilot, rows: Integers) -> Pilot:
    """Learn the scale anew from all ``rows``. A sample's error would decide between formulas."""
    predictors, error = data.problem.predictors, pilot.error * pilot.scales
    flat = replace(pilot, relative=RelativeScale.constant(len(predictors)), error=error)
    relative = _learnt_scale(data, flat, rows)
    scales = relative.at(predictors)
    return replace(pilot, relative=relative, scales=scales, error=error / scales)


def _fit_for(
    data: Standardised, *, is_first: bool
) -> Callable[[Standardised, Known, Integers], Location]:
    """Choose the fit. A censored model with groups starts from the tobit without them."""
    groups, is_censored = data.problem.groups, data.problem.censoring is not None
    if data.on_scale is not None or (is_censored and (is_first or not groups)):
        return by_likelihood
    return by_mixed_model if groups else by_mm


def _learnt_scale(data: Standardised, pilot: Pilot, rows: Integers) -> RelativeScale:
    if data.on_scale is None:
        return learn_scale(pilot.relative, data, rows, pilot.residual[rows], pilot.slopes, Sizes())
    # On a short scale the noise changes its shape with the mean, so only its variance compares.
    # The mean is seldom straight either, and unequal weights along it would change what is fitted.
    rows, variance = rows[data.on_scale[rows]], Sizes(2, np.inf, np.inf)
    return learn_scale(pilot.relative, data, rows, pilot.residual[rows], None, variance)


def _scale_by_formula(
    predictors: Floats, relative: Floats, error: Floats, rows: Integers
) -> Floats:
    """Refit the relative scale on the predictors of sigma, which may explain any ratio."""
    features = Columns.of(predictors, rows).standardise(predictors)
    slopes, _ = Sizes(wild=np.inf).regress(features[:, rows], error[rows])
    logs = np.log(relative) + slopes @ features
    return np.exp(np.clip(logs - median(logs[rows]), -10, 10))


def _positive_scale(data: Standardised, fit: Location) -> float:
    """Return the fit's scale, or a stand-in if most rows lie exactly on the fit.

    The fewer the other rows, the more they stand out. Their weighted residuals, which alone keep
    sigma above zero, neither vanish nor grow as they move away.
    """
    centres = np.abs(data.columns.centre[: data.problem.common])
    size = abs(data.response.centre[0]) + np.abs(data.slopes(fit.coefficients)) @ centres
    rounding = 1e-10 + 2e-16 * size / data.unit
    if fit.scale >= rounding:
        return fit.scale
    sizes = np.abs(fit.residual) / np.sqrt(1 + fit.hat)
    if not len(off := sizes[sizes > 10 * rounding]):
        raise ValueError(
            f"The predictors give a perfect fit to '{data.problem.response}': there is no noise to "
            "estimate sigma from. Check that the response, or a copy of it, is not among the "
            "predictors."
        )
    return max(len(off) / len(sizes), 0.05) * float(np.sqrt(median(off) * min(median(off), 1)))
