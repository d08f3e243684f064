"""Factors with too few levels, or with too many for the memory."""

import tracemalloc

import bambi as bmb
import formulae
import numpy as np
import pandas as pd
import pytest
from helpers import line

from bambi_pzy import memory


@pytest.mark.parametrize("term", ["(1|g)", "(x|g)", "(1|h) + (0 + x|g)"])
@pytest.mark.parametrize("g", ["a", pd.Categorical(["a"] * 100, ["b", "a"], ordered=True)])
def test_a_grouping_factor_needs_two_levels(term, g):
    with pytest.raises(ValueError, match=r"factor 'g' has only one level, 'a'"):
        bmb.Model(f"y ~ x + {term}", line().assign(g=g, h=np.arange(100) % 5), family="pzy")


def test_many_groups_are_refused_before_the_formula_is_evaluated(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 8 * 10**9)
    monkeypatch.setattr(formulae, "design_matrices", lambda *_: pytest.fail("evaluated"))
    data = line(100_000).assign(g=np.arange(100_000) // 5)
    with pytest.raises(MemoryError, match=r"'g' has 20,000 levels.*dense.*need 16.0 GB, and 8.0"):
        bmb.Model("y ~ x + (1|g)", data, family="pzy")


@pytest.mark.parametrize("terms", ["(1|g)", "(x + b|g)", "(1|a/b)", "g + (1|g)", "C(g)", "f"])
def test_the_guard_allows_for_what_formulae_takes(terms, monkeypatch):
    g = np.arange(20_000) % 400
    data = line(len(g)).assign(g=g, a=g // 20, b=g % 20, f=g.astype(str))
    tracemalloc.start()
    formulae.design_matrices(f"y ~ {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(formulae, "design_matrices", lambda *_: 1 / 0)  # past the guard
    for share, error in ((0.9, MemoryError), (1.05, ZeroDivisionError)):
        monkeypatch.setattr(memory, "available_memory", lambda share=share: share * peak)
        with pytest.raises(error):
            bmb.Model(f"y ~ {terms}", data, family="pzy")
