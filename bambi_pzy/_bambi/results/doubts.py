"""The doubt about each group term of a posterior; see ``core/doubt.py``."""

from typing import Any

from bambi import Model

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.terms import evaluate
from bambi_pzy._bambi.results.draws import Posterior, effect_draws
from bambi_pzy._bambi.results.new_groups import unseen_levels
from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.doubt import DoubtfulTerm, doubt_of

type Doubts = dict[str, list[float]]  # for each column of a term; clear terms are left out


def find_doubts(model: Model, posterior: Posterior, rows: Integers | slice = slice(None)) -> Doubts:
    """Judge each group term by the levels that the fitted ``rows`` bear on."""
    problem, doubts = design_of(model).problem, {}
    counts = None if problem.counts is None else problem.counts[rows]
    for name, term in model.parameters["mu"].group_specific_terms.items():
        codes, columns = term.group_index[rows], evaluate([term.term.expr], len(problem.y))
        doubts[name] = [
            doubt_of(effects, ~unseen_levels(codes, len(term.groups), counts, values[rows]))
            for effects, values in zip(_by_column(term, posterior), columns, strict=True)
        ]
    return {name: own for name, own in doubts.items() if any(own)}


def doubtful_terms(model: Model, posterior: Posterior, doubts: Doubts) -> list[DoubtfulTerm]:
    """Return the columns that are in doubt, for the training rows."""
    terms = model.parameters["mu"].group_specific_terms
    return [
        DoubtfulTerm.of(terms[name].group_index, effects, doubt)
        for name, own in doubts.items()
        for effects, doubt in zip(_by_column(terms[name], posterior), own, strict=True)
        if doubt
    ]


def _by_column(term: Any, posterior: Posterior) -> list[Floats]:
    """Return the effects of each column as (chains * draws, levels)."""
    return [own.reshape(len(own), -1).T for own in effect_draws(term, posterior)]
