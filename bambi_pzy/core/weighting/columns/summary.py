"""What kind each column is, judged from its values, and its robust centre and spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask, Matrix, suits_sparse
from bambi_pzy.core.numerics.robust import MAD_TO_SD, median
from bambi_pzy.core.weighting.columns.codes import MainBody, before_gap

TIED_SHARE = 0.3  # with more on one value, the tightest half of the rows is nearly that value alone


@dataclass(frozen=True)
class Columns:
    """A summary of each column.

    A column is *continuous*, an *indicator* (at most two values) or *spiked* (over 30% of its rows
    on one value). The last two are centred on their commonest value and scaled by the typical
    distance of the other rows from it; ``share`` is the share of those other rows. A value that
    lies far from the main body of a column, as a code for "missing" does, is never its centre.
    """

    centre: Floats
    spread: Floats
    share: Floats
    indicator: Mask
    spiked: Mask

    @classmethod
    def of(
        cls, columns: Floats, rows: Integers | slice = slice(None), counts: Floats | None = None
    ) -> Self:
        """Summarise ``(columns, rows)``; continuous columns are judged from ``rows`` alone."""
        table = np.array([_summarise(values, rows, counts) for values in columns]).reshape(-1, 5)
        for j in np.flatnonzero(table[:, 4] * (table[:, 2] > 0.5)).tolist():
            if (body := _body_without_spike(columns, j, table)) is not None:
                table[j] = _summarise(body, slice(None), None)
                table[j, 3:] = False, table[j, 3:].any()  # two values and a code are three
        centre, spread, share, indicator, spiked = table.T
        return cls(centre, spread, share, indicator > 0, spiked > 0)

    @property
    def continuous(self) -> Mask:
        """Which columns are neither indicators nor spiked."""
        return ~(self.indicator | self.spiked)

    @property
    def varying_indicator(self) -> Mask:
        """Which columns have exactly two values."""
        return self.indicator & (self.share > 0)

    @property
    def mean(self) -> Floats:
        """A robust stand-in for the mean: an indicator's own mean, or else the centre."""
        return self.centre + np.where(self.indicator, self.share * self.spread, 0)

    @property
    def sd(self) -> Floats:
        """A robust stand-in for the standard deviation; 1 for a constant column."""
        variance = self.share * np.where(self.indicator, 1 - self.share, 1)
        return np.abs(self.spread) * np.sqrt(np.where(variance > 0, variance, 1))

    @property
    def are_sparse(self) -> bool:
        """Whether the columns are many, and mostly at their centres, as a large factor's are."""
        return suits_sparse(self.share)

    def standardise(self, columns: Floats, which: Mask | slice = slice(None)) -> Floats:
        """Centre and scale. Indicators become 0 on their commoner value and 1 on the other."""
        result = np.subtract(columns[which], self.centre[which, None], order="C")
        result /= self.spread[which, None]
        return result

    def pattern(self, columns: Floats, which: Mask) -> Matrix:
        """Return a constant and, for some of the columns, 1 in each row that is off the centre."""
        if self.are_sparse:
            every = sparse_standardised(columns, self.centre, self.spread, constant=True)
            return (every[np.append(True, which)] != 0).astype(float).tocsc()
        return np.vstack([np.ones(columns.shape[1]), (columns != self.centre[:, None])[which]])

    def combine(self, coefficients: Floats, columns: Floats) -> Floats:
        """Return ``coefficients @ standardise(columns)``, copying no column that lies at 0."""
        slopes, shifted = coefficients / self.spread, self.centre != 0
        centred = columns[shifted] - self.centre[shifted, None]
        return slopes * ~shifted @ columns + slopes[..., shifted] @ centred


def sparse_standardised(
    columns: Floats, centre: Floats, spread: Floats, *, constant: bool
) -> sparse.csr_array:
    """Return ``(columns - centre) / spread``, after a column of ones if ``constant``.

    ``columns`` has shape (columns, rows), and the others have a value for each column.
    """
    rows = [np.flatnonzero(values != own) for values, own in zip(columns, centre, strict=True)]
    j, i = np.repeat(np.arange(len(rows)), [*map(len, rows)]), np.concatenate([*rows, np.arange(0)])
    values = sparse.csr_array(((columns[j, i] - centre[j]) / spread[j], (j, i)), columns.shape)
    ones = sparse.csr_array(np.ones((int(constant), columns.shape[1])))
    return sparse.vstack([ones, values], format="csr")


def _summarise(
    values: Floats, rows: Integers | slice, counts: Floats | None
) -> tuple[float, float, float, bool, bool]:
    ordered = np.sort(values[rows])
    middle = float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    edges = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]).nonzero()[0]
    starts, ties = edges[:-1], edges[1:] - edges[:-1]
    if ties.max() <= max(int(TIED_SHARE * len(ordered)), 1):
        return middle, MAD_TO_SD * median(np.abs(ordered - middle)), 1.0, False, False
    candidates = ordered[starts[ties == ties.max()]]
    mode = candidates[np.abs(candidates - middle).argmin()]
    off = values != mode
    others = values[off]
    share = len(others) / len(values) if counts is None else counts @ off / counts.sum()
    if len(others) == 0 or others.min() == others.max():
        return mode, others[0] - mode if len(others) else 1.0, share, True, False
    others -= mode
    near = before_gap(others)
    mass = None if counts is None else counts[off][near] + 1e-300
    # The lower median, so that one wild row of two cannot set the spread.
    spread = np.quantile(np.abs(others[near]), 0.5, method="inverted_cdf", weights=mass)
    return mode, float(spread), share, False, True


def _body_without_spike(columns: Floats, j: int, table: Floats) -> Floats | None:
    """Return the main body of column ``j`` if its spike lies outside it, and unexplained."""
    values, spike = columns[j], table[j, 0]
    others = values[values != spike]
    middle = median(others)
    unit = MAD_TO_SD * median(np.abs(others - middle)) or median(np.abs(values - middle))
    main = MainBody.of((others - middle) / unit)
    body = values[main.holds((values - middle) / unit)]
    if main.holds((spike - middle) / unit) or len(body) <= len(values) - len(others):
        return None
    # The zeros of a product with a factor are no code: they are the rows of the other levels.
    spiked, explained = values == spike, np.zeros(len(values), dtype=bool)
    for other in np.flatnonzero(table[:, 3:].any(axis=1)):
        away = columns[other] != table[other, 0]
        if spiked[away].all():
            explained |= away
    return None if explained[spiked].all() else body
