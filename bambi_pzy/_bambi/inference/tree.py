"""Our own samplers' draws, laid out and checked as Bambi's are."""

import logging
from datetime import UTC, datetime
from typing import Any

import bambi
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from bambi import Model, Prior
from bambi.backend.terms import GroupSpecificTerm
from bambi.utils import get_aliased_name

from bambi_pzy._bambi import VERSION
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.terms import coefficient_slices, level_coords
from bambi_pzy._bambi.inference.factors import (
    column_slices,
    correlated_factors,
    is_noncentered,
    sd_name,
)
from bambi_pzy._bambi.inference.options import Options
from bambi_pzy.core.likelihood.covariance import correlation_of, pairs_of
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.sampling.chains import Draws
from bambi_pzy.core.sampling.convergence import clearly_mixed

type Groups = dict[str, xr.Dataset]  # those of a fit, which are slow to join into a tree
type Variables = dict[str, tuple[tuple[str, ...], Floats]]

SAMPLE_DIMS = ("chain", "draw")
INTERFACE = {"modeling_interface": "bambi", "modeling_interface_version": bambi.__version__}
# PyMC's limits, from Vehtari et al. (2021), and its logger, so that one filter serves all samplers.
LARGEST_RHAT, LEAST_ESS, FEWEST_DRAWS = 1.01, 100, 100
_log = logging.getLogger("pymc")


def to_groups(model: Model, draws: Draws, options: Options, *, seconds: float) -> Groups:
    """Return draws, whose intercept is at zero, under the names and dimensions of Bambi's."""
    variables: Variables = {}
    levels: dict[str, Any] = {}

    def add_common_terms(parameter: str, coefficients: Floats) -> None:
        for term, columns in coefficient_slices(model.parameters[parameter]):
            levels.update(coords := level_coords(term))
            values = coefficients[..., columns if coords else columns.start].copy()
            variables[get_aliased_name(term)] = (*SAMPLE_DIMS, *coords), values

    if isinstance(getattr(sigma := model.parameters["sigma"], "prior", None), Prior):
        variables[get_aliased_name(sigma)] = SAMPLE_DIMS, draws.sigma
    add_common_terms("mu", draws.coefficients)
    sampled, derived, group_levels = _group_variables(model, draws, options.omit_offsets)
    variables.update(sampled)
    if "sigma" in model.conditional_parameters:
        add_common_terms("sigma", draws.scale_coefficients)
    variables, levels = variables | derived, levels | group_levels

    shared: dict[str, Any] = {
        "created_at": datetime.now(UTC).isoformat(),
        "inference_library": "bambi_pzy",
        "inference_library_version": VERSION,
        **INTERFACE,
    }
    run = shared | {
        "sample_dims": [*SAMPLE_DIMS],
        "sampling_time": seconds,
        "tuning_steps": options.tune,
    }
    samples = xr.Coordinates(dict(zip(SAMPLE_DIMS, map(np.arange, draws.sigma.shape), strict=True)))
    statistics = {name: (SAMPLE_DIMS, values) for name, values in draws.statistics.items()}
    y = design_of(model).response.y
    return {
        "posterior": xr.Dataset(variables, samples.assign(levels), run),
        "sample_stats": xr.Dataset(statistics, samples, run),
        "observed_data": xr.Dataset(
            {get_aliased_name(model.response_term): ("__obs__", y.copy())},
            {"__obs__": np.arange(len(y))},
            shared | {"sample_dims": []},
        ),
    }


def _group_variables(
    model: Model, draws: Draws, omit_offsets: bool
) -> tuple[Variables, Variables, dict[str, Any]]:
    """Return the sampled and the derived variables of the group terms, and their coordinates.

    In Bambi's non-centred form the offsets are sampled, and the effects come last, as derived.
    """
    sampled: Variables = {}
    derived: Variables = {}
    levels: dict[str, Any] = {}
    sds = draws.group_sds
    for term, own in column_slices(model.parameters["mu"].group_specific_terms.values()):
        name, coords = get_aliased_name(term), GroupSpecificTerm(term, False).coords
        by_group, *by_column = coords
        sd, effects = (
            np.stack(parts[own], axis=2) if by_column else parts[own.start]
            for parts in (sds, draws.effects)
        )
        dims, levels = (*SAMPLE_DIMS, *by_column, by_group), coords | levels
        sampled[sd_name(term)] = dims[:-1], sd
        noncentered = is_noncentered(model, term)
        if noncentered and not omit_offsets:
            sampled[f"{name}_offset"] = dims, effects / sd[..., None]
        (derived if noncentered else sampled)[name] = dims, effects
    for factor in correlated_factors(model):
        pairs = pairs_of(correlation_of(factor.block_of(draws.covariance)))
        sampled[factor.correlation] = (*SAMPLE_DIMS, *factor.pairs), pairs
        levels |= factor.pairs
    return sampled, derived, levels


def check_convergence(groups: Groups) -> None:
    """Log divergences, and a poor R-hat or effective sample size, in PyMC's words."""
    posterior = groups["posterior"]
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if divergences := groups["sample_stats"].variables["diverging"].values.sum():
        _log.error("There were %s divergences after tuning. Increase `target_accept`.", divergences)
    if draws < FEWEST_DRAWS:
        _log.warning(
            "Only %s samples per chain. Reliable r-hat and ESS diagnostics require longer chains.",
            draws,
        )
    if draws < FEWEST_DRAWS or chains == 1:
        return
    parts = [posterior.variables[name].values for name in posterior.data_vars]
    values = np.concatenate([np.moveaxis(part.reshape(chains, draws, -1), -1, 0) for part in parts])
    # The full diagnostics take longer than the sampler, so they get only what is not clearly fine.
    unclear = values[~clearly_mixed(np.moveaxis(values, 0, -1))]
    if len(unclear) and array_stats.rhat(unclear).max() > LARGEST_RHAT:
        _log.warning(
            "The rhat statistic is larger than %s for some parameters. This indicates problems "
            "during sampling. See https://arxiv.org/abs/1903.08008 for details",
            LARGEST_RHAT,
        )
    if len(unclear) and array_stats.ess(unclear).min() < LEAST_ESS * chains:
        _log.error(
            "The effective sample size per chain is smaller than %s for some parameters. A higher "
            "number is needed for reliable rhat and ess computation.",
            LEAST_ESS,
        )
