"""A record, from the groups of a fit or, if it has only draws, from the model."""

import json

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design.design import Design, design_of
from bambi_pzy._bambi.storage.matching import find_rows
from bambi_pzy._bambi.storage.record import GROUP, Record, section_of, term_widths
from bambi_pzy.core.likelihood.asymmetric import AsymmetricLaplace
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.noise import NOISES
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.prediction.predictive import Learnt
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits


def stored_weights(idata: xr.DataTree) -> Floats:
    """Return the training rows' weights and predictive weights, as (2, rows)."""
    stored = idata.children["constant_data"].variables
    return np.array([stored["pzy_weight"].values, stored["pzy_predictive_weight"].values])


def read_record(model: Model, idata: xr.DataTree) -> Record:
    """Return the record that a fit holds. The model's rows and terms may be in another order."""
    design, group, attrs = design_of(model), idata.children[GROUP], idata["posterior"].attrs
    rows = find_rows(design, group)
    stored, centres = json.loads(group.attrs["columns"]), section_of(group, "centre")
    order = {}  # where each of the model's columns lies in the fit
    for name, own in term_widths(model).items():
        terms = np.repeat(list(own), list(own.values()))
        rank = {term: position for position, term in enumerate(stored[name])}
        order[name] = np.argsort(np.argsort([rank[term] for term in terms], kind="stable"))
        centres[name] = centres[name][order[name]]
    law = PredictiveLaw.from_arrays(section_of(group, "law")).reordered(order["mu"])
    weights, predictive = stored_weights(idata)
    jitter, quantile = section_of(group, "rows").get("jitter"), attrs.get("pzy_quantile")
    likelihood = Likelihood(
        design.response,
        weights[rows],
        predictive[rows],
        AsymmetricLaplace(float(quantile)) if quantile else NOISES[attrs["pzy_noise"]],
        float(attrs["pzy_power"]) if attrs["pzy_adjust"] else None,
        None if jitter is None else jitter[:, rows],
        law.relative.at(design.problem.predictors) if len(law.relative) else 1.0,
        section_of(group, "groups"),
    )
    parts = {key: part[:, order["sigma"]] for key, part in section_of(group, "scale").items()}
    limits, errors = ScaleLimits(**parts) if parts else None, section_of(group, "errors")
    priors = json.loads(group.attrs["priors"])
    return Record(likelihood, centres, law, limits, priors, Learnt(**errors) if errors else None)


def own_record(design: Design) -> Record:
    """Return the model's own likelihood, centres and laws."""
    weighting = design.weighting
    return Record(design.likelihood, design.centres, weighting.law, weighting.scale_limits)


def is_bare(design: Design, idata: xr.DataTree, group: str = GROUP) -> bool:
    """Say whether a fit lacks its weights or ``group``, as a variational fit's draws do.

    Such draws go with the model's weights, so it is a ``ValueError`` if they had others.
    """
    attrs, cutoff = idata["posterior"].attrs, design.weights.cutoff
    lacking = sorted({"constant_data", group} - idata.children.keys())
    bare = bool(lacking) or "pzy_format" not in attrs
    if bare and not np.isclose(attrs.get("pzy_cutoff", cutoff), cutoff):
        raise ValueError(
            f"'idata' was fitted with other weights than the model's, and lacks the groups "
            f"that hold them, {lacking}. Pass the whole fit."
        )
    return bare
