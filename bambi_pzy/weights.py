"""The weights, for arrays and for models."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bambi_pzy._bambi import Model
from bambi_pzy._bambi.design.design import design_of
from bambi_pzy._bambi.design.groups import group_table
from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.core.weighting.problem import Problem
from bambi_pzy.core.weighting.result import Weights
from bambi_pzy.core.weighting.settings import Method, Settings
from bambi_pzy.core.weighting.weights import compute_weights


def pzy_weights(
    X: ArrayLike,
    y: ArrayLike,
    *,
    k: float = 2.0,
    method: Method = "mm",
    trust_leverage: bool = False,
) -> Weights:
    """Work out the weights for ``y ~ Laplace(intercept + X @ slopes, sigma scale / weights)``.

    Parameters
    ----------
    X : array_like of shape (rows, columns) or (rows,)
        The predictors, with factors coded as 0/1 columns. An intercept is implied, and a constant
        column is ignored.
    y : array_like of shape (rows,)
        The response, less any offset. Rows are matched by position.
    k : float, default 2.0
        Weights begin to fall ``k`` median absolute deviations beyond the median distance.
    method : {"mm", "quadrant"}, default "mm"
    trust_leverage : bool, default False
        Let a row that is far out in the predictors keep its weight if it fits.

    Returns
    -------
    Weights

    Examples
    --------
    >>> import bambi_pzy
    >>> stars = bambi_pzy.load_data("stars_cyg")
    >>> result = bambi_pzy.pzy_weights(stars["log_te"], stars["log_light"])
    >>> stars.index[result.kind == "bad leverage"].tolist()
    [10, 19, 29, 33]
    """
    settings = Settings(k, method, trust_leverage)
    (predictors, names), (response, _) = _numbers("X", X), _numbers("y", y)
    if response.shape != (1, predictors.shape[1]):
        raise ValueError(
            f"'y' must have one value for each of the {predictors.shape[1]} rows of 'X', but its "
            f"shape is {np.shape(y)}."
        )
    indexes = [value.index for value in (X, y) if isinstance(value, pd.Series | pd.DataFrame)]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
        raise ValueError("'X' and 'y' have different indexes. Align them, or pass arrays.")
    return compute_weights(Problem(predictors, response[0], names), settings).rows


def _numbers(argument: str, values: ArrayLike) -> tuple[Floats, tuple[str, ...]]:
    """Return an argument as ``(columns, rows)``, with a name for each column."""
    if np.ndim(values) not in (1, 2):
        raise ValueError(f"'{argument}' must have 1 or 2 dimensions, got {np.ndim(values)}.")
    frame = pd.DataFrame(values, copy=False)
    labels = getattr(values, "columns", frame.columns)  # pandas drops those of polars
    names = tuple(c if isinstance(c, str) else f"{argument}[:, {c}]" for c in labels)
    result = np.empty(frame.shape[::-1])
    for j, (_, column) in enumerate(frame.items()):
        try:
            result[j] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"'{names[j]}' must hold numbers: {error}.") from None
    return result, names


def weight_table(model: Model, *, by: str | None = None) -> pd.DataFrame:
    """List each row's weight, or each group's, and the reason for it. The model need not be fitted.

    Parameters
    ----------
    model : bambi.Model
        A model of the PZY family.
    by : str, optional
        A grouping factor, as the formula has it: ``"g"`` for ``(x|g)``, or ``"a:b"``.

    Returns
    -------
    pandas.DataFrame
        The rows that the model kept, in order and on their own index. ``weight`` is the row's
        weight in the fit and ``predictive_weight`` that from its predictors alone. ``scale`` is
        how noisy good rows are there, with a median near 1. ``leverage`` is
        the robust distance of its predictors, and ``residual`` its standardised residual. ``kind``
        is "regular", "vertical outlier", "good leverage" or "bad leverage".

        With ``by``, the factor's levels that have rows, by their labels. ``weight`` is the group's
        weight, and ``distance`` how far its own estimate lies from the other groups', in standard
        deviations. ``kind`` is "remote" below a weight of 0.5, and otherwise "ordinary". ``rows``
        counts its rows, and ``set_aside`` those with a weight below 0.5.

    Examples
    --------
    >>> import bambi as bmb, bambi_pzy, numpy as np
    >>> animals = bambi_pzy.load_data("animals").set_index("species")
    >>> model = bmb.Model("np.log(brain) ~ np.log(body)", animals, family="pzy")
    >>> sorted(bambi_pzy.weight_table(model).nsmallest(3, "weight").index)
    ['Brachiosaurus', 'Dipliodocus', 'Triceratops']
    """
    if by is not None:
        return group_table(model, by)
    design = design_of(model)
    names = ("weight", "predictive_weight", "scale", "leverage", "residual", "kind")
    return pd.DataFrame(
        {name: getattr(design.weights, name) for name in names}, design.table.rows.index.copy()
    )
