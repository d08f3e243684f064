"""What kind each column is, judged from its values, and its robust centre and spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bambi_pzy.core.arrays import Floats, Integers, Mask
from bambi_pzy.core.robust import MAD_TO_SD, median

TIED_SHARE = 0.3


@dataclass(frozen=True)
class Columns:
    """A summary of each column.

    A column is *continuous*, an *indicator* (at most two values) or *spiked* (over 30% of its rows
    on one value). The last two are centred on their commonest value and scaled by the typical
    distance of the other rows from it; ``share`` is the share of those other rows.
    """

    centre: Floats
    spread: Floats
    share: Floats
    indicator: Mask
    spiked: Mask

    @classmethod
    def of(cls, columns: Floats, rows: Integers | slice = slice(None)) -> Self:
        """Summarise ``(columns, rows)``; continuous columns are judged from ``rows`` alone."""
        table = np.array([_summarise(values, rows) for values in columns]).reshape(-1, 5)
        centre, spread, share, indicator, spiked = table.T
        return cls(centre, spread, share, indicator > 0, spiked > 0)

    @property
    def continuous(self) -> Mask:
        """Which columns are neither indicators nor spiked."""
        return ~(self.indicator | self.spiked)

    @property
    def mean(self) -> Floats:
        """A robust stand-in for the mean: an indicator's own mean, or else the centre."""
        return self.centre + np.where(self.indicator, self.share * self.spread, 0)

    @property
    def sd(self) -> Floats:
        """A robust stand-in for the standard deviation; 1 for a constant column."""
        variance = self.share * np.where(self.indicator, 1 - self.share, 1)
        return np.abs(self.spread) * np.sqrt(np.where(variance > 0, variance, 1))

    def standardise(self, columns: Floats) -> Floats:
        """Centre and scale. Indicators become 0 on their commoner value and 1 on the other."""
        result = np.subtract(columns, self.centre[:, None], order="C")
        result /= self.spread[:, None]
        return result


def _summarise(values: Floats, rows: Integers | slice) -> tuple[float, float, float, bool, bool]:
    ordered = np.sort(values[rows])
    middle = median(ordered)
    run = max(int(TIED_SHARE * len(ordered)), 1)
    tied = ordered[run:][ordered[run:] == ordered[:-run]]
    if len(tied) == 0:
        return middle, MAD_TO_SD * median(np.abs(ordered - middle)), 1.0, False, False
    candidates, counts = np.unique(tied, return_counts=True)
    candidates = candidates[counts == counts.max()]
    mode = candidates[np.abs(candidates - middle).argmin()]
    others = values[values != mode] - mode
    share = len(others) / len(values)
    if len(others) == 0:
        return mode, 1.0, share, True, False
    if others.min() == others.max():
        return mode, others[0], share, True, False
    # The lower median, so that one wild row of two cannot set the spread.
    spread = np.quantile(np.abs(others), 0.5, method="lower")
    return mode, float(spread), share, False, True
