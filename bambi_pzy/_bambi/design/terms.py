"""The terms of a formula, and their values as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from bambi.backend.terms import CommonTerm
from bambi.model_components import DistributionalComponent

from bambi_pzy._bambi.compat import raw_values
from bambi_pzy._bambi.design.roles import arguments, names_in
from bambi_pzy.core.likelihood.linear import GroupEffect
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask
from bambi_pzy.core.weighting.problem import check_finite


def evaluate(terms: list[Any], n: int, data: pd.DataFrame | None = None) -> Floats:
    """Return formulae terms as ``(columns, rows)``, on the training rows or on ``data``."""
    parts = [term.data if data is None else term.eval_new_data(data) for term in terms]
    parts = [np.asarray(part).reshape(n, width(part)).T for part in parts]
    result = np.empty((sum(map(len, parts)), n))
    return np.concatenate(parts, out=result, casting="unsafe") if parts else result


def evaluate_finite(terms: list[Any], n: int, data: pd.DataFrame | None = None) -> Floats:
    """Return what ``evaluate`` does, or raise a ``ValueError`` that names an unusable column."""
    columns = evaluate(terms, n, data)
    check_finite(columns, column_names(terms))
    return columns


def slope_terms(component: DistributionalComponent) -> list[Any]:
    """Return the formulae terms that have common coefficients, the intercept aside."""
    return [term.term for term in component.common_terms.values()]


def offset_terms(component: DistributionalComponent) -> list[Any]:
    """Return the formulae terms that are offsets."""
    return [term.term for term in component.offset_terms.values()]


def total_offset(
    component: DistributionalComponent, n: int, data: pd.DataFrame | None = None
) -> Floats | None:
    """Return the sum of the offsets, if there are any, on the training rows or on ``data``."""
    terms = offset_terms(component)
    return evaluate_finite(terms, n, data).sum(axis=0) if terms else None


def leverage_terms(component: DistributionalComponent) -> list[Any]:
    """Return the slope terms, followed by those that only have group effects."""
    terms = {term.name: term for term in slope_terms(component)}
    for term in component.group_specific_terms.values():
        if term.kind != "intercept":
            terms.setdefault(term.term.expr.name, term.term.expr)
    return list(terms.values())


def column_names(terms: list[Any]) -> tuple[str, ...]:
    """Return a name for each column of some formulae terms."""
    names: list[str] = []
    for term in terms:
        count = width(term.data)
        names += term.labels if len(term.labels) == count else [term.name] * count
    return tuple(names)


def derivation(terms: list[Any], table: pd.DataFrame) -> tuple[Mask | None, Floats | None]:
    """Flag the columns that are functions of other variables, and return those that are no term.

    A term is derived if it multiplies numbers, expands one into a basis, or transforms a variable
    that a simpler term already stands for.
    """

    def numeric_parts(term: Any) -> list[tuple[frozenset[str], Any]]:
        parts = (part for part in term.components if part.kind == "numeric")
        return [(frozenset(p.var_names.intersection(table.columns) or {p.name}), p) for p in parts]

    plain: dict[frozenset[str], str] = {}
    derived = set()
    for term in sorted(terms, key=lambda term: (len(term.components), len(term.name), term.name)):
        for variables, part in (parts := numeric_parts(term)):
            is_basis = width(part.value) > 1
            if len(parts) > 1 or is_basis or plain.setdefault(variables, part.name) != part.name:
                derived.add(term.name)
    if not derived:
        return None, None

    sources = {}
    for term in (term for term in terms if term.name in derived):
        for variables, part in numeric_parts(term):
            if variables not in plain:
                is_basis = width(part.value) > 1 and part.call.stateful_transform
                values = _expanded(part, table) if is_basis else part.value
                sources[variables] = np.asarray(values).reshape(len(table), -1).T
    flags = np.repeat([term.name in derived for term in terms], [width(t.data) for t in terms])
    return flags, np.vstack([np.empty((0, len(table))), *sources.values()])


def _expanded(basis: Any, table: pd.DataFrame) -> Any:
    """Return what a basis such as ``bs(x, df=4)`` expands: its first argument to use a column."""
    given = arguments(basis.call)
    argument = next((each for each in given if names_in(each) & {*table.columns}), given[0])
    return argument.eval(table, basis.env)


def group_effects(
    component: DistributionalComponent, n: int, data: pd.DataFrame | None = None
) -> tuple[GroupEffect, ...]:
    """Return each column of each group term, on the training rows or on ``data``."""
    starts, start, effects = {}, 0, []
    for term in leverage_terms(component):
        # A factor may have other columns as a group term than as a common one.
        starts[term.name, width(term.data)] = start
        start += width(term.data)
    for term in component.group_specific_terms.values():
        codes = term.group_index if data is None else _group_codes(term.term.factor, data)
        columns = evaluate([term.term.expr], n, data)
        factor, levels = term.term.factor.name, len(term.groups)
        first = starts.get((term.term.expr.name, len(columns)))
        for j, values in enumerate(columns):
            column = None if first is None else first + j
            effects.append(GroupEffect(codes, values, factor, levels, column))
    return tuple(effects)


def _group_codes(factor: Any, data: pd.DataFrame) -> Integers:
    """Return the position of each new row's group among a formulae factor's, or -1 if it is new."""
    parts = factor.components
    codes = np.array([pd.Index(part.levels).get_indexer(raw_values(part, data)) for part in parts])
    cells = np.ravel_multi_index(tuple(codes), [len(part.levels) for part in parts], mode="clip")
    return np.where((codes < 0).any(axis=0), -1, cells)


def level_coords(term: Any) -> dict[str, Any]:
    """Return the dimension, if any, that a common Bambi term has in the posterior."""
    return {} if term.kind == "intercept" else CommonTerm(term).coords


def width(values: Any) -> int:
    """Return the number of columns in a term's values."""
    return values.shape[1] if np.ndim(values) == 2 else 1


def coefficient_terms(component: DistributionalComponent) -> list[Any]:
    """Return the Bambi terms that have common coefficients, with the intercept first."""
    intercept = [component.intercept_term] if component.intercept_term else []
    return [*intercept, *component.common_terms.values()]


def coefficient_slices(component: DistributionalComponent) -> Iterator[tuple[Any, slice]]:
    """Pair each of those terms with its place among the coefficients."""
    start = 0
    for term in coefficient_terms(component):
        yield term, slice(start, start + width(term.data))
        start += width(term.data)
