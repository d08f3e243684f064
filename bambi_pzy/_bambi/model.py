"""``bambi.Model`` as it is for the PZY family."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, Never

import numpy as np
import pandas as pd
import xarray as xr
from bambi import Model
from bambi.utils import get_aliased_name

from bambi_pzy._bambi.compat import duplicate, release_frame
from bambi_pzy._bambi.design.advice import advised, warn
from bambi_pzy._bambi.design.design import Design, read_design
from bambi_pzy._bambi.design.groups import count_remote
from bambi_pzy._bambi.design.priors import fill_default_priors
from bambi_pzy._bambi.design.table import Table, check_groups
from bambi_pzy._bambi.inference.factors import correlated_factors, normal_factors
from bambi_pzy._bambi.inference.graph import UNFAIR_SCORES, Backend
from bambi_pzy._bambi.inference.route import bambi_arguments, choose_sampler
from bambi_pzy._bambi.inference.tree import INTERFACE
from bambi_pzy._bambi.results.log_prior import log_prior
from bambi_pzy._bambi.results.prediction import bare_copy, with_parameters
from bambi_pzy._bambi.storage.loading import refuse_calibrated
from bambi_pzy._bambi.storage.record import with_record
from bambi_pzy.core.likelihood.covariance import LKJ_SHAPE
from bambi_pzy.core.weighting.result import LOW_WEIGHT
from bambi_pzy.memory import SMALL, require_memory
from bambi_pzy.progress import progress

_FIT = inspect.signature(Model.fit)


class PZYModel(Model):
    """A model of the PZY family. ``bambi.Model`` becomes one as soon as it knows its family."""

    without_overrides = Model
    pzy_design: Design  # from the end of the constructor on

    def prepare(self, link: Any) -> None:
        """Take a copy of the family, and check the table before Bambi evaluates the formulas."""
        self.family: Any = self.family.for_model(link)
        formulas = self.formula.get_all_formulas()
        self._table = Table.of(vars(self)["data"], formulas, dropna=self.dropna)

    @property
    def data(self) -> pd.DataFrame:
        """The user's table. The constructor, which evaluates the formulas, gets a checked one."""
        return vars(self)["data"] if hasattr(self, "pzy_design") else self._table.rows

    @data.setter
    def data(self, table: pd.DataFrame) -> None:
        self.__dict__["data"] = table

    def _build_priors(self) -> None:
        if not hasattr(self, "pzy_design"):  # the constructor's last step
            release_frame(self)
            check_groups(self)
            self.pzy_design = advised(self, read_design(self, self._table))
            for message in self.pzy_design.warnings:
                warn(message)
        super()._build_priors()

    def _set_priors(self, *args: Any, **kwargs: Any) -> None:
        super()._set_priors(*args, **kwargs)
        fill_default_priors(self)  # Bambi then finds a prior everywhere, and rescales none

        # Only a normal density is tempered by its group's weight.
        groups = self.pzy_design.weighting.groups
        weights = {factor.name: groups[factor.name].weights for factor in normal_factors(self)}
        likelihood = replace(self.pzy_design.likelihood, group_weights=weights)
        self.pzy_design = replace(self.pzy_design, likelihood=likelihood)

    def __str__(self) -> str:
        weights = self.pzy_design.weights
        line = (
            f"Weights: method = {weights.method}, k = {weights.k:g}"
            f"{', trust_leverage = True' * weights.trust_leverage}; "
            f"{np.count_nonzero(weights.weights < 1)} of {len(weights.weights)} rows "
            f"down-weighted, {np.count_nonzero(weights.weights < LOW_WEIGHT)} below {LOW_WEIGHT}"
        )
        noise = self.pzy_design.likelihood.describe()
        if self.family.noise == "auto" and (harm := self.pzy_design.weighting.harm):
            noise += f" (Laplace noise would {harm})"
        lines = f"       {line}\n    Likelihood: {noise}\n"
        problem, relative = self.pzy_design.problem, self.pzy_design.weighting.law.relative
        if len(relative):
            lines += f"         Scale: {relative.describe(problem.predictors, problem.names)}\n"
        if groups := count_remote(self.pzy_design):
            lines += f"        Groups: {groups}\n"
        for factor in correlated_factors(self):
            columns = ", ".join(factor.columns)
            lines += f"    Correlated: {factor.correlation} ~ LKJ({LKJ_SHAPE:g}), of {columns}\n"
        return super().__str__().replace("        Priors: ", f"{lines}        Priors: ", 1)

    def build(self) -> None:
        """Build the PyMC graph."""
        self.backend = Backend(self, self.pzy_design.likelihood)
        self.backend.build(self)
        self.built = True

    @wraps(Model.fit)
    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Fit with our own sampler if it can, and otherwise as Bambi does."""
        _, *given = _FIT.bind(self, *args, **kwargs).arguments.items()
        arguments = dict(given)
        arguments |= arguments.pop("kwargs", {})
        sampler = choose_sampler(self, arguments)
        if sampler is None:
            return super().fit(**bambi_arguments(self, arguments))
        if not self.built:
            self.backend, self.built = Backend(self, self.pzy_design.likelihood), True
        idata = self.run_sampler(lambda **_: sampler.fit(self), "pzy", arguments)
        self.backend.fit = True
        return idata

    def run_sampler(self, sample: Callable[..., Any], route: str, arguments: dict[str, Any]) -> Any:
        """Call any sampler with ``fit``'s arguments, and finish its fit in the same way."""
        # PyMC would take the log-likelihood from the graph, which is not the fair one.
        idata_kwargs = dict(arguments.pop("idata_kwargs", None) or {})
        wants_scores = bool(idata_kwargs.pop("log_likelihood", False))
        wants_parameters = arguments.pop("include_response_params", False)
        if idata_kwargs:
            arguments["idata_kwargs"] = idata_kwargs
        if wants_scores or wants_parameters:
            draws = (arguments.get("chains") or 4) * (arguments.get("draws") or 1000)
            self._require_memory(draws, None, outputs=wants_scores)

        groups = sample(**arguments)
        if isinstance(groups, xr.DataTree):
            groups = {name: group.to_dataset() for name, group in groups.children.items()}
        elif not isinstance(groups, dict):
            return groups  # a variational approximation
        idata = with_record(self, groups, route)
        if wants_scores:
            posterior = idata["posterior"].to_dataset()
            self.compute_log_likelihood(idata)
            idata["posterior"] = posterior
        if wants_parameters:
            self.predict(idata)
        return idata

    def predict(
        self,
        idata: xr.DataTree,
        kind: str = "response_params",
        data: pd.DataFrame | None = None,
        inplace: bool = True,
        include_group_specific: bool = True,
        sample_new_groups: bool | None = None,
        random_seed: Any = None,
        *,
        outliers: bool = False,
    ) -> xr.DataTree | None:
        """Predict as ``bambi.Model.predict`` does, with one more argument.

        Parameters
        ----------
        idata : xarray.DataTree
            A fit of this model.
        kind : {"response_params", "response"}, default "response_params"
            Whether to add only each row's parameters, or draws of the response too.
        data : pandas.DataFrame or polars.DataFrame, optional
            New rows. By default the training rows.
        inplace : bool, default True
            Whether to write to ``idata``, or to return a copy.
        include_group_specific : bool, default True
            Whether to include the group effects.
        sample_new_groups : bool, optional
            True lets a known group stand in for new ones in each draw. By default they are refused.
        random_seed : int or numpy.random.Generator, optional
        outliers : bool, default False
            With ``kind="response"``, new rows are ordinary ones by default. True adds gross errors
            and misrecorded predictors, as often as the training rows had them.
        """
        has_draws = kind == "response"
        if not isinstance(outliers, bool | np.bool_):
            raise ValueError(f"'outliers' must be True or False, got {outliers!r}.")
        if outliers and not has_draws:
            raise ValueError("'outliers' needs kind='response': the parameters have no outliers.")
        groups = {"data": data, "include_group_specific": include_group_specific}
        with self._writing("Predicting", idata, data, inplace, has_draws) as result:
            # Bambi deprecates the argument, but as yet has no other way to allow new groups.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'sample_new_groups' is deprecated")
                super().predict(
                    result,
                    "response_params" if has_draws else kind,
                    sample_new_groups=sample_new_groups,
                    random_seed=random_seed,
                    **groups,
                )
            if has_draws:  # Bambi would not pass our arguments on
                values = self.family.posterior_predictive(
                    self, result["posterior"], random_seed, outliers=outliers, **groups
                )
                name = get_aliased_name(self.response_term)
                result["posterior_predictive"] = xr.Dataset({name: values}, attrs=INTERFACE)
        return None if inplace else result

    @wraps(Model.compute_log_likelihood)
    def compute_log_likelihood(
        self, idata: xr.DataTree, data: pd.DataFrame | None = None, inplace: bool = True
    ) -> xr.DataTree | None:
        """Check the memory first, and copy no more than is kept."""
        refuse_calibrated(idata)
        with self._writing("Computing the log-likelihood", idata, data, inplace, True) as result:
            super().compute_log_likelihood(result, data)
        return None if inplace else result

    @contextmanager
    def _writing(
        self, task: str, idata: xr.DataTree, data: pd.DataFrame | None, inplace: bool, outputs: int
    ) -> Iterator[xr.DataTree]:
        """Yield the tree to write results to, under a progress bar.

        Parameters
        ----------
        task : str
            The bar's label.
        idata : xarray.DataTree
        data : DataFrame or None
            New rows, or None for the training rows.
        inplace : bool
            Whether to yield ``idata`` itself, or a copy.
        outputs : int
            How many arrays of draws by rows are written, beside the parameters.
        """
        sizes = idata["posterior"].sizes
        size = self._require_memory(sizes["chain"] * sizes["draw"], data, outputs)
        with progress(task, enabled=size > SMALL):
            yield idata if inplace else bare_copy(idata)

    def _require_memory(self, draws: int, data: pd.DataFrame | None, outputs: int) -> int:
        design = self.pzy_design
        rows = len(design.problem.y if data is None else design.table.conform(data))
        return require_memory(draws, rows, len(self.conditional_parameters) + outputs)

    def _compute_likelihood_params(
        self, idata: xr.DataTree, *args: Any, **kwargs: Any
    ) -> xr.DataTree:
        idata["posterior"] = with_parameters(self, idata, *args, **kwargs)
        return idata

    def _re_center_intercept(self, idata: xr.DataTree) -> Never:
        """Refuse: ArviZ calls this just before it scores rows with a copy of the graph."""
        raise NotImplementedError(UNFAIR_SCORES)

    @wraps(Model.prior_predictive)
    def prior_predictive(
        self, draws: int = 500, var_names: Any = None, *args: Any, **kwargs: Any
    ) -> xr.DataTree:
        """Sample a twin of the graph with Laplace errors, as there is no error law yet."""
        self._check_built()
        dims = self.backend.model.named_vars_to_dims
        names = dims if var_names is None else var_names
        by_row = sum("__obs__" in dims.get(name, ()) for name in names)
        # PyMC holds each variable twice: as a list of draws, and as the array made from it.
        require_memory(draws, len(self.pzy_design.problem.y), 2 * by_row)
        twin = duplicate(self)
        twin.backend, twin.built = Backend(twin, self.pzy_design.likelihood.before_the_fit()), True
        return super(PZYModel, twin).prior_predictive(draws, var_names, *args, **kwargs)

    @wraps(Model.compute_log_prior)
    def compute_log_prior(self, idata: xr.DataTree, inplace: bool = True) -> xr.DataTree | None:
        """Evaluate the fit's own priors, each where it applies."""
        found = log_prior(self, idata)
        result = idata if inplace else idata.copy(deep=True)
        result["log_prior"] = found
        return None if inplace else result
