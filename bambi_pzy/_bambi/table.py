"""From the table a user holds to the one that formulas are evaluated on."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import formulae
import numpy as np
import pandas as pd
from formulae.terms import Call, Intercept
from pandas.api.types import is_bool_dtype, is_float_dtype, is_integer_dtype, is_numeric_dtype

from bambi_pzy.core.arrays import Integers
from bambi_pzy.core.weighting.problem import SPARE_ROWS

FACTOR_CALLS = ("C", "T", "S")
ARITHMETIC_CALLS = ("I", "poly", "np.power", "np.square", "np.multiply")


@dataclass(frozen=True)
class Roles:
    """The names in a model's formulas, by what is done with them."""

    used: frozenset[str]
    labels: frozenset[str]  # name groups or levels
    multiplied: frozenset[str]  # would overflow as integers
    bare: frozenset[str]  # are terms as they stand

    @classmethod
    def of(cls, formulas: Iterable[str]) -> Self:
        """Read the formula of the response, followed by those of other parameters."""
        used, labels, multiplied, bare = set(), set(), set(), set()
        for position, formula in enumerate(formulas):
            model = formulae.model_description(formula if position == 0 else formula.split("~")[1])
            used |= model.var_names
            terms = [*model.common_terms, *(term.expr for term in model.group_terms)]
            terms += [model.response.term] if model.response else []
            for term in model.group_terms:
                labels |= term.factor.var_names
            for term in (term for term in terms if not isinstance(term, Intercept)):
                for part in term.components:
                    callee = part.call.callee if isinstance(part, Call) else None
                    if callee is None:
                        bare |= part.var_names
                    if callee in FACTOR_CALLS:
                        labels |= part.var_names
                    elif callee in ARITHMETIC_CALLS or len(term.components) > 1:
                        multiplied |= part.var_names
        return cls(*map(frozenset, (used, labels, multiplied - labels, bare)))

    def is_factor(self, column: pd.Series) -> bool:
        """Say whether a column's values are levels, and never used as numbers."""
        return not is_number(column.dtype) or column.name in self.labels - self.bare


def is_number(dtype: Any) -> bool:
    """Say whether a column holds numbers or booleans, which pandas denies of Arrow's booleans."""
    return bool(is_numeric_dtype(dtype) or dtype.kind == "b")


def complete_rows(data: pd.DataFrame, roles: Roles, *, dropna: bool) -> Integers | slice:
    """Return the positions of the rows that have every value that the formulas use."""
    missing = {name: data[name].isna().to_numpy() for name in data.columns if name in roles.used}
    for name, flags in missing.items():
        if flags.ndim > 1:
            raise ValueError(f"'data' has {flags.shape[1]} columns named '{name}'.")
    missing = {name: flags for name, flags in missing.items() if flags.any()}
    if not missing:
        return slice(None)
    incomplete = np.logical_or.reduce(list(missing.values()))
    where = ", ".join(f"{flags.sum()} in '{name}'" for name, flags in missing.items())
    if incomplete.all():
        raise ValueError(f"Every row of 'data' has a missing value (NaN): {where}.")
    if not dropna:
        raise ValueError(
            f"'data' contains {incomplete.sum()} incomplete rows, with missing values (NaN): "
            f"{where}. Pass dropna=True to leave those rows out."
        )
    logging.getLogger("bambi").info(
        "Automatically removing %s/%s rows from the dataset.", incomplete.sum(), len(data)
    )
    return np.flatnonzero(~incomplete)


def with_plain_numbers(data: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the table with narrow, nullable and Arrow numbers as NumPy's widest."""
    wanted: dict[Any, Any] = {}
    for name, dtype in data.dtypes.items():
        if name not in roles.used or dtype == np.float64 or not is_number(dtype):
            continue
        if is_float_dtype(dtype) and name in roles.labels:
            continue
        if name in roles.multiplied or data[name].hasnans:
            wanted[name] = np.float64
        elif is_bool_dtype(dtype):
            wanted[name] = np.bool_
        else:
            fits = is_integer_dtype(dtype) and not data[name].max() >= 2**63
            wanted[name] = np.int64 if fits else np.float64
    return data.astype(wanted) if wanted else data


def check_table(data: pd.DataFrame, roles: Roles) -> None:
    """Refuse what Bambi would trip on, or spend long on, before the weights could say why."""
    if len(data) <= SPARE_ROWS:
        raise ValueError(
            f"Too few rows: 'data' has {len(data)}, and a model needs over {SPARE_ROWS}."
        )
    for name, dtype in data.dtypes.items():
        if name not in roles.bare or is_numeric_dtype(dtype):
            continue
        levels = pd.Series(data[name].unique()).astype(str)
        if (
            len(levels) > len(data) / 2 + 1
            and levels.str.fullmatch(r"\W*\d[\d\W]*(e.?\d+)?").mean() > 0.5
        ):
            raise ValueError(
                f"'{name}' holds numbers as text or as categories, so it would become a factor "
                f"with {len(levels)} levels for {len(data)} rows: too few rows for that many "
                f"coefficients. Convert it with pd.to_numeric, or write C({name}) to keep a factor."
            )
