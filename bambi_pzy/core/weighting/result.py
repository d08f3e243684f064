"""The weights as users see them, and with all else that was learnt on the way."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bambi_pzy.core.likelihood.noise import Noise
from bambi_pzy.core.numerics.arrays import Floats, Integers
from bambi_pzy.core.numerics.robust import MAD_TO_SD
from bambi_pzy.core.weighting.columns.jitter import Jitter
from bambi_pzy.core.weighting.columns.summary import Columns
from bambi_pzy.core.weighting.group_weights import GroupWeights
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.leverage.scale_limits import ScaleLimits
from bambi_pzy.core.weighting.pilot.rounds import Pilot
from bambi_pzy.core.weighting.problem import check_finite
from bambi_pzy.core.weighting.settings import Method, Settings

KINDS = ("regular", "vertical outlier", "good leverage", "bad leverage")
LOW_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights of the rows and how they came about. Its arrays are read-only.

    Attributes
    ----------
    weights : ndarray of shape (rows,)
        The weights of the likelihood, in (0, 1]. Also available as ``weight``.
    predictive_weight : ndarray of shape (rows,)
        The weights from the predictors alone, for prediction.
    scale : ndarray of shape (rows,)
        The relative scale ``c``: how noisy good rows are at these predictors. Its median is near 1.
    leverage : ndarray of shape (rows,)
        The robust distance of the predictors.
    residual : ndarray of shape (rows,)
        The standardised residual.
    distances : ndarray of shape (rows,)
        The joint distance, ``hypot(leverage, residual)``.
    cutoff : float
        The distance at which weights begin to fall.
    growth : float
        How fast the predictive weights fall beyond it. The paper's law has 1.
    location : ndarray of shape (1 + columns,)
        The robust centre of the response and of each predictor: its median, or its commonest
        value if over 30% of the rows share one.
    k, method, trust_leverage
        The settings.
    """

    weights: Floats
    predictive_weight: Floats
    scale: Floats
    leverage: Floats
    residual: Floats
    distances: Floats
    cutoff: float
    growth: float
    location: Floats
    k: float
    method: Method
    trust_leverage: bool
    _law: PredictiveLaw = field(repr=False)
    _names: tuple[str, ...] = field(repr=False)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def weight(self) -> Floats:
        """The same as ``weights``, under its name in ``weight_table``."""
        return self.weights

    @property
    def leverage_limit(self) -> float:
        """The leverage beyond which a row is called a leverage point."""
        return max(self.cutoff, self._law.geometry.limit(0.025))

    @property
    def residual_limit(self) -> float:
        """The size of residual beyond which a row is called an outlier."""
        return (1 + self.k) * (1 if self.method == "mm" else MAD_TO_SD)

    @property
    def kind(self) -> np.ndarray:
        """Each row's kind: regular, vertical outlier, good leverage or bad leverage."""
        outlier = np.abs(self.residual) > self.residual_limit
        return np.array(KINDS, dtype=object)[outlier + 2 * (self.leverage > self.leverage_limit)]

    def for_new_rows(self, X: Any) -> Floats:
        """Return the predictive weights of rows ``X``, of shape (rows, columns).

        If the training predictors had names, those of a DataFrame are matched by name.
        """
        names = list(self._names)
        if hasattr(X, "columns") and list(X.columns) != names and self._named:
            if missing := [name for name in names if name not in X.columns]:
                raise ValueError(
                    f"'X' lacks the columns {missing} that the weights were made from."
                )
            X = X[names]
        values = np.asarray(X, dtype=float)
        values = values[:, None] if values.ndim == 1 else values
        if values.shape[1:] != (len(names),):
            raise ValueError(f"'X' must have {len(names)} columns, but its shape is {np.shape(X)}.")
        check_finite(values.T, self._names)
        return self._law.weights(values.T)

    @property
    def _named(self) -> bool:
        """Whether the names are the user's, and not ones made up for an array's columns."""
        return not any(name.startswith("X[:, ") for name in self._names)


@dataclass(frozen=True)
class RobustAnalysis:
    """The weights, and what priors, samplers and saved fits take from their computation.

    Attributes
    ----------
    rows : Weights
    groups : dict of str to GroupWeights
        By grouping factor.
    settings : Settings
    columns : Columns
        The robust summary of each predictor.
    pilot : Pilot
    subsample : ndarray
        The positions of rows that are typical of all. A counted row may repeat.
    harm : str or None
        What Laplace noise would do to this model, if anything.
    copies : ndarray
        The positions of a repeated record, whose copies together count as one row.
    power : float
        That of the adjusted likelihood.
    jitter : Jitter or None
        That of a rounded response.
    scale_limits : ScaleLimits or None
        Those of the predictors of sigma.
    warnings : tuple of str
        The reasons, if any, not to trust the fit.
    """

    rows: Weights
    groups: dict[str, GroupWeights]
    settings: Settings
    columns: Columns
    pilot: Pilot
    subsample: Integers
    harm: str | None
    copies: Integers
    power: float
    jitter: Jitter | None
    scale_limits: ScaleLimits | None
    warnings: tuple[str, ...] = ()

    @property
    def law(self) -> PredictiveLaw:
        """The predictive weight and the relative scale of any row."""
        return self.rows._law

    @property
    def noise(self) -> Noise:
        """The noise that is to be fitted."""
        return self.settings.noise_given(self.harm)
