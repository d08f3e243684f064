"""A Bambi model's design as arrays, with the weights worked out from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from bambi import Model

from bambi_pzy._bambi.design.roles import typed_names
from bambi_pzy._bambi.design.support import check_terms
from bambi_pzy._bambi.design.table import Table
from bambi_pzy._bambi.design.terms import (
    column_names,
    derivation,
    evaluate,
    evaluate_finite,
    group_effects,
    leverage_terms,
    offset_terms,
    slope_terms,
    total_offset,
    width,
)
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.linear import Rows
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.fingerprint import Fingerprint
from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.weighting.adjustment import fitted_likelihood
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.problem import Problem, check_finite
from bambi_pzy.core.weighting.result import RobustAnalysis, Weights
from bambi_pzy.core.weighting.settings import Settings
from bambi_pzy.core.weighting.weights import compute_weights
from bambi_pzy.progress import progress

QUICK_VALUES = 10**5  # the weights of a flat design of fewer values need no progress bar


@dataclass(frozen=True)
class Design:
    """What a PZY model knows of its data. It is fixed when the model is made.

    Attributes
    ----------
    table : Table
    problem : Problem
        The regression as arrays.
    weighting : RobustAnalysis
    likelihood : Likelihood
    columns, centres : dict
        For ``mu``, and for ``sigma`` if it has a formula: a robust summary of the predictors, and
        the point where a centred intercept's prior applies. Those with a coefficient come first.
    variables, labels : dict
        For the response and each term: its ``(columns, rows)``, and a digest of their names.
    warnings : tuple of str
        What the model warned of.
    """

    table: Table
    problem: Problem
    weighting: RobustAnalysis
    likelihood: Likelihood
    columns: dict[str, Columns]
    centres: dict[str, Floats]
    variables: dict[str, Floats]
    labels: dict[str, str]
    warnings: tuple[str, ...] = ()

    @property
    def weights(self) -> Weights:
        """The weights of the rows, as users see them."""
        return self.weighting.rows

    @property
    def response(self) -> Response:
        """The response of the rows."""
        return self.likelihood.response

    @property
    def log_sigma(self) -> float:
        """The pilot's log sigma at a typical row, less any offset."""
        return float(np.log(self.weighting.pilot.scale)) - self.problem.typical_offset

    @property
    def scale_rows(self) -> Rows:
        """The rows of log sigma, with stand-ins for remote values."""
        columns, limits = self.problem.scale_predictors, self.weighting.scale_limits
        if columns is None:
            return Rows(self.problem.predictors[:0])
        return Rows(limits.apply(columns) if limits else columns, offset=self.problem.scale_offset)

    @cached_property
    @serial_blas()
    def fingerprint(self) -> Fingerprint:
        """The digest by which a saved fit recognises these rows."""
        return Fingerprint.of(self.variables)

    def reweighted(self, settings: Settings) -> Self:
        """Return the design with the weights of other settings."""
        weighting, likelihood = weigh(self.problem, self.response, settings)
        return replace(self, weighting=weighting, likelihood=likelihood)


def is_pzy(model: Model) -> bool:
    """Say whether a model has the PZY family."""
    return hasattr(model, "pzy_design")


def design_of(model: Model) -> Design:
    """Return the design of a PZY model, or raise a ``ValueError`` for any other."""
    if not isinstance(model, Model):
        raise TypeError(f"'model' must be a bambi.Model, got {type(model).__name__}.")
    if not is_pzy(model):
        raise ValueError(f"'model' must have the family 'pzy', but it has '{model.family.name}'.")
    return model.pzy_design


def centring_of(model: Model, parameter: str = "mu") -> Centring:
    """Return the centring of a parameter's common terms."""
    component = model.parameters[parameter]
    count = sum(width(term.data) for term in slope_terms(component))
    intercept = component.intercept_term is not None
    centre = design_of(model).centres[parameter][:count]
    return Centring(centre * bool(intercept and model.center_predictors), intercept)


def weigh(
    problem: Problem, response: Response, settings: Settings
) -> tuple[RobustAnalysis, Likelihood]:
    """Work out the weights of some rows, and the likelihood that they are fitted by."""
    weighting = compute_weights(problem, settings)
    return weighting, fitted_likelihood(response, weighting)


def read_design(model: Model, table: Table) -> Design:
    """Read the terms that Bambi has evaluated on a table, and work out the weights."""
    response = read_response(model)
    check_terms(model)
    _check_overflow(model, table)
    problem = _read_problem(model, response)
    is_slow = problem.predictors.size > QUICK_VALUES or bool(problem.groups)
    with progress("Weighting rows", enabled=is_slow):
        weighting, likelihood = weigh(problem, response, model.family.settings)
    columns = {"mu": weighting.columns}
    if "sigma" in model.conditional_parameters:
        predictors = evaluate(slope_terms(model.parameters["sigma"]), len(problem.y))
        columns["sigma"] = Columns.of(predictors, weighting.subsample, problem.counts)
    centres = {name: summary.mean for name, summary in columns.items()}
    return Design(table, problem, weighting, likelihood, columns, centres, *_read_variables(model))


