"""The pilot: a consistent robust fit, from which each row's residual is standardised.

It is refitted in rounds. Each round may admit far rows, learn the relative scale, and find better
stand-ins for censored or truncated responses. Most tables need one.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.numerics.robust import FITS, median
from bambi_pzy.core.weighting.columns.standardised import Standardised
from bambi_pzy.core.weighting.constants import MOST_STEPS, SLIGHT
from bambi_pzy.core.weighting.pilot.far_rows import FarRows
from bambi_pzy.core.weighting.pilot.fits import Known, Location, by_likelihood, by_mm, mixed_model
from bambi_pzy.core.weighting.pilot.latent import latent_errors
from bambi_pzy.core.weighting.pilot.mixed import GroupFit
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale
from bambi_pzy.core.weighting.pilot.scale_fit import learn_scale, scale_by_formula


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
    variance : ndarray of shape (isolated rows,)
        The variance of their fitted values, over the noise's.
    groups : GroupFit
        How well the rows determine each group effect, and how far out each group lies.
    """

    slopes: Floats
    scale: float
    relative: RelativeScale
    scales: Floats
    error: Floats
    hat: Floats
    bulk: Mask
    isolated: Mask
    variance: Floats
    groups: GroupFit

    @cached_property
    def residual(self) -> Floats:
        """The standardised residuals."""
        return self.error / np.sqrt(1 + self.hat)

    def shifted(self, shifts: Floats) -> Self:
        """Return it with the errors of responses that have moved by ``shifts``."""
        return replace(self, error=self.error + shifts / (self.scale * self.scales))


def fit_pilot(
    data: Standardised, far: FarRows, fits: Mask, sample: Integers, *, learn: bool
) -> Pilot:
    """Fit the pilot.

    Parameters
    ----------
    data : Standardised
    far : FarRows
    fits : ndarray of shape (rows,)
        The rows that passed the screen by residual, to start from.
    sample : ndarray
        The positions of the rows to learn from.
    learn : bool
        Whether to learn a relative scale where the model gives sigma no formula.
    """
    problem, constant = data.problem, RelativeScale.constant(len(data.problem.predictors))
    if problem.is_latent:  # few rows may be seen, and the rounds would add up a sample's error
        sample, learn = np.arange(len(fits)), False

    # Only the tobit needs no stand-ins. With groups, it gives the mixed model its first ones.
    is_censored = problem.censoring is not None
    needs_stand_ins = problem.margins is not None or (is_censored and bool(problem.groups))
    ordinary = far.screen.near & ~far.apart
    robust = mixed_model(data, sample, ordinary) if problem.groups else partial(by_mm, data, sample)
    locate = partial(by_likelihood, data, sample) if is_censored or data.is_short else robust

    known = Known(data.y, problem.known_scales, far.leverage.bulk, fits)
    learnt, isolated = constant, far.apart
    near = sample[ordinary[sample]]
    for _ in range(MOST_STEPS):
        # Fit, and measure every row.
        fit, y, relative = locate(known), known.y, known.relative
        fit = fit._replace(scale=_positive_scale(data, fit))
        observed = error = latent = fit.residual / fit.scale
        if problem.is_latent:
            noise = fit.scale * relative
            observed = observed - (y - data.y) / noise
            error, latent = latent_errors(data, observed, noise)
            if needs_stand_ins:
                locate, y = robust, data.y + (latent - observed) * noise
        joining, isolated = far.admit(known, isolated, fit, observed, sample)
        pilot = Pilot(
            slopes=data.slopes(fit.coefficients),
            scale=fit.scale * data.unit,
            relative=learnt,
            scales=relative,
            error=error,
            hat=fit.hat,
            bulk=known.bulk,
            isolated=isolated,
            variance=fit.variance(np.flatnonzero(isolated)),
            groups=fit.groups,
        )

        # Learn how the noise varies.
        if problem.scale_predictors is not None:
            relative = scale_by_formula(problem.scale_predictors, relative, latent, near)
        elif learn:
            learnt = learn_scale(learnt, data, near, pilot.residual[near], pilot.slopes)
            relative = learnt.at(problem.predictors)

        # Stop once the next fit would have the same inputs. Stand-ins never quite settle.
        change = np.abs(np.log(relative[sample] / known.relative[sample])).max()
        if change <= SLIGHT and not joining.any() and not needs_stand_ins:
            break
        fits = (np.abs(pilot.residual) * known.relative <= FITS * relative) | joining
        known = Known(y, relative, known.bulk | joining, fits)

    # A sample's error in the scale would decide between formulas, so all rows give it anew.
    if len(pilot.relative) and len(sample) < len(fits) and problem.counts is None:
        rows, residual = np.flatnonzero(ordinary), pilot.residual * pilot.scales
        learnt = learn_scale(constant, data, rows, residual[rows], pilot.slopes)
        scales = learnt.at(problem.predictors)
        return replace(pilot, relative=learnt, scales=scales, error=error * pilot.scales / scales)
    return pilot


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
