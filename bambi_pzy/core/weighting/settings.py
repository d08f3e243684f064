"""The user's choices."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from bambi_pzy.core.likelihood.asymmetric import AsymmetricLaplace
from bambi_pzy.core.likelihood.noise import NOISES, Noise

type Method = Literal["mm", "quadrant"]
type NoiseName = Literal["auto", "laplace", "normal"]


@dataclass(frozen=True)
class Settings:
    """The arguments of ``PZY``, checked."""

    k: float = 2.0
    method: Method = "mm"
    trust_leverage: bool = False
    adjust: bool = True
    noise: NoiseName = "auto"
    correlated: bool = True
    quantile: float | None = None

    def __post_init__(self) -> None:
        k, method, trust = self.k, self.method, self.trust_leverage
        if isinstance(k, bool) or not isinstance(k, Real) or not 0 < float(k) < math.inf:
            raise ValueError(f"'k' must be a positive, finite number, got {k!r}.")
        if not isinstance(method, str) or method not in ("mm", "quadrant"):
            raise ValueError(f"'method' must be 'mm' or 'quadrant', got {method!r}.")
        if not isinstance(self.noise, str) or self.noise not in ("auto", "laplace", "normal"):
            raise ValueError(f"'noise' must be 'auto', 'laplace' or 'normal', got {self.noise!r}.")
        for name in ("trust_leverage", "adjust", "correlated"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"'{name}' must be True or False, got {flag!r}.")
            object.__setattr__(self, name, bool(flag))
        if trust and method != "mm":
            raise ValueError(
                "'trust_leverage' needs method='mm': 'quadrant' has one distance for the "
                "predictors and the response together, so it cannot spare a far row that fits."
            )
        object.__setattr__(self, "k", float(k))
        if self.quantile is not None:
            self._check_quantile(self.quantile)

    def _check_quantile(self, quantile: object) -> None:
        if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
            raise ValueError(
                f"'quantile' must be one number strictly between 0 and 1, got {quantile!r}."
            )
        for name, value, cause in (
            ("noise", "normal", "normal noise fits a mean"),
            ("method", "quadrant", "its weights would trim the tail that is to be estimated"),
            ("adjust", False, "the published model has no quantile, nor would its intervals cover"),
        ):
            if getattr(self, name) == value:
                raise ValueError(f"'quantile' cannot be used with {name}={value!r}: {cause}.")
        object.__setattr__(self, "quantile", float(quantile))

    @property
    def is_adaptive(self) -> bool:
        """Whether the model adapts to unequal noise and short scales. No published one does."""
        return self.adjust and self.method == "mm"

    def noise_given(self, harm: str | None) -> Noise:
        """Return the noise to fit, given what ``harm`` Laplace noise would do, if any."""
        if self.quantile is not None:
            return AsymmetricLaplace(self.quantile)
        return NOISES.get(self.noise) or NOISES["normal" if harm else "laplace"]

    def __str__(self) -> str:
        """Return them as arguments: ``k``, ``method``, and any other that is not its default."""
        shown = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name in ("k", "method") or value != getattr(Settings, name)
        )
        return ", ".join(shown)
