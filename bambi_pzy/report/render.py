"""Sections of lines and tables, as text and as HTML."""

import textwrap
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

import pandas as pd

from bambi_pzy.labels import shorten

WIDTH = 80  # of a terminal
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # or a notebook would typeset a label with two $ signs


class Section(NamedTuple):
    """Some lines, and perhaps a table under them whose cells are already formatted."""

    lines: list[str]
    table: pd.DataFrame | None = None


def as_text(sections: Iterable[Section]) -> str:
    """Lay sections out for a terminal."""
    parts = []
    for lines, table in sections:
        text = [textwrap.fill(line, WIDTH, subsequent_indent="  ") for line in lines]
        if table is not None:
            text += map(str.rstrip, _labelled(table).to_string().splitlines())
        parts.append("\n".join(text))
    return "\n\n".join(parts)


def as_html(sections: Iterable[Section]) -> str:
    """Lay sections out for a notebook, with all of their text escaped."""
    parts = []
    for lines, table in sections:
        if lines:
            parts.append(f"<p>{'<br>'.join(map(escape, lines))}</p>")
        if table is not None:
            parts.append(_labelled(table).to_html(border=0, escape=True, justify="right"))
    return "\n".join([f'<div class="{NO_MATHS}">', *parts, "</div>"])


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([shorten(name) for name in table.index])