def _read_problem(model: Model, response: Response) -> Problem:
    mu, sigma = model.parameters["mu"], model.conditional_parameters.get("sigma")
    n, terms = len(response.y), leverage_terms(mu)
    offset = total_offset(mu, n)
    derived, sources = derivation(terms, mu.design.data)
    starts = accumulate((width(term.data) for term in terms), initial=0)
    return Problem(
        predictors=evaluate(terms, n),
        y=response.y if offset is None else response.y - offset,
        names=column_names(terms),
        response=model.response_term.name,
        intercept=mu.intercept_term is not None,
        extra=len(column_names(terms[len(mu.common_terms) :])),
        groups=group_effects(mu, n),
        wide_terms=tuple(slice(a, b) for a, b in pairwise(starts) if b > a + 1),
        derived=derived,
        sources=sources,
        scale_predictors=evaluate_finite(slope_terms(sigma), n) if sigma else None,
        scale_offset=total_offset(sigma, n) if sigma else None,
        censoring=response.censoring,
        margins=response.margins,
        counts=response.counts,
        with_offset=None if offset is None else response.y,
    )


def _read_variables(model: Model) -> tuple[dict[str, Floats], dict[str, str]]:
    """Return the ``variables`` and ``labels`` of a design."""
    response = model.response_term
    data = np.asarray(response.data)
    if response.is_truncated or response.is_constrained:
        data = np.nan_to_num(data, posinf=0, neginf=0)  # the bounds that are absent
    values: dict[str, Any] = {response.name: data}
    names: dict[str, Any] = {response.name: ()}
    for component in model.conditional_parameters.values():
        for term in component.terms.values():
            if term.name in component.group_specific_terms:
                values[term.name] = np.column_stack([term.group_index, term.predictor])
                names[term.name] = (*term.groups, *column_names([term.term.expr]))
            else:
                values[term.name], names[term.name] = term.data, column_names([term.term])
    variables = {name: np.asarray(part).reshape(len(data), -1).T for name, part in values.items()}
    return variables, {name: sha256(repr(own).encode()).hexdigest() for name, own in names.items()}


def _check_overflow(model: Model, table: Table) -> None:
    """Refuse arithmetic that overflows on a column which has to stay an integer."""
    rows, roles = table.rows, table.roles
    integers = {name for name in roles.computed.intersection(rows) if rows[name].dtype.kind in "iu"}
    for component in model.conditional_parameters.values():
        for term in (*leverage_terms(component), *offset_terms(component)):
            if names := sorted(integers & term.var_names - typed_names(term)):
                exact = evaluate([term], len(rows), rows.astype(dict.fromkeys(names, float)))
                error = np.abs(evaluate([term], len(rows)) - exact).max()
                if error > 1e-6 * np.abs(exact).max():  # far more than rounding
                    raise ValueError(
                        f"'{term.name}' overflows, because '{names[0]}' holds integers, which "
                        "another term needs as they are. Give this term a float copy of the column."
                    )


def read_response(model: Model, data: pd.DataFrame | None = None) -> Response:
    """Return the response of the training rows or of ``data``."""
    term = model.response_term
    if term.categorical or np.asarray(term.data).dtype == bool:
        raise ValueError(
            f"The response '{term.name}' is categorical, and the 'pzy' family needs numbers. If it "
            "holds numbers as text, convert it with pd.to_numeric."
        )
    y, *rest = evaluate([term.term], len(term.data if data is None else data), data)
    if term.is_censored and len(rest) == 1 and not (rest[0] == 2).any():
        return Response(y, censoring=rest[0])
    if term.is_truncated or term.is_constrained:
        outside = np.count_nonzero((y < rest[0]) | (y > rest[1]))
        if outside:
            raise ValueError(f"The response '{term.name}' is outside its bounds in {outside} rows.")
        return Response(y, lower=rest[0], upper=rest[1])
    if term.is_weighted:
        check_finite(rest[0][None], (term.name,))
        if not rest[0].any() and data is None:
            raise ValueError(f"Every weight in '{term.name}' is zero.")
        return Response(y, counts=rest[0])
    if rest:
        cause = "is interval-censored" if term.is_censored else "has several columns"
        raise ValueError(f"The response '{term.name}' {cause}, which 'pzy' does not support.")
    return Response(y)
