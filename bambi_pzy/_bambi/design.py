"""A Bambi model's design as arrays, with the weights worked out from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from bambi import Model

from bambi_pzy._bambi.table import Roles, with_plain_numbers
from bambi_pzy._bambi.terms import (
    column_names,
    derivation,
    evaluate,
    leverage_terms,
    offset_terms,
    slope_terms,
)
from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.density import Response
from bambi_pzy.core.robust import median
from bambi_pzy.core.weighting.problem import GroupEffect, Problem, check_finite
from bambi_pzy.core.weighting.result import Weighting, Weights


@dataclass(frozen=True)
class Design:
    """What a PZY model knows of its data. ``table`` holds the rows kept of ``model.data``."""

    problem: Problem
    response: Response
    weighting: Weighting
    roles: Roles
    table: pd.DataFrame

    @property
    def weights(self) -> Weights:
        """The weights of the rows."""
        return self.weighting.rows

    @property
    def centre(self) -> Floats:
        """The robust centre of the common predictors."""
        return self.weighting.columns.mean[: self.problem.common]

    @property
    def sd(self) -> Floats:
        """The robust standard deviation of the common predictors."""
        return self.weighting.columns.sd[: self.problem.common]


def design_of(model: Model) -> Design:
    """Return the design of a PZY model, or raise a ``ValueError`` for any other."""
    if not isinstance(model, Model):
        raise TypeError(f"'model' must be a bambi.Model, got {type(model).__name__}.")
    design = getattr(model.family, "design", None)
    if not isinstance(design, Design):
        raise ValueError(f"'model' must have the family 'pzy', but it has '{model.family.name}'.")
    return design


def is_centred(model: Model, parameter: str = "mu") -> bool:
    """Say whether the intercept's prior applies at the centre of the predictors."""
    return bool(model.center_predictors and model.parameters[parameter].intercept_term)


def pilot_intercept(problem: Problem, slopes: Floats, centre: Floats) -> float:
    """Return roughly the pilot's fitted value at ``centre``."""
    rows = slice(None, None, max(len(problem.y) // 4000, 1))
    centred = problem.predictors[: problem.common, rows] - centre[:, None]
    return median(problem.y[rows] - slopes @ centred)


def _checked(terms: list[Any], n: int) -> Floats:
    columns = evaluate(terms, n)
    check_finite(columns, column_names(terms))
    return columns


def read_problem(model: Model, response: Response) -> Problem:
    """Gather the arrays that the weights depend on."""
    mu, sigma = model.parameters["mu"], model.conditional_parameters.get("sigma")
    n, terms = len(response.y), leverage_terms(mu)
    if not mu.intercept_term and not mu.common_terms:
        raise ValueError("The formula needs an intercept or a common term for the 'pzy' family.")
    for name, component in model.conditional_parameters.items():
        unsupported = [*component.hsgp_terms]
        if name == "sigma":
            unsupported += [*component.group_specific_terms, *component.offset_terms]
        if unsupported:
            raise ValueError(
                f"The 'pzy' family does not support the term '{unsupported[0]}' in the formula of "
                f"'{name}': its weights cannot allow for it. Use common terms, such as bs(x) or a "
                "factor, or use family='t'."
            )
    offsets = offset_terms(mu)
    derived, sources = derivation(terms, mu.design.data)
    return Problem(
        predictors=evaluate(terms, n),
        y=response.y - _checked(offsets, n).sum(axis=0) if offsets else response.y,
        names=column_names(terms),
        response=model.response_term.name,
        intercept=mu.intercept_term is not None,
        extra=len(column_names(terms[len(mu.common_terms) :])),
        groups=tuple(
            GroupEffect(term.group_index, values)
            for term in mu.group_specific_terms.values()
            for values in evaluate([term.term.expr], n)
        ),
        derived=derived,
        sources=sources,
        scale_predictors=_checked(slope_terms(sigma), n) if sigma and sigma.common_terms else None,
        censoring=response.censoring,
        counts=response.counts,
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


def new_table(model: Model, data: pd.DataFrame) -> pd.DataFrame:
    """Prepare new rows as the training rows were."""
    if not isinstance(data, pd.DataFrame):
        raise ValueError(f"'data' must be a pandas DataFrame, got {type(data).__name__}.")
    return with_plain_numbers(data, design_of(model).roles)


def predictive_weights(model: Model, data: pd.DataFrame | None) -> Floats:
    """Return the predictive weights of the training rows or of ``data``."""
    weights = design_of(model).weights
    if data is None:
        return weights.predictive_weight
    terms = leverage_terms(model.parameters["mu"])
    return weights.for_new_rows(evaluate(terms, len(data), new_table(model, data)).T)
