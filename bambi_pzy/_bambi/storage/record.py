"""What a fit keeps of its model, so that no later change of the weight rule can alter it.

The posterior's attributes hold the settings, ``constant_data`` the training rows' weights, and the
group ``pzy`` the rest. docs/architecture.md lists them.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.priors import default_priors
from bambi_pzy._bambi.design.terms import leverage_terms, width
from bambi_pzy._bambi.inference.errors import learn
from bambi_pzy._bambi.inference.tree import Groups
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.prediction.predictive import Learnt
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits

FORMAT = 4
GROUP = "pzy"
CALIBRATED = "pzy_calibrated"


@dataclass(frozen=True)
class Record:
    """What a fit was made with, in the order of the rows and columns of the model at hand.

    Attributes
    ----------
    likelihood : Likelihood
    centres : dict of str to ndarray
        As in ``Design``.
    law : PredictiveLaw
    scale_limits : ScaleLimits or None
    default_priors : dict or None
        None if the fit did not store them.
    learnt : Learnt or None
        The errors that the fit predicts with. None if they are Laplace.
    """

    likelihood: Likelihood
    centres: dict[str, Floats]
    law: PredictiveLaw
    scale_limits: ScaleLimits | None = None
    default_priors: dict[str, Any] | None = None
    learnt: Learnt | None = None


def with_record(model: Model, groups: Groups, route: str) -> xr.DataTree:
    """Join the groups of a new fit and its record into a tree."""
    design = design_of(model)
    settings, likelihood = design.weighting.settings, design.likelihood
    groups["posterior"].attrs.update(
        inference_method=route,
        pzy_format=FORMAT,
        pzy_method=settings.method,
        pzy_k=settings.k,
        pzy_trust_leverage=int(settings.trust_leverage),  # netCDF has no booleans
        pzy_noise=likelihood.noise.name.lower(),
        pzy_adjust=int(settings.adjust),
        pzy_correlated=int(settings.correlated),
        pzy_power=likelihood.power or 1.0,
        pzy_cutoff=design.weights.cutoff,
    )
    if settings.quantile:
        groups["posterior"].attrs["pzy_quantile"] = settings.quantile
    learnt = learn(model, groups["posterior"])
    # As coordinates, because ArviZ takes the variables of this group for predictors.
    rows = {
        "__obs__": np.arange(len(likelihood.weights)),
        "pzy_weight": ("__obs__", likelihood.weights.copy()),
        "pzy_predictive_weight": ("__obs__", likelihood.predictive_weights.copy()),
    }
    given = groups.get("constant_data")
    constants = xr.Dataset(coords=rows) if given is None else given.assign_coords(rows)
    sections = {
        "law": design.weighting.law.to_arrays(),
        "centre": design.centres,
        "fingerprint": vars(design.fingerprint),
        "scale": vars(design.weighting.scale_limits) if design.weighting.scale_limits else {},
        "rows": {} if likelihood.jitter is None else {"jitter": likelihood.jitter},
        "groups": likelihood.group_weights,
        "errors": vars(learnt) if learnt else {},
    }
    arrays = {
        f"{section}_{name}": ([f"{section}_{name}_dim{j}" for j in range(part.ndim)], part.copy())
        for section, parts in sections.items()
        for name, part in parts.items()
    }
    texts = {"terms": design.labels, "columns": term_widths(model), "priors": default_priors(model)}
    record = xr.Dataset(arrays, attrs={name: json.dumps(text) for name, text in texts.items()})
    idata, groups = xr.DataTree(), groups | {"constant_data": constants, GROUP: record}
    idata.children = {name: xr.DataTree(group) for name, group in groups.items()}
    return idata


def term_widths(model: Model) -> dict[str, dict[str, int]]:
    """Return, for each linear predictor, the number of columns of each term, in order."""
    return {
        name: {term.name: width(term.data) for term in leverage_terms(component)}
        for name, component in model.conditional_parameters.items()
    }


def section_of(group: xr.DataTree, section: str) -> dict[str, Floats]:
    """Return the arrays that ``with_record`` stored under one heading."""
    prefix, arrays = f"{section}_", {str(key): part.values for key, part in group.variables.items()}
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
