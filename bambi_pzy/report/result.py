"""The summary that users hold, and what of it fits on one screen."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bambi_pzy.labels import shorten
from bambi_pzy.report.render import Section, as_html, as_text

MOST_LINES = 16  # of one table, so that the whole report fits on a screen
MOST_LEVELS = 4  # a term with no more columns than this is never folded into one line
MOST_GROUPS = 8  # that are named for one factor


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The result of ``summary``. Its display is rounded and abridged, and its tables are neither.

    Attributes
    ----------
    coefficients : pandas.DataFrame
        The common coefficients, ``sigma`` or its coefficients, and the group standard deviations,
        named as in ``az.summary``. ``estimate`` and ``sd`` are the posterior's mean and standard
        deviation, ``lower`` and ``upper`` the interval's ends, and ``r_hat`` and ``ess`` ArviZ's
        rank R-hat and bulk ESS. ``information`` is the share of the information on a coefficient
        of ``mu`` that the weights kept.
    terms : pandas.DataFrame
        For each term of several ``columns``, ``p_zero``: the posterior probability of lying farther
        from the estimate than "all are zero" does. Read it as the p-value of a Wald test.
    r2 : float
        The robust R², with any group effects counted as explained.
    error_sd : float
        The standard deviation of an ordinary new row's error, in units of ``sigma`` times its
        relative scale.
    kinds : pandas.DataFrame
        The number of ``rows`` of each kind, and their ``mean_weight``.
    lowest : pandas.DataFrame
        The rows of lowest weight by their labels, with the ``weight``, ``kind``, ``residual`` and
        ``leverage`` of ``weight_table``, and the ``column`` in which each lies farthest out.
    remote : dict of str to pandas.DataFrame
        For each grouping factor that has remote groups, their lines of ``weight_table(model,
        by=...)`` under the fit's weights, from the lowest weight up.
    settings : dict of str to str
        The formula, family, likelihood, any relative scale, error law, rows and draws.
    warnings : tuple of str
        Those that the model raised, and any about the draws or about correlated residuals.
    prob : float
        The probability of the intervals.
    """

    coefficients: pd.DataFrame
    terms: pd.DataFrame
    r2: float
    error_sd: float
    kinds: pd.DataFrame
    lowest: pd.DataFrame
    remote: dict[str, pd.DataFrame]
    settings: dict[str, str]
    warnings: tuple[str, ...]
    prob: float
    _widths: dict[str, int] = field(repr=False)  # each variable's number of coefficients, in order

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())

    def _sections(self) -> Iterator[Section]:
        yield Section([f"{name}: {value}" for name, value in self.settings.items()])
        yield self._coefficients()
        if len(self.terms):
            tests = self.terms.assign(p_zero=self.terms["p_zero"].map(_probability))
            yield Section(["Are all of a term's coefficients zero?"], _abridged(tests))
        kinds = {
            "rows": self.kinds["rows"].map("{:,}".format),
            "mean weight": self.kinds["mean_weight"].map(lambda mean: _or_blank(mean, ".2f")),
        }
        yield Section([f"Robust R²: {self.r2:.2f}"])
        yield Section([], pd.DataFrame(kinds).rename_axis(None).T)
        if len(rows := self.lowest):
            numbers = {name: rows[name].map(_size) for name in ("residual", "leverage")}
            rows = rows.assign(
                weight=rows["weight"].map(_probability),
                column=rows["column"].map(shorten),
                **numbers,
            )
            yield Section(["Lowest weights:"], rows.rename(columns={"column": "far out in"}))
        for factor, groups in self.remote.items():
            yield _remote(factor, groups)
        if self.warnings:
            yield Section([f"Warning: {message}" for message in self.warnings])

    def _coefficients(self) -> Section:
        # Fold the widest terms first, until the table fits.
        folded, lines = set(), len(self.coefficients)
        for name, width in sorted(self._widths.items(), key=lambda item: -item[1]):
            if lines > MOST_LINES and width > MOST_LEVELS:
                folded.add(name)
                lines -= width - 1

        names, cells, start = [], [], 0
        for name, width in self._widths.items():
            part = self.coefficients.iloc[start : (start := start + width)]
            if name in folded:
                names.append(f"{name}[{width:,} columns]")
                worst = part["r_hat"].max(), part["ess"].min(), part["information"].min()
                cells.append(["…"] * 4 + _checks(*worst))
            else:
                names += list(part.index)
                cells += [_to_precision(row[:4]) + _checks(*row[4:]) for row in part.to_numpy()]
        ends = (f"{50 * (1 + side * self.prob):.6g}%" for side in (-1, 1))
        columns = ["estimate", "sd", *ends, "R-hat", "ESS", "info kept"]
        note = " (a folded term shows its worst; .coefficients has all)" * bool(folded)
        return Section([f"Coefficients{note}:"], _abridged(pd.DataFrame(cells, names, columns)))


def _remote(factor: str, groups: pd.DataFrame) -> Section:
    shown = groups[:MOST_GROUPS]
    cells = {
        "weight": shown["weight"].map(_probability),
        "distance": shown["distance"].map(_size),
        "rows": shown["rows"].map("{:,}".format),
    }
    more = f" ({len(shown)} of {len(groups):,}; .remote has all)" * (len(groups) > len(shown))
    line = (
        f"Remote groups of '{factor}'{more}. They keep their own effects, while the common "
        "coefficients and the group sd describe the other groups:"
    )
    return Section([line], pd.DataFrame(cells).rename_axis(None))


def _abridged(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the middle of a long table. The last lines stay, as they hold the scales."""
    if len(table) <= MOST_LINES + 1:
        return table
    gap = pd.DataFrame("…", [f"({len(table) - MOST_LINES:,} more)"], table.columns)
    return pd.concat([table.iloc[: MOST_LINES - 4], gap, table.iloc[-4:]])


def _to_precision(values: np.ndarray) -> list[str]:
    """Round an estimate, its sd and its interval to the second digit of the sd."""
    if not values[1] > 0:
        return [f"{value:.3g}" for value in values]
    last = int(np.floor(np.log10(values[1]))) - 1
    if -6 <= last <= 5:  # beyond, a column of zeros would be wider than an exponent
        return [f"{value:z.{max(-last, 0)}f}" for value in values]
    digits = np.floor(np.log10(np.maximum(np.abs(values), 10.0**last))).astype(int) - last
    return [f"{value:.{count}e}" for value, count in zip(values, digits, strict=True)]


def _checks(r_hat: float, ess: float, information: float) -> list[str]:
    return [_or_blank(r_hat, ".2f"), _or_blank(ess, ",.0f"), _or_blank(information, ".0%")]


def _or_blank(value: float, style: str) -> str:
    return "" if np.isnan(value) else format(value, style)


def _probability(value: float) -> str:
    if np.isnan(value):
        return "too few draws"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _size(value: float) -> str:
    return f"{value:z.1f}" if abs(value) < 1e5 else f"{value:.1e}"
