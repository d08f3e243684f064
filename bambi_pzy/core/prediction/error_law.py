"""The error law: the distribution of a new row's error, in units of ``sigma / v``.

Saved fits hold its five numbers, so what they mean here must not change.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, poch, stdtr, stdtrit

from bambi_pzy.core.likelihood.noise import Errors
from bambi_pzy.core.numerics.arrays import Floats

LEAST_NU = 2  # so that an ordinary row's error has a variance
MOST_GROSS = 0.5  # with more, the gross errors would be the ordinary ones
LEAST_CHANCE = 1e-300  # stands in for a chance that underflows, so that its log is finite


class TwoPieceT(NamedTuple):
    """Student's t, stretched by ``skew`` above its mode and shrunk by it below.

    This is the distribution of Fernández and Steel (1998). Arrays of parameters broadcast.
    """

    mode: Any
    scale: Any
    skew: Any
    nu: Any

    @property
    def lower_share(self) -> Any:
        """The chance of lying below the mode."""
        return 1 / (1 + self.skew**2)

    @property
    def sd(self) -> float:
        """The standard deviation."""
        nu, skew = self.nu, self.skew
        mean = 2 * self._peak * nu / (nu - 1) * (skew - 1 / skew)
        return float(self.scale * np.sqrt(nu / (nu - 2) * (skew**2 - 1 + skew**-2) - mean**2))

    @property
    def _peak(self) -> Any:
        """The density of Student's t at 0."""
        return poch(self.nu / 2, 0.5) / np.sqrt(np.pi * self.nu)

    def _width(self, is_above: Any) -> Floats:
        return np.where(is_above, self.scale * self.skew, self.scale / self.skew)

    def pdf(self, error: Floats) -> Floats:
        """Return the density."""
        z = (error - self.mode) / self._width(error > self.mode)
        height = 2 * self._peak / (self.scale * (self.skew + 1 / self.skew))
        return height * (1 + z * z / self.nu) ** (-(self.nu + 1) / 2)

    def _signed_tail(self, error: Floats) -> Floats:
        """Return the CDF, less 1 above the mode. So it keeps its precision in both tails."""
        is_above = error > self.mode
        tail = stdtr(self.nu, -np.abs(error - self.mode) / self._width(is_above))
        return 2 * tail * (self.lower_share - is_above)

    def chance(self, lower: Floats, upper: Floats) -> Floats:
        """Return the chance of lying between two bounds."""
        has_mode = (lower <= self.mode) & (upper > self.mode)
        return self._signed_tail(upper) - self._signed_tail(lower) + has_mode

    def _quantile(self, signed_tail: Floats, is_above: Any) -> Floats:
        size = np.abs(stdtrit(self.nu, signed_tail / (self.lower_share - is_above) / 2))
        return self.mode + np.where(is_above, size, -size) * self._width(is_above)

    def quantile_between(self, share: Floats, lower: Any = -np.inf, upper: Any = np.inf) -> Floats:
        """Return quantiles of the part between two bounds."""
        chance, starts_above = self.chance(lower, upper), lower > self.mode
        tail = self._signed_tail(lower) + share * chance
        has_crossed = tail > self.lower_share
        errors = self._quantile(tail - has_crossed, starts_above | has_crossed)
        # Bounds too remote to have a chance leave the point that is nearest the mode.
        return np.clip(np.where(chance > 0, errors, self.mode), lower, upper)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draw errors."""
        is_above = rng.random(shape) > self.lower_share
        widths = np.where(is_above, self.scale * self.skew, -self.scale / self.skew)
        return self.mode + widths * np.abs(rng.standard_t(self.nu, shape))


# A Cauchy this wide takes errors of 5 sd or of a million alike, and few ordinary ones.
GROSS = TwoPieceT(mode=0.0, scale=10.0, skew=1.0, nu=1.0)


@dataclass(frozen=True)
class ErrorLaw(Errors):
    """Errors that are ``ordinary``, but for a share that is ``gross``."""

    ordinary: TwoPieceT
    gross: Any

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        """Return the law of five unbounded numbers, which lie along the first axis."""
        mode, scale, skew, nu, gross = numbers
        ordinary = TwoPieceT(mode, np.exp(scale), np.exp(skew), LEAST_NU + np.exp(nu))
        return cls(ordinary, MOST_GROSS * expit(gross))

    def with_gross(self, share: float) -> Self:
        """Return the law with another share of gross errors."""
        return replace(self, gross=share)

    @property
    def sd(self) -> float:
        """The standard deviation of ordinary errors."""
        return self.ordinary.sd

    def quantile(self, share: Floats) -> Floats:
        """Return quantiles of the ordinary errors."""
        return self.ordinary.quantile_between(share)

    def describe(self) -> str:
        """Say in one line what the errors are like."""
        law = self.ordinary
        return (
            f"t with nu = {law.nu:.1f}, skew = {law.skew:.2f} and sd = {law.sd:.2f} sigma; "
            f"{self.gross:.1%} gross"
        )

    def _log_mixture(self, ordinary: Floats, gross: Floats) -> Floats:
        return np.log((1 - self.gross) * ordinary + self.gross * gross + LEAST_CHANCE)

    def log_pdf(self, error: Floats) -> Floats:
        """Return the log-density."""
        return self._log_mixture(self.ordinary.pdf(error), GROSS.pdf(error))

    def log_chance(self, lower: Floats, upper: Floats) -> Floats:
        """Return the log chance of lying between two bounds."""
        return self._log_mixture(self.ordinary.chance(lower, upper), GROSS.chance(lower, upper))

    def _log_tail(self, error: Floats, side: Floats) -> Floats:
        return self.log_chance(
            np.where(side > 0, error, -np.inf), np.where(side > 0, np.inf, error)
        )

    def _truncated(
        self, mu: Floats, rate: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        return mu, self.log_chance((lower - mu) * rate, (upper - mu) * rate)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        errors = self.ordinary.draw(rng, shape)
        if self.gross:
            is_gross = rng.random(shape) < self.gross
            errors[is_gross] = GROSS.draw(rng, errors[is_gross].shape)
        return errors

    def _draw_between(self, rng: np.random.Generator, lower: Floats, upper: Floats) -> Floats:
        shares = rng.random(lower.shape)
        errors = self.ordinary.quantile_between(shares, lower, upper)
        if self.gross:
            gross = self.gross * GROSS.chance(lower, upper)
            at = rng.random(lower.shape) * np.exp(self.log_chance(lower, upper)) < gross
            errors[at] = GROSS.quantile_between(shares[at], lower[at], upper[at])
        return errors
