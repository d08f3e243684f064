"""Default priors: Bambi's forms for a Gaussian model, scaled by robust statistics."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from bambi import Model, Prior
from bambi.model_components import DistributionalComponent

from bambi_pzy._bambi.design.design import Design, centring_of, design_of
from bambi_pzy._bambi.design.terms import coefficient_slices, evaluate
from bambi_pzy.core.numerics.arrays import Floats, blocks
from bambi_pzy.core.weighting.columns.summary import Columns

WIDTH = 2.5  # prior standard deviations, in those of the response, as in Bambi
# The priors of a factor's levels add up, and pull on a slope whose predictor varies mostly between
# them. So a term of more columns than this is widened, to pull as if it had this many.
FEW_COLUMNS = 5
PINNED_DOWN = 10  # the evidence on each group's effect above which its prior is centred


class DefaultPrior(Prior):
    """A prior that was scaled to the data. It depends on the weights, so a fit stores it."""

    def to_json(self) -> dict[str, Any]:
        """Return the prior in types that JSON holds."""
        arguments = {
            key: value.to_json() if isinstance(value, DefaultPrior) else np.asarray(value).tolist()
            for key, value in self.args.items()
        }
        return {"name": self.name, "noncentered": self.noncentered, **arguments}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Undo ``to_json``."""
        inner = {key: cls.from_json(part) for key, part in stored.items() if isinstance(part, dict)}
        return cls(**stored | inner)


def default_priors(model: Model) -> dict[str, Any]:
    """Return the priors that the model has by default, for JSON."""
    return {key: owner.prior.to_json() for key, owner in _with_default_priors(model)}


def restore_default_priors(model: Model, stored: dict[str, Any]) -> None:
    """Replace the model's default priors by those that ``default_priors`` once returned."""
    for key, owner in _with_default_priors(model):
        if key in stored:
            owner.prior = DefaultPrior.from_json(stored[key])


def _with_default_priors(model: Model) -> Iterator[tuple[str, Any]]:
    for name, parameter in model.parameters.items():
        for owner in getattr(parameter, "terms", {name: parameter}).values():
            if isinstance(getattr(owner, "prior", None), DefaultPrior):
                yield f"{name}: {owner.name}", owner


def fill_default_priors(model: Model) -> None:
    """Give a prior to each term and parameter that has none."""
    design, sigma = design_of(model), model.marginal_parameters.get("sigma")
    if sigma and isinstance(sigma.prior, int | float) and not 0 < sigma.prior < np.inf:
        raise ValueError(f"A constant 'sigma' must be positive and finite, got {sigma.prior}.")
    needs_sigma = sigma and sigma.prior is None and not model.family.default_priors
    if not model.auto_scale:
        if needs_sigma:
            sigma.prior = Prior("HalfNormal", sigma=1)
        return

    pilot, (level, sd) = design.weighting.pilot, _response_statistics(design)
    if needs_sigma:
        sigma.prior = DefaultPrior("HalfStudentT", nu=4, sigma=sd)
    _fill_common(model, "mu", level, sd, pilot.slopes)
    _fill_groups(model.parameters["mu"], design, sd)
    if not sigma:
        _fill_common(model, "sigma", design.log_sigma, 1.0, 0.0)


def _fill_common(model: Model, name: str, level: float, sd: float, pilot: Floats | float) -> None:
    """Give a linear predictor's common terms their default priors.

    Parameters
    ----------
    model : Model
    name : {"mu", "sigma"}
    level, sd : float
        The centre and the spread of what it predicts: the response, or log sigma.
    pilot : ndarray of shape (columns,), or 0
        Slopes that the priors must leave room for.
    """
    columns, centring = design_of(model).columns[name], centring_of(model, name)
    count = len(centring.centre)
    # Without an intercept the other terms have to carry the response's level too.
    widths = WIDTH * (sd if centring.intercept else np.hypot(sd, level)) / columns.sd[:count]
    # Nearly collinear columns can need far larger slopes than their spreads suggest.
    widths = np.maximum(widths, 2 * np.abs(pilot))
    means = np.zeros(count)
    if centring.intercept:
        # Away from the middle of the data, the slopes add to the intercept's uncertainty.
        shift = np.linalg.norm(widths * (columns.mean[:count] - centring.centre))
        means, widths = np.append(level, means), np.append(np.hypot(WIDTH * sd, shift), widths)
    for term, own in coefficient_slices(model.parameters[name]):
        if term.prior is None:
            widening = np.sqrt(max(len(widths[own]) / FEW_COLUMNS, 1))
            term.prior = DefaultPrior("Normal", mu=means[own], sigma=widths[own] * widening)


def _fill_groups(component: DistributionalComponent, design: Design, sd: float) -> None:
    evidence = design.weighting.pilot.groups.evidence
    for term in component.group_specific_terms.values():
        values = evaluate([term.term.expr], len(design.problem.y))
        own, evidence = np.split(evidence, [len(values)])
        if term.prior is None:
            spread = Columns.of(values, counts=design.problem.counts).sd
            hyperprior = DefaultPrior("HalfNormal", sigma=WIDTH * sd / spread)
            # NUTS is many times faster on the centred form of effects that the rows pin down.
            noncentered = False if own.min() > PINNED_DOWN else None
            term.prior = DefaultPrior("Normal", mu=0, sigma=hyperprior, noncentered=noncentered)


def _response_statistics(design: Design) -> tuple[float, float]:
    """Return a centre and standard deviation that no outlier can move far.

    Squared weights fall at least as fast as squared outliers grow. Unlike a MAD alone, this still
    sees a minority of rows that the formula explains, such as a level far from the others. A
    remote group counts as an outlier: its weight makes room for its effects, whatever the prior.
    """
    problem, level = design.problem, design.weights.location[0]

    factors = {group.factor: group.codes for group in problem.groups}

    def moments(rows: slice) -> tuple[float, float, float]:
        mass, centred = design.weights.weights[rows] ** 2, problem.y[rows] - level
        if problem.counts is not None:
            mass *= problem.counts[rows]
        for name, weights in design.likelihood.group_weights.items():
            mass *= weights[factors[name][rows]] ** 2
        return mass.sum(), mass @ centred, mass @ centred**2

    total, first, second = np.sum([moments(rows) for rows in blocks(len(problem.y))], axis=0)
    mean = first / total
    return level + mean, np.sqrt(max(second / total - mean**2, design.weighting.pilot.scale**2))
