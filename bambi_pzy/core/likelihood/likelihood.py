"""The likelihood that a model is fitted by.

``mu`` and ``sigma`` have shape (draws, rows). ``sigma`` may have one column, for all rows.
"""

import operator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from bambi_pzy.core.likelihood.noise import NOISES, Noise
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats, Integers


@dataclass(frozen=True)
class Likelihood:
    """Rows that are fitted as ``noise(mu, sigma / weights)``, or by its adjusted form.

    Adjusted, a row's density is ``noise(mu, sigma scale / predictive weight)`` at its jittered
    response, raised to ``power · (weight / predictive weight) ** degree``. Its pull on ``mu``
    is as before, but a row that is set aside no longer counts towards ``sigma``.

    Attributes
    ----------
    response : Response
    weights : ndarray of shape (rows,)
        They have seen the response, so they must never reach a prediction or a score.
    predictive_weights : ndarray of shape (rows,)
        The weights from the predictors alone.
    noise : Noise
    power : float or None
        None if the likelihood is not adjusted.
    jitter : ndarray of shape (pieces, rows) or None
        Shifts of a rounded response. A row's log-density is the mean over its pieces.
    scale : ndarray of shape (rows,) or float
        The relative scale, which multiplies ``sigma`` in the adjusted form.
    group_weights : dict of str to ndarray of shape (levels,)
        By grouping factor. The density of a group's effects is raised to its weight squared. A
        factor that is absent has weights of 1.
    """

    response: Response
    weights: Floats
    predictive_weights: Floats
    noise: Noise = NOISES["laplace"]
    power: float | None = None
    jitter: Floats | None = None
    scale: Floats | float = 1.0
    group_weights: dict[str, Floats] = field(default_factory=dict)

    def before_the_fit(self) -> Self:
        """Return the distribution of these rows while there are no residuals to learn from."""
        weights = self.predictive_weights / self.scale
        noise = self.noise if self.noise.has_kink else NOISES["laplace"]
        return type(self)(self.response, weights, weights, noise)

    def take(self, rows: Integers | slice) -> Self:
        """Return the likelihood of some rows."""
        return replace(
            self,
            response=self.response.take(rows),
            weights=self.weights[rows],
            predictive_weights=self.predictive_weights[rows],
            jitter=None if self.jitter is None else self.jitter[:, rows],
            scale=np.broadcast_to(self.scale, len(self.weights))[rows],
        )

    def describe(self) -> str:
        """Say in one line what is fitted."""
        power = "not adjusted" if self.power is None else f"power = {self.power:.2f}"
        ties = "" if self.jitter is None else ", ties spread over their cells"
        return f"{self.noise}, {power}{ties}"

    @property
    def tempered_factors(self) -> dict[str, Floats]:
        """The ``group_weights`` of the factors in which some group has lost weight."""
        return {name: own for name, own in self.group_weights.items() if own.min() < 1}

    @property
    def scale_weights(self) -> Floats:
        """What ``sigma`` is divided by in each row's density."""
        return self.weights if self.power is None else self.predictive_weights / self.scale

    @property
    def exponents(self) -> Floats:
        """What each row's density is raised to, its count as a weighted response included."""
        shares = self.weights / (self.weights if self.power is None else self.predictive_weights)
        exponents = shares**self.noise.degree * (self.power or 1)
        return exponents if self.response.counts is None else exponents * self.response.counts

    @property
    def shifts(self) -> Floats:
        """The jitter, or one piece of zeros."""
        return np.zeros((1, 1)) if self.jitter is None else self.jitter

    def log_density(self, mu: Floats, sigma: Floats) -> Floats:
        """Return what each row contributes to the log-posterior."""
        response = self.response
        if self.power is not None:
            response = replace(response, counts=self.exponents / len(self.shifts))
        pieces = (
            self.noise.log_density(replace(response, y=y), mu, sigma, self.scale_weights)
            for y in response.y + self.shifts
        )
        return reduce(operator.iadd, pieces)
