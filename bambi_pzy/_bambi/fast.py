"""The fast sampler on a Bambi model, with its draws laid out as Bambi's are."""

import logging
import os
from copy import deepcopy
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from importlib.metadata import version
from numbers import Integral, Real
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Self

import bambi
import numpy as np
import xarray as xr
from bambi.backend.terms import CommonTerm
from bambi.utils import get_aliased_name
from pymc.stats.convergence import log_warnings, run_convergence_checks

from bambi_pzy._bambi import record
from bambi_pzy._bambi.design import design_of, is_centred, pilot_intercept
from bambi_pzy._bambi.eligibility import IneligibleError, sampler_priors
from bambi_pzy._bambi.graph import Backend
from bambi_pzy._bambi.terms import term_slices
from bambi_pzy.core.arrays import Floats
from bambi_pzy.core.sampling.convergence import clearly_mixed
from bambi_pzy.core.sampling.priors import Prior, Shape
from bambi_pzy.core.sampling.sampler import Draws, sample, weighted_regression
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import Weighting
from bambi_pzy.progress import progress

VERSION = version("bambi_pzy")

# Arguments of fit() that mean nothing to this sampler, at least with these values.
IDLE = {"discard_tuned_samples": True, "init": "auto", "n_init": 50000, "include_mean": None}


@dataclass(frozen=True)
class Options:
    """The arguments of ``fit`` that the fast sampler takes."""

    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    cores: int = min(4, os.cpu_count() or 1)
    random_seed: Any = None
    target_accept: float = 0.85
    progressbar: Any = True
    quiet: bool = False
    compute_convergence_checks: bool = True

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """Read ``fit``'s arguments. Raise ``IneligibleError`` for any that only NUTS can honour."""
        given = {key: value for key, value in arguments.items() if value is not None}
        nuts = given.pop("nuts", {})
        if given.keys() & nuts.keys():
            raise ValueError(
                f"{sorted(given.keys() & nuts.keys())} given both directly and in 'nuts'."
            )
        given |= nuts
        known = {field.name for field in fields(cls)}
        for key in given.keys() - known - {"omit_offsets"}:
            if key not in IDLE or given[key] != IDLE[key]:
                raise IneligibleError(f"it does not take the argument '{key}'")
        return cls(**{key: given[key] for key in given.keys() & known})

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("tune", 0), ("chains", 1), ("cores", 1)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"'{name}' must be a whole number from {least} up, got {value!r}.")
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            raise ValueError(
                f"'target_accept' must lie between 0 and 1, got {self.target_accept!r}."
            )


