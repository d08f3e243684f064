"""What a fit keeps of its model, so that no later change of the weight rule can alter it.

The posterior's attributes hold the settings, ``constant_data`` the training rows' weights, and the
group ``pzy`` the rest. docs/index.md lists them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import xarray as xr
from bambi import Model

from bambi_pzy._bambi.compat import duplicate
from bambi_pzy._bambi.design.advice import warn
from bambi_pzy._bambi.design.design import Design, design_of
from bambi_pzy._bambi.design.priors import default_priors, restore_default_priors
from bambi_pzy._bambi.design.support import check_names, sampled_variables
from bambi_pzy._bambi.design.terms import leverage_terms, width
from bambi_pzy._bambi.inference.tree import Groups
from bambi_pzy._bambi.results import format_1
from bambi_pzy._bambi.results.errors import learn
from bambi_pzy.core.likelihood.likelihood import Likelihood
from bambi_pzy.core.likelihood.noise import NOISES
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.fingerprint import Fingerprint
from bambi_pzy.core.prediction.predictive import Learnt
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.pilot.relative_scale import RelativeScale

FORMAT = 4
GROUP = "pzy"
CALIBRATED = "pzy_calibrated"
SAME_MODEL = "Make the model from the same formula and training rows, and pass new rows as data=."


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
        pzy_power=likelihood.power or 1.0,
        pzy_cutoff=design.weights.cutoff,
    )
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
        "errors": vars(learnt) if learnt else {},
    }
    arrays = {
        f"{section}_{name}": ([f"{section}_{name}_dim{j}" for j in range(part.ndim)], part.copy())
        for section, parts in sections.items()
        for name, part in parts.items()
    }
    texts = {"terms": design.labels, "columns": _columns(model), "priors": default_priors(model)}
    record = xr.Dataset(arrays, attrs={name: json.dumps(text) for name, text in texts.items()})
    idata, groups = xr.DataTree(), groups | {"constant_data": constants, GROUP: record}
    idata.children = {name: xr.DataTree(group) for name, group in groups.items()}
    return idata


def load(model: Model, idata: xr.DataTree) -> Record:
    """Return the record of a fit, or raise a ``ValueError`` if it is not this model's."""
    design, groups = design_of(model), idata.children
    attrs = groups["posterior"].attrs
    version = attrs.get("pzy_format")
    if version not in (None, *range(1, FORMAT + 1)):
        raise ValueError(
            f"'idata' has pzy_format={version}, but this version of bambi_pzy reads formats up to "
            f"{FORMAT}. Upgrade bambi_pzy."
        )
    if version is not None:
        _check_settings(attrs, design)
    _check_variables(model, groups["posterior"])

    law, limits = design.weighting.law, design.weighting.scale_limits
    scale = 1 / float(attrs.get("pzy_consistency", 1))  # format 3 rescaled sigma under normal noise
    own = Record(design.likelihood, design.centres, law, limits)
    if version is not None and version < 4:  # these had one scale
        law = replace(law, relative=RelativeScale.constant(len(design.problem.predictors)))
        own = replace(own, likelihood=replace(design.likelihood, scale=scale), law=law)
    needed = {"constant_data", "observed_data" if version == 1 else GROUP}
    if version is None or not needed <= groups.keys():
        # Draws on their own, such as a variational fit's, go with the model's weights.
        if not np.isclose(attrs.get("pzy_cutoff", design.weights.cutoff), design.weights.cutoff):
            raise ValueError(
                f"'idata' was fitted with other weights than the model's, and lacks the groups "
                f"that hold them, {sorted(needed - groups.keys())}. Pass the whole fit."
            )
        has_law = version is None or version >= 4
        return replace(own, learnt=learn(model, groups["posterior"]) if has_law else None)

    stored = groups["constant_data"].variables
    weights, predictive = stored["pzy_weight"].values, stored["pzy_predictive_weight"].values
    if version == 1:  # always the published model
        rows: Integers | slice = format_1.find_rows(model, idata, weights, predictive)
        likelihood = Likelihood(design.response, weights[rows], predictive[rows])
        return replace(own, likelihood=likelihood, scale_limits=None)
    rows, jitter = _find_rows(design, groups[GROUP]), _section(groups[GROUP], "rows").get("jitter")
    likelihood = Likelihood(
        design.response,
        weights[rows],
        predictive[rows],
        NOISES[attrs["pzy_noise"]],
        float(attrs["pzy_power"]) if attrs["pzy_adjust"] else None,
        None if jitter is None else jitter[:, rows],
        scale,
    )
    return _read_group(model, groups[GROUP], likelihood)


def as_fitted(model: Model, idata: xr.DataTree) -> Model:
    """Return a twin of the model with the likelihood, centres and default priors of a fit."""
    record, design, twin = load(model, idata), design_of(model), duplicate(model)
    twin.pzy_design = replace(design, likelihood=record.likelihood, centres=record.centres)
    if record.default_priors is not None:
        restore_default_priors(twin, record.default_priors)
    elif not np.allclose(record.likelihood.weights, design.likelihood.weights, atol=1e-4):
        warn(
            "'idata' has format 1, which does not hold its default priors or their centre. Those "
            "of the model are used, and they may differ a little. Refit for exact results."
        )
    return twin


