"""Default priors: Bambi's forms for a Gaussian model, scaled by robust statistics."""

import numpy as np
from bambi import Model, Prior
from bambi.model_components import DistributionalComponent

from bambi_pzy._bambi.design import Design, is_centred
from bambi_pzy._bambi.terms import evaluate, term_slices
from bambi_pzy.core.arrays import Floats, blocks
from bambi_pzy.core.weighting.columns import Columns

WIDTH = 2.5  # prior standard deviations, in those of the response


def fill_default_priors(model: Model, design: Design) -> None:
    """Give a prior to each term and parameter that has none."""
    mu, sigma = model.parameters["mu"], model.parameters["sigma"]
    has_formula = "sigma" in model.conditional_parameters
    needs_sigma = not has_formula and sigma.prior is None and not model.family.default_priors
    if not model.auto_scale:
        if needs_sigma:
            sigma.prior = Prior("HalfNormal", sigma=1)
        return

    level, sd = _response_statistics(design)
    if needs_sigma:
        sigma.prior = Prior("HalfStudentT", nu=4, sigma=sd)
    _fill_common(model, mu, level, sd, design.centre, design.sd, design.weighting.pilot.slopes)
    _fill_groups(mu, design, sd)
    if has_formula:
        columns = scale_columns(design)
        _fill_common(
            model, sigma, np.log(design.weighting.pilot.scale), 1.0, columns.mean, columns.sd, 0.0
        )


def scale_columns(design: Design) -> Columns:
    """Summarise the predictors of ``sigma``."""
    predictors = design.problem.scale_predictors
    return _columns(design, np.empty((0, len(design.table))) if predictors is None else predictors)


def _fill_common(
    model: Model,
    component: DistributionalComponent,
    level: float,
    sd: float,
    centre: Floats,
    spread: Floats,
    pilot: Floats | float,
) -> None:
    intercept = component.intercept_term
    # Without an intercept the other terms have to carry the response's level too.
    widths = WIDTH * (sd if intercept else np.hypot(sd, level)) / spread
    # Nearly collinear columns can need far larger slopes than their spreads suggest.
    widths = np.maximum(widths, 2 * np.abs(pilot))
    for term, columns in term_slices(component):
        if term.prior is None:
            term.prior = Prior("Normal", mu=np.zeros_like(widths[columns]), sigma=widths[columns])
    if intercept and intercept.prior is None:
        shift = 0 if is_centred(model, component.name) else np.linalg.norm(widths * centre)
        intercept.prior = Prior("Normal", mu=level, sigma=np.hypot(WIDTH * sd, shift))


def _fill_groups(component: DistributionalComponent, design: Design, sd: float) -> None:
    evidence = design.weighting.pilot.group_evidence
    for term in component.group_specific_terms.values():
        values = evaluate([term.term.expr], len(design.table))
        own, evidence = np.split(evidence, [len(values)])
        if term.prior is None:
            hyperprior = Prior("HalfNormal", sigma=WIDTH * sd / _columns(design, values).sd)
            # NUTS is many times faster on the centred form of effects that the rows pin down.
            noncentered = False if own.min() > 10 else None
            term.prior = Prior("Normal", mu=0, sigma=hyperprior, noncentered=noncentered)


def _columns(design: Design, values: Floats) -> Columns:
    problem = design.problem
    return Columns.of(values if problem.counts is None else values[:, problem.repeated_rows()])


def _response_statistics(design: Design) -> tuple[float, float]:
    """Return a centre and standard deviation that no outlier can move far.

    Squared weights fall at least as fast as squared outliers grow. Unlike a MAD alone, this still
    sees a minority of rows that the formula explains, such as a level far from the others.
    """
    problem, level = design.problem, design.weights.location[0]

    def moments(rows: slice) -> tuple[float, float, float]:
        mass, centred = design.weights.weights[rows] ** 2, problem.y[rows] - level
        if problem.counts is not None:
            mass *= problem.counts[rows]
        return mass.sum(), mass @ centred, mass @ centred**2

    total, first, second = np.sum([moments(rows) for rows in blocks(len(problem.y))], axis=0)
    mean = first / total
    return level + mean, np.sqrt(max(second / total - mean**2, design.weighting.pilot.scale**2))