@dataclass(frozen=True)
class FastSampler:
    """A model's priors, ready to be sampled with its own rows or with some of them."""

    priors: Floats
    sigma_prior: Prior
    centre: Floats | None
    options: Options

    @classmethod
    def of(cls, model: bambi.Model, arguments: dict[str, Any]) -> Self:
        """Prepare to sample, or raise ``IneligibleError``."""
        design = design_of(model)
        centre = design.centre * is_centred(model) if design.problem.intercept else None
        return cls(*sampler_priors(model), centre, Options.of(arguments))

    def run(self, problem: Problem, weighting: Weighting, rng: np.random.Generator) -> Draws:
        """Return draws, with the intercept moved to where the predictors are zero."""
        options, start = self.options, weighting.pilot.slopes
        if self.centre is not None:
            start = np.append(pilot_intercept(problem, start, self.centre), start)
        with progress(
            "Sampling", enabled=bool(options.progressbar) and not options.quiet
        ) as report:
            regression = weighted_regression(
                problem.predictors,
                problem.y,
                weighting.rows.weights,
                centre=self.centre,
                start=np.array(start),
                priors=self.priors,
                sigma_prior=self.sigma_prior,
                subsample=weighting.subsample,
            )
            draws = sample(
                regression,
                rng,
                draws=options.draws,
                tune=options.tune,
                chains=options.chains,
                cores=options.cores,
                target_accept=float(options.target_accept),
                report=report,
            )
        if self.centre is not None:
            draws.coefficients[..., 0] -= draws.coefficients[..., 1:] @ self.centre
        return draws

    def fit(self, model: bambi.Model) -> xr.DataTree:
        """Sample the model, and check the chains as PyMC does."""
        design, options, began = design_of(model), self.options, perf_counter()
        rng = np.random.default_rng(deepcopy(options.random_seed))
        draws = self.run(design.problem, design.weighting, rng)
        if not model.built:
            model.backend, model.built = Backend(model), True
        model.backend.fit = True
        idata = self._to_tree(model, draws, perf_counter() - began)
        if options.compute_convergence_checks and not options.quiet:
            _check_convergence(idata)
        return idata

    def _to_tree(self, model: bambi.Model, draws: Draws, seconds: float) -> xr.DataTree:
        design, mu, dims = design_of(model), model.parameters["mu"], ("chain", "draw")
        variables: dict[str, tuple[tuple[str, ...], Floats]] = {}
        if self.sigma_prior.form != Shape.CONSTANT:
            variables[get_aliased_name(model.parameters["sigma"])] = dims, draws.sigma
        levels: dict[str, Any] = {}
        slopes = draws.coefficients[..., int(design.problem.intercept) :]
        if mu.intercept_term:
            variables[get_aliased_name(mu.intercept_term)] = dims, draws.coefficients[..., 0].copy()
        for term, columns in term_slices(mu):
            coords = CommonTerm(term).coords
            values = slopes[..., columns if coords else columns.start].copy()
            variables[get_aliased_name(term)] = (*dims, *coords), values
            levels |= coords

        shared: dict[str, Any] = {
            "created_at": datetime.now(UTC).isoformat(),
            "inference_library": "bambi_pzy",
            "inference_library_version": VERSION,
            "modeling_interface": "bambi",
            "modeling_interface_version": bambi.__version__,
        }
        run = shared | {
            "sample_dims": [*dims],
            "sampling_time": seconds,
            "tuning_steps": self.options.tune,
        }
        samples = xr.Coordinates(dict(zip(dims, map(np.arange, draws.sigma.shape), strict=True)))
        rows = xr.Coordinates({"__obs__": np.arange(len(design.table))})
        statistics = {name: (dims, values) for name, values in draws.statistics.items()}
        observed = {get_aliased_name(model.response_term): ("__obs__", design.response.y.copy())}
        data: dict[str, Any] = shared | {"sample_dims": []}
        groups = {
            "posterior": xr.Dataset(
                variables, samples.assign(levels), run | record.settings(model, "pzy")
            ),
            "sample_stats": xr.Dataset(statistics, samples, run),
            "observed_data": xr.Dataset(observed, rows, data),
            "constant_data": xr.Dataset(record.weight_variables(model), rows, data),
        }
        return xr.DataTree(children={name: xr.DataTree(group) for name, group in groups.items()})


def _check_convergence(idata: xr.DataTree) -> None:
    """Hand PyMC's checks the parameters that a quick test cannot clear."""
    posterior, statistics = idata["posterior"].to_dataset(), idata["sample_stats"]
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if draws < 100:
        logging.getLogger("pymc").warning(
            "Only %s samples per chain. Reliable r-hat and ESS diagnostics require longer chains.",
            draws,
        )
    names = list(posterior.data_vars)
    parts = [posterior.variables[name].values.reshape(chains, draws, -1) for name in names]
    owners = np.repeat(np.arange(len(names)), [part.shape[-1] for part in parts])
    doubtful = np.unique(owners[~clearly_mixed(np.concatenate(parts, axis=-1))])
    if len(doubtful) or statistics.variables["diverging"].values.any():
        subset = posterior[[names[j] for j in doubtful] or names[:1]]
        tree = xr.DataTree.from_dict({"posterior": subset, "sample_stats": statistics.to_dataset()})
        # PyMC reads only the names from the graph, which takes longer to build than to sample.
        variables = [SimpleNamespace(name=name) for name in subset.data_vars]
        graph = SimpleNamespace(free_RVs=variables, deterministics=[])
        log_warnings(run_convergence_checks(tree, graph))