def refuse_calibrated(idata: xr.DataTree) -> None:
    """Raise a ``ValueError`` if a log-likelihood is asked of adjusted draws."""
    if CALIBRATED in idata["posterior"].attrs:
        raise ValueError(
            "'idata' holds calibrated draws, which are not a posterior, so they have no "
            "log-likelihood. Use the fit that was passed to calibrate()."
        )


def _check_settings(attrs: Mapping[Any, Any], design: Design) -> None:
    """Compare the settings that the fit's format holds, with ``noise`` as it was resolved."""
    own = vars(design.weighting.settings) | {"noise": design.likelihood.noise.name.lower()}
    fitted = {name: type(value)(attrs.get(f"pzy_{name}", value)) for name, value in own.items()}
    fitted["trust_leverage"] = bool(attrs.get("pzy_trust_leverage"))
    if design.weighting.settings.noise == "auto":  # it may have meant another when the fit was made
        fitted["noise"] = own["noise"]
    if fitted != own:
        names = [name for name in own if name in ("k", "method") or own[name] != fitted[name]]

        def describe(settings: dict[str, Any]) -> str:
            shown = settings | {"k": int(k) if (k := settings["k"]).is_integer() else k}
            return " and ".join(f"{name}={shown[name]!r}" for name in names)

        raise ValueError(
            f"'idata' was fitted with {describe(fitted)}, but the model has {describe(own)}. Make "
            "the model with the same settings."
        )


def _check_variables(model: Model, posterior: xr.DataTree) -> None:
    check_names(model)
    for name, _ in sampled_variables(model):
        if name not in posterior.variables:
            raise ValueError(
                f"'idata' has no draws of '{name}'. Make the model with the formula and the "
                "aliases that it was fitted with."
            )
    sigma = model.marginal_parameters.get("sigma")
    if sigma and isinstance(sigma.prior, int | float) and (sigma.alias or "sigma") in posterior:
        raise ValueError("'idata' has draws of 'sigma', but the model's is a constant.")


def _find_rows(design: Design, group: xr.DataTree) -> Integers | slice:
    """Return where each of the model's rows lies in the fit."""
    terms = json.loads(group.attrs["terms"])
    for names, problem in (
        (terms.keys() - design.labels.keys(), "with {}, which the model lacks"),
        (design.labels.keys() - terms.keys(), "without {}, which the model has"),
        ({name for name, _ in terms.items() - design.labels.items()}, "to other levels of {}"),
    ):
        if names:
            listed = ", ".join(map(repr, sorted(names)))
            raise ValueError(f"'idata' was fitted {problem.format(listed)}. {SAME_MODEL}")

    parts = _section(group, "fingerprint")
    fingerprint = Fingerprint(*(parts[part.name] for part in fields(Fingerprint)))
    if fingerprint.equals(design.fingerprint):
        return slice(None)
    if (rows := fingerprint.find(design.variables)) is None:
        changed = ", ".join(map(repr, fingerprint.changed(design.variables)))
        what = f"values of {changed}" if changed else "rows"
        raise ValueError(f"'idata' was fitted to other {what} than the model holds. {SAME_MODEL}")
    return rows


def _read_group(model: Model, group: xr.DataTree, likelihood: Likelihood) -> Record:
    """Read the rest of a record. The model's terms may be in another order."""
    stored, centres = json.loads(group.attrs["columns"]), _section(group, "centre")
    order = {}  # where each of the model's columns lies in the fit
    for name, own in _columns(model).items():
        terms = np.repeat(list(own), list(own.values()))
        rank = {term: position for position, term in enumerate(stored[name])}
        order[name] = np.argsort(np.argsort([rank[term] for term in terms], kind="stable"))
        centres[name] = centres[name][order[name]]
    law = PredictiveLaw.from_arrays(_section(group, "law")).reordered(order["mu"])
    if len(law.relative):
        scale = law.relative.at(design_of(model).problem.predictors)
        likelihood = replace(likelihood, scale=scale)
    parts = {key: part[:, order["sigma"]] for key, part in _section(group, "scale").items()}
    limits, errors = ScaleLimits(**parts) if parts else None, _section(group, "errors")
    priors = json.loads(group.attrs["priors"])
    return Record(likelihood, centres, law, limits, priors, Learnt(**errors) if errors else None)


def _columns(model: Model) -> dict[str, dict[str, int]]:
    """Return, for each linear predictor, the number of columns of each term, in order."""
    return {
        name: {term.name: width(term.data) for term in leverage_terms(component)}
        for name, component in model.conditional_parameters.items()
    }


def _section(group: xr.DataTree, section: str) -> dict[str, Floats]:
    prefix, arrays = f"{section}_", {str(key): part.values for key, part in group.variables.items()}
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
