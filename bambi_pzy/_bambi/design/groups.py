"""The groups of a model by their labels, with their weights."""

import numpy as np
import pandas as pd
from bambi import Model

from bambi_pzy._bambi.design.design import Design, design_of
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.weighting.result import LOW_WEIGHT


def group_table(model: Model, by: str, likelihood: Likelihood | None = None) -> pd.DataFrame:
    """Return what ``weight_table`` does for a factor, under a fit's weights or the model's."""
    design = design_of(model)
    factors, likelihood = design.weighting.groups, likelihood or design.likelihood
    if not factors:
        raise ValueError(
            "'by' needs a formula with a group term, such as (1|g), and this has none."
        )
    if not isinstance(by, str) or by not in factors:
        raise ValueError(f"'by' must be one of the grouping factors {list(factors)}, got {by!r}.")
    terms = model.parameters["mu"].group_specific_terms.values()
    term, own = next(term for term in terms if term.term.factor.name == by), factors[by]
    weights = likelihood.group_weights.get(by, np.ones(len(own.rows)))
    columns = {
        "weight": weights,
        "distance": own.distances,
        "kind": np.where(weights < LOW_WEIGHT, "remote", "ordinary"),
        "rows": own.rows,
        "set_aside": np.bincount(
            term.group_index[likelihood.weights < LOW_WEIGHT], minlength=len(weights)
        ),
    }
    # One factor's levels keep their type, so that the table joins with the data.
    first, *others = term.term.factor.components
    labels = pd.Index(term.groups if others else first.levels, name=by)
    return pd.DataFrame(columns, labels)[own.rows > 0]


def remote_groups(model: Model, likelihood: Likelihood) -> dict[str, pd.DataFrame]:
    """Return the remote groups of each factor that has any, from the lowest weight up."""
    return {
        by: group_table(model, by, likelihood).query("kind == 'remote'").sort_values("weight")
        for by, weights in likelihood.group_weights.items()
        if weights.min() < LOW_WEIGHT
    }


def count_remote(design: Design) -> str:
    """Say in one line how many groups of each factor are remote."""
    weights = design.likelihood.group_weights
    return "; ".join(
        f"{np.count_nonzero(weights.get(by, 1) < LOW_WEIGHT)} of {np.count_nonzero(own.rows):,} "
        f"remote in '{by}'"
        for by, own in design.weighting.groups.items()
    )
