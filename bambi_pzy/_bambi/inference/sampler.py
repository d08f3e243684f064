"""Our own samplers on a Bambi model."""

from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from bambi import Model

from bambi_pzy._bambi.design.advice import collinear
from bambi_pzy._bambi.design.design import Design, centring_of, design_of
from bambi_pzy._bambi.design.support import Feature, UnsupportedError, require_only
from bambi_pzy._bambi.inference.factors import Factor, correlated_factors
from bambi_pzy._bambi.inference.options import Options
from bambi_pzy._bambi.inference.priors import coefficient_priors, group_sd_priors, scale_priors
from bambi_pzy._bambi.inference.tree import Groups, check_convergence, to_groups
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.numerics.linalg import whitening
from bambi_pzy.core.regression.centring import Centring
from bambi_pzy.core.sampling.chains import Draws, Run
from bambi_pzy.core.sampling.priors import FORM, Prior, Shape
from bambi_pzy.core.sampling.regression import GroupTerm, Regression, ScaleFormula
from bambi_pzy.core.sampling.sampler import sample
from bambi_pzy.progress import progress


@dataclass(frozen=True)
class Sampler:
    """A model's priors, ready to be sampled with its own rows or with some of them.

    Attributes
    ----------
    priors, centring
        Of the common terms of ``mu``.
    scale_priors : Prior or ndarray of shape (coefficients, 4)
        The prior of sigma if it is one number, and else those of the terms of its formula.
    scale_centring : Centring
        Of those terms. One number counts as an intercept.
    sd_priors : tuple of Prior
        For each of the problem's group effects.
    correlated : list of Factor
    options : Options
    """

    priors: Floats
    centring: Centring
    scale_priors: Prior | Floats
    scale_centring: Centring
    sd_priors: tuple[Prior, ...]
    correlated: list[Factor]
    options: Options

    @classmethod
    def of(cls, model: Model, arguments: dict[str, Any]) -> Self:
        """Prepare to sample, or raise ``UnsupportedError``."""
        require_only(model, set(Feature) - {Feature.POTENTIALS})
        if model.built and model.backend.is_edited:
            raise UnsupportedError("its graph has been edited")
        terms = model.parameters["mu"].group_specific_terms.values()
        sd_priors = tuple(prior for term in terms for prior in group_sd_priors(term))
        scale = scale_priors(model)
        is_single = isinstance(scale, Prior)
        sampler = cls(
            coefficient_priors(model, "mu"),
            centring_of(model),
            scale,
            Centring(np.empty(0), intercept=True) if is_single else centring_of(model, "sigma"),
            sd_priors,
            correlated_factors(model),
            Options.of(arguments),
        )
        if sampler.is_improper(design_of(model)):
            raise UnsupportedError("collinear columns have flat priors")
        return sampler

    def is_improper(self, design: Design) -> bool:
        """Say whether a coefficient has a flat prior, and rows that cannot determine it."""
        if not isinstance(self.scale_priors, Prior):
            columns = self.scale_centring.columns(design.scale_rows.predictors)
            if len(whitening(columns[self.scale_priors[:, FORM] == Shape.FLAT])[1]):
                return True
        flat = self.priors[:, FORM] == Shape.FLAT
        return bool(flat.any() and flat[collinear(design)].any())

    def run(self, design: Design, rng: np.random.Generator) -> Draws:
        """Return draws, with the intercepts moved to where the predictors are zero."""
        options = self.options
        shown = bool(options.progressbar) and not options.quiet
        with progress("Sampling", enabled=shown) as report:
            sizes = options.draws, options.tune, options.chains, options.cores
            run = Run(*sizes, float(options.target_accept), report)
            draws = sample(self._regression(design), rng, run)
        to_zero, effects = self._to_zero, list(draws.effects)
        for k, j in np.argwhere(to_zero != np.eye(len(effects))):
            effects[k] = effects[k] + to_zero[k, j] * draws.effects[j]
        return replace(
            draws,
            covariance=to_zero @ draws.covariance @ to_zero.T,
            effects=tuple(effects),
            coefficients=self.centring.to_zero(draws.coefficients),
            scale_coefficients=self.scale_centring.to_zero(draws.scale_coefficients),
        )

    @property
    def _to_zero(self) -> Floats:
        """The ``Factor.to_zero`` of all group effects at once."""
        whole = np.eye(len(self.sd_priors))
        for factor in self.correlated:
            whole[np.ix_(factor.members, factor.members)] = factor.to_zero
        return whole

    def _regression(self, design: Design) -> Regression:
        """Return a design's posterior, with one row for each piece of a row's jitter."""
        problem, likelihood = design.problem, design.likelihood
        predictors, pieces = problem.predictors[: problem.common], len(likelihood.shifts)

        def tiled(values: Any) -> Any:
            return values if pieces == 1 or values is None else np.tile(values, pieces)

        y, margins = problem.y, tiled(problem.margins)
        if (jitter := likelihood.jitter) is not None:
            y, margins = (y + jitter).ravel(), None if margins is None else margins - jitter.ravel()
        rates, offset = likelihood.scale_weights, problem.scale_offset
        if offset is not None:
            rates = rates * np.exp(-offset)
        scale: Any = self.scale_priors
        if not isinstance(scale, Prior):
            scale = ScaleFormula(tiled(design.scale_rows.predictors), self.scale_centring, scale)
        groups, centred = [], self._to_zero.T @ [group.values for group in problem.groups]
        for group, values, prior in zip(problem.groups, centred, self.sd_priors, strict=True):
            weights = likelihood.group_weights.get(group.factor, 1.0)
            groups.append(
                GroupTerm(tiled(group.codes), tiled(values), group.levels, prior, weights)
            )
        return Regression(
            predictors=tiled(predictors),
            y=y,
            rates=tiled(rates),
            exponents=tiled(likelihood.exponents / pieces),
            noise=likelihood.noise,
            centring=self.centring,
            priors=self.priors,
            start=self.centring.start(predictors, problem.y, design.weighting.pilot.slopes),
            scale=scale,
            censoring=tiled(problem.censoring),
            margins=margins,
            groups=tuple(groups),
            correlated=tuple(factor.members for factor in self.correlated),
            subsample=design.weighting.subsample if problem.counts is None else None,
        )

    def fit(self, model: Model) -> Groups:
        """Sample the model, and check the chains as PyMC does."""
        design, options, began = design_of(model), self.options, perf_counter()
        rng = np.random.default_rng(deepcopy(options.random_seed))
        draws = self.run(design, rng)
        groups = to_groups(model, draws, options, seconds=perf_counter() - began)
        if options.compute_convergence_checks and not options.quiet:
            check_convergence(groups)
        return groups
