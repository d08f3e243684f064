"""What the weights are computed from, and the checks it must pass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bambi_pzy.core.likelihood.linear import GroupEffect, Rows
from bambi_pzy.core.likelihood.response import Response
from bambi_pzy.core.numerics.arrays import Floats, Integers, Mask

LARGEST = 1e60  # squared ratios of any two accepted values still fit a float
SPARE_ROWS = 3


@dataclass(frozen=True)
class Problem:
    """A regression as arrays.

    Attributes
    ----------
    predictors : ndarray of shape (columns, rows)
        The design without its intercept. The last ``extra`` columns have group effects only, so
        they count towards leverage but have no common coefficient.
    y : ndarray of shape (rows,)
        The response less any offset.
    names, response : str
        What errors call the columns and the response.
    wide_terms : tuple of slice
        The columns of each term that has several.
    derived, sources : ndarray of shape (columns,) and (any, rows), optional
        Which predictors are functions of other variables, as powers, splines and products are, and
        those of these variables that are not predictors themselves.
    scale_predictors : ndarray of shape (columns, rows), optional
        The design of the log scale, without its intercept, if sigma has a formula.
    scale_offset : ndarray of shape (rows,), optional
        The known part of the log scale.
    censoring : ndarray of shape (rows,), optional
        -1 where the true response lies below ``y``, 1 where it lies above, and otherwise 0.
    margins : ndarray of shape (2, rows), optional
        The lower and upper bounds of truncation, less the response.
    counts : ndarray of shape (rows,), optional
        How many observations each row stands for.
    with_offset : ndarray of shape (rows,), optional
        The response as it was observed, if there is an offset.
    """

    predictors: Floats
    y: Floats
    names: tuple[str, ...]
    response: str = "y"
    intercept: bool = True
    extra: int = 0
    groups: tuple[GroupEffect, ...] = ()
    wide_terms: tuple[slice, ...] = ()
    derived: Mask | None = None
    sources: Floats | None = None
    scale_predictors: Floats | None = None
    scale_offset: Floats | None = None
    censoring: Floats | None = None
    margins: Floats | None = None
    counts: Floats | None = None
    with_offset: Floats | None = None

    @property
    def common(self) -> int:
        """The number of predictors that have a common coefficient."""
        return len(self.predictors) - self.extra

    @property
    def is_latent(self) -> bool:
        """Whether censoring or truncation hides some responses."""
        return self.censoring is not None or self.margins is not None

    @property
    def is_plain(self) -> bool:
        """Whether this is one flat regression with one scale and no censoring or truncation."""
        return not (self.groups or self.is_latent) and self.scale_predictors is None

    @property
    def fewest_rows(self) -> int:
        """The number of rows that it takes to tell outliers from the rest."""
        return self.common + self.intercept + SPARE_ROWS

    @property
    def sides(self) -> Floats:
        """The censoring, or else zeros."""
        return np.broadcast_to(0.0, len(self.y)) if self.censoring is None else self.censoring

    @cached_property
    def frequencies(self) -> Floats:
        """Those of the response."""
        return self.observed.frequencies

    @cached_property
    def factors(self) -> list[Integers]:
        """Each row's group, for each distinct grouping factor, from the finest to the coarsest."""
        distinct = {group.codes.tobytes(): group.codes for group in self.groups}
        return sorted(distinct.values(), key=np.max, reverse=True)

    @property
    def typical_offset(self) -> float:
        """The median offset of the log scale, or else 0."""
        return 0.0 if self.scale_offset is None else float(np.median(self.scale_offset))

    @property
    def known_scales(self) -> Floats:
        """The relative scale at which each row is judged, as far as that offset gives it.

        No row can be checked more precisely than the others pin the fit down. So the most precise
        rows, two for each coefficient, are given the scale of the next.
        """
        if self.scale_offset is None:
            return np.ones(len(self.y))
        few = min(2 * (self.common + self.intercept), len(self.y) // 2)
        floor = np.partition(self.scale_offset, few)[few]
        return np.exp(np.maximum(self.scale_offset, floor) - self.typical_offset)

    @property
    def rows(self) -> Rows:
        """The rows of ``mu``, less any offset."""
        return Rows(self.predictors, self.groups)

    @property
    def observed(self) -> Response:
        """The response of those rows."""
        lower, upper = (None, None) if self.margins is None else self.y + self.margins
        return Response(self.y, self.censoring, lower, upper, self.counts)

    def take(self, rows: Integers | Mask) -> Self:
        """Return the problem on some of its rows, which may repeat."""

        def pick(values: Floats | None) -> Floats | None:
            return None if values is None else values[..., rows]

        return replace(
            self,
            predictors=self.predictors[:, rows],
            y=self.y[rows],
            groups=tuple(group.take(rows) for group in self.groups),
            sources=pick(self.sources),
            scale_predictors=pick(self.scale_predictors),
            scale_offset=pick(self.scale_offset),
            censoring=pick(self.censoring),
            margins=pick(self.margins),
            counts=pick(self.counts),
            with_offset=pick(self.with_offset),
        )

    def check(self) -> None:
        """Raise a ``ValueError`` if no weights can be computed."""
        check_finite(self.y[None], (self.response,))
        check_finite(self.predictors, self.names)
        rows = round(self.frequencies.sum() - np.count_nonzero(self.sides))
        coefficients = self.common + self.intercept
        if rows < self.fewest_rows:
            raise ValueError(
                f"Too few rows: {rows} {'rows' if self.censoring is None else 'uncensored rows'} "
                f"for {coefficients} coefficients. Telling outliers from the rest takes at least "
                f"{self.fewest_rows}. Drop terms, merge factor levels or add rows."
            )
        if np.ptp(self.y[self.frequencies > 0]) == 0:
            raise ValueError(
                f"The response '{self.response}' is constant: there is nothing to fit."
            )


def check_finite(columns: Floats, names: tuple[str, ...]) -> None:
    """Raise a ``ValueError`` that names the first column with a value that cannot be used."""
    if columns.size == 0 or (columns.min() >= -LARGEST and columns.max() <= LARGEST):
        return
    for name, values in zip(names, columns, strict=True):
        for bad, cause, advice in (
            (np.isnan(values), "NaN", "Look for a transform such as the log of a negative value."),
            (np.isinf(values), "infinite (inf)", "Look for inf, the log of 0 or a division by 0."),
            (np.abs(values) > LARGEST, f"beyond ±{LARGEST:g}", "Rescale it or drop those rows."),
        ):
            if bad.any():
                raise ValueError(
                    f"'{name}' is {cause} in {bad.sum()} of {len(bad)} rows, first at position "
                    f"{bad.argmax()}. {advice}"
                )
