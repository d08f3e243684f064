"""What a model's formulas do with each name in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import formulae
import numpy as np
from formulae.terms import Call
from formulae.terms.call_resolver import LazyCall, LazyVariable

FACTOR_CALLS = ("C", "T", "S")
NUMERIC_CALLS = ("I", "poly", "bs", "scale", "center", "standardize", "offset")


@dataclass(frozen=True)
class Roles:
    """The names in a model's formulas, by what is done with them."""

    used: frozenset[str]
    bare: frozenset[str]  # are terms, or factors of terms, as they stand
    labels: frozenset[str]  # name groups or levels as they stand
    computed: frozenset[str]  # enter arithmetic, where integers could overflow
    typed: frozenset[str]  # reach code to which an integer is not the same as a float

    @classmethod
    def of(cls, descriptions: Iterable[Any]) -> Self:
        """Read what ``describe`` returns."""
        used, bare, labels, computed, typed = set(), set(), set(), set(), set()
        for model in descriptions:
            used |= model.var_names
            for term in model.group_terms:
                typed |= term.factor.var_names
                labels |= {part.name for part in term.factor.components}
                labels |= _level_names(term.factor)
            terms = [*model.common_terms, *(term.expr for term in model.group_terms)]
            for term in [*terms, model.response.term] if model.response else terms:
                typed |= typed_names(term)
                labels |= _level_names(term)
                for part in (parts := getattr(term, "components", ())):
                    if not isinstance(part, Call):
                        bare |= part.var_names
                    if isinstance(part, Call) or len(parts) > 1:
                        computed |= part.var_names
        return cls(*map(frozenset, (used, bare, labels & used, computed, typed)))


def factor_terms(descriptions: Iterable[Any], texts: set[str]) -> dict[str, tuple[set[str], int]]:
    """Return the columns that each term or grouping factor crosses, and its copies at the peak.

    formulae copies indicators once, to stack, cross or replace them, unless one column is the
    grouping factor of one term. ``texts`` names the columns that are factors if they stand bare.
    """
    terms = {}
    for model in descriptions:
        for term in model.terms:
            is_group = term in model.group_terms
            factor = term.factor if is_group else term
            parts = {part.name for part in getattr(factor, "components", ())}
            if names := parts & (factor.var_names if is_group else texts) | _level_names(factor):
                is_alone = is_group and len(parts) == 1 and factor.name not in terms
                terms[factor.name] = names, 1 if is_alone else 2
    return terms


def describe(formulas: Iterable[str]) -> list[Any]:
    """Parse the formula of the response, followed by those of other parameters."""
    main, *others = formulas
    if "||" in main:
        raise ValueError(
            f"The formula {main!r} has '||', which Bambi cannot read. For independent intercepts "
            "and slopes write '|', and pass family=PZY(correlated=False)."
        )
    sides = [main, *(formula.split("~")[1] for formula in others)]
    return [formulae.model_description(side) for side in sides]


def typed_names(term: Any) -> set[str]:
    """Return the names that a formulae term hands to a function that may need integers."""
    calls = (call for call in _calls(term) if not _takes_floats(call.callee))
    return set().union(*map(names_in, calls))


def names_in(expression: Any) -> set[str]:
    """Return the variables in a call or in one of its arguments."""
    return {node.name for node in _walk(expression) if isinstance(node, LazyVariable)}


def arguments(expression: Any) -> list[Any]:
    """Return the operands of a call or an operator, whether given by position or by name."""
    return [*getattr(expression, "args", ()), *getattr(expression, "kwargs", {}).values()]


def _level_names(term: Any) -> set[str]:
    given = (a for call in _calls(term) if call.callee in FACTOR_CALLS for a in arguments(call))
    return {argument.name for argument in given if isinstance(argument, LazyVariable)}


def _takes_floats(callee: str) -> bool:
    module, _, name = callee.rpartition(".")
    function = getattr(np, name, None) if module in ("np", "numpy") else None
    return callee in NUMERIC_CALLS or bool({"d->d", "dd->d"} & {*getattr(function, "types", ())})


def _calls(term: Any) -> Iterator[LazyCall]:
    for part in getattr(term, "components", ()):
        if isinstance(part, Call):
            yield from (node for node in _walk(part.call) if isinstance(node, LazyCall))


def _walk(expression: Any) -> Iterator[Any]:
    yield expression
    for argument in arguments(expression):
        yield from _walk(argument)
