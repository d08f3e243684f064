"""From the table a user holds to the one that formulas are evaluated on."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from bambi import Model
from pandas.api.types import (
    infer_dtype,
    is_bool_dtype,
    is_float_dtype,
    is_integer_dtype,
    is_numeric_dtype,
)

from bambi_pzy._bambi.design.roles import Roles, describe, factor_terms
from bambi_pzy.core.numerics.arrays import Integers
from bambi_pzy.core.weighting.problem import SPARE_ROWS
from bambi_pzy.memory import lacking_memory

# What each of pandas' kinds of time is called, and how a column of it becomes a duration.
TIMES = {
    "datetime64": ("dates or times", "({0} - {0}.min())"),
    "datetime": ("dates or times", "({0} - {0}.min())"),
    "date": ("dates or times", "pd.to_timedelta({0} - {0}.min())"),
    "period": ("dates or times", "({0}.dt.start_time - {0}.min().start_time)"),
    "timedelta64": ("durations", "{0}"),
    "timedelta": ("durations", "{0}"),
}


@dataclass(frozen=True)
class Table:
    """The rows that a model keeps, with its own copy of the columns that its formulas use."""

    rows: pd.DataFrame
    roles: Roles

    @classmethod
    def of(cls, data: pd.DataFrame, formulas: Sequence[str], *, dropna: bool) -> Self:
        """Check the user's table, and take its complete rows."""
        descriptions = describe(formulas)
        roles = Roles.of(descriptions)
        data = data.iloc[complete_rows(data, roles, dropna=dropna)]
        # Copy-on-write does not guard against edits of an array that the table was made from.
        used = [name in roles.used for name in data.columns]
        rows = _with_plain_numbers(data.loc[:, used], roles).copy()
        _check_table(rows, roles)
        _check_indicators(rows, descriptions)
        if not all(used):
            rows = pd.concat([rows, data.loc[:, np.invert(used)]], axis=1)
        return cls(rows, roles)

    def conform(self, data: Any) -> pd.DataFrame:
        """Prepare new rows, from pandas or polars, as these were."""
        if not isinstance(data, pd.DataFrame):
            if not hasattr(data, "get_column"):
                raise ValueError(
                    f"'data' must be a pandas or polars DataFrame, got {type(data).__name__}."
                )
            # Column by column, since polars' own conversion needs pyarrow.
            columns = {
                name: data.get_column(name).to_numpy()
                for name in data.columns
                if name in self.roles.used
            }
            data = pd.DataFrame(columns, pd.RangeIndex(len(data)))
        return _with_plain_numbers(data, self.roles)


def check_groups(model: Model) -> None:
    """Refuse a grouping factor whose rows all have one level."""
    for term in model.parameters["mu"].group_specific_terms.values():
        if np.ptp(term.group_index) == 0:
            raise ValueError(
                f"The grouping factor '{term.term.factor.name}' has only one level, "
                f"'{term.groups[term.group_index[0]]}', so nothing can vary between its groups. "
                f"Drop the term ({term.name}), or check that the table holds the other groups."
            )


def is_number(dtype: Any) -> bool:
    """Say whether a column holds numbers or booleans, which pandas denies of Arrow's booleans."""
    return bool(is_numeric_dtype(dtype) or dtype.kind == "b")


def complete_rows(data: pd.DataFrame, roles: Roles, *, dropna: bool) -> Integers | slice:
    """Return the positions of the rows that have every value that the formulas use."""
    missing = {name: pd.isna(data[name].values) for name in data.columns if name in roles.used}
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


def _with_plain_numbers(data: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the table with narrow, nullable and Arrow numbers as NumPy's widest of their kind.

    Integers that only enter arithmetic become floats, which give the same values without overflow.
    """
    wanted: dict[Any, Any] = {}
    for name, dtype in data.dtypes.items():
        if name not in roles.used or dtype == np.float64 or not is_number(dtype):
            continue
        if is_float_dtype(dtype) and name in roles.labels:
            continue  # widening would change the levels' names
        column = data[name]
        if column.hasnans:
            wanted[name] = np.float64
        elif is_bool_dtype(dtype):
            wanted[name] = np.bool_
        elif is_integer_dtype(dtype) and name not in roles.computed - roles.typed:
            wanted[name] = np.uint64 if len(column) and int(column.max()) >= 2**63 else np.int64
        else:
            wanted[name] = np.float64
    return data.astype(wanted) if wanted else data


def _check_table(data: pd.DataFrame, roles: Roles) -> None:
    """Refuse what Bambi would trip on, or spend long on, before the weights could say why."""
    if len(data) <= SPARE_ROWS:
        raise ValueError(
            f"Too few rows: 'data' has {len(data)}, and a model needs over {SPARE_ROWS}."
        )
    for name, dtype in data.dtypes.items():
        if name not in roles.bare or is_numeric_dtype(dtype):
            continue
        levels = pd.Series(data[name].unique()).astype(object)
        too_many, kind = len(levels) > len(data) / 2 + 1, infer_dtype(levels)
        if kind in TIMES and (too_many or dtype != "category"):
            what, duration = TIMES[kind]
            recipe = duration.format(f"data['{name}']") + " / pd.Timedelta(days=1)"
            raise ValueError(
                f"'{name}' holds {what}, which a formula cannot use as they are. Convert them to "
                f"numbers, as in {recipe}, or write C({name}) for a factor."
            )
        if too_many and levels.astype(str).str.fullmatch(r"\W*\d[\d\W]*(e.?\d+)?").mean() > 0.5:
            raise ValueError(
                f"'{name}' holds numbers as text or as categories, so it would become a factor "
                f"with {len(levels)} levels for {len(data)} rows: too few rows for that many "
                f"coefficients. Convert it with pd.to_numeric, or write C({name}) to keep a factor."
            )


def _check_indicators(data: pd.DataFrame, descriptions: list[Any]) -> None:
    """Refuse factors whose indicators, which formulae holds densely, would not fit in memory."""
    texts = {name for name, dtype in data.dtypes.items() if not is_number(dtype)}
    levels, columns = {}, 0
    for term, (names, copies) in factor_terms(descriptions, texts).items():
        levels[term] = math.prod(data[name].nunique() for name in names.intersection(data.columns))
        columns += copies * levels[term]
    if lack := lacking_memory(8 * len(data) * columns):
        term = max(levels, key=levels.__getitem__)
        raise MemoryError(
            f"'{term}' has {levels[term]:,} levels. Bambi's formula library makes a dense matrix "
            f"of rows by levels, even for a group term, so {len(data):,} rows {lack}. Fit a "
            "sample of the levels, with all of their rows."
            + " For nested factors, make one column that labels the pairs that occur."
            * (":" in term)
        )
