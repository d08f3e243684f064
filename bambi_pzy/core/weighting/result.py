"""The weights as users see them, and with all else that was learnt on the way."""

from dataclasses import dataclass, field

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers
from bambi_pzy.core.robust import MAD_TO_SD
from bambi_pzy.core.weighting.columns import Columns
from bambi_pzy.core.weighting.law import PredictiveLaw
from bambi_pzy.core.weighting.pilot import Pilot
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
    leverage : ndarray of shape (rows,)
        The robust distance of the predictors.
    residual : ndarray of shape (rows,)
        The standardised residual.
    distances : ndarray of shape (rows,)
        The joint distance, ``hypot(leverage, residual)``.
    cutoff : float
        The distance at which weights begin to fall.
    location : ndarray of shape (1 + columns,)
        The robust centre of the response and of each predictor: its median, or its commonest
        value if over 30% of the rows share one.
    k, method, trust_leverage
        The settings.
    """

    weights: Floats
    predictive_weight: Floats
    leverage: Floats
    residual: Floats
    distances: Floats
    cutoff: float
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

    def for_new_rows(self, X: Floats) -> Floats:
        """Return the predictive weights of rows ``X``, of shape (rows, columns)."""
        predictors = np.asarray(X, dtype=float).reshape(len(X), len(self.location) - 1).T
        return self._law.weights(predictors)


@dataclass(frozen=True)
class Weighting:
    """The weights, and what priors, samplers and saved fits take from their computation.

    Attributes
    ----------
    rows : Weights
    settings : Settings
    law : PredictiveLaw
    columns : Columns
        The robust summary of each predictor.
    pilot : Pilot
    subsample : ndarray
        The positions of rows that are typical of all.
    warnings : tuple of str
        The reasons, if any, not to trust the fit.
    """

    rows: Weights
    settings: Settings
    law: PredictiveLaw
    columns: Columns
    pilot: Pilot
    subsample: Integers
    warnings: tuple[str, ...] = ()
