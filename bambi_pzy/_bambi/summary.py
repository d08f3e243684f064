"""The table of means and intervals that ``bambi.interpret`` makes from a PZY model's draws.

Bambi's own goes row by row, and takes many times longer than the prediction that it summarises.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from bambi_pzy._bambi.prediction import DIMS, MARK
from bambi_pzy.core.arrays import Floats, blocks


def summarise(
    original: Callable[..., pd.DataFrame],
    x: xr.DataArray,
    prob: float | list[float],
    use_hdi: bool = True,
) -> pd.DataFrame:
    """Return what Bambi's ``get_summary_stats`` does, and leave all but PZY's draws to it."""
    if not MARK.items() <= x.attrs.items() or x.dims != DIMS or x.dtype != np.float64:
        return original(x, prob, use_hdi)
    probabilities = sorted(np.atleast_1d(prob).tolist(), reverse=True)
    tails = [round((1 - probability) / 2, 4) for probability in probabilities]
    names = [name for t in tails for name in (f"lower_{t * 100}%", f"upper_{(1 - t) * 100}%")]

    values = np.moveaxis(x.to_numpy(), -1, 0)
    table = np.empty((len(values), 1 + len(names)))
    for rows in blocks(len(values), 32):
        draws = np.sort(values[rows].reshape(len(values[rows]), -1))
        if not np.isfinite(draws[:, [0, -1]]).all():
            return original(x, prob, use_hdi)
        if use_hdi:
            bounds = [end for each in probabilities for end in _shortest_interval(draws, each)]
        else:
            bounds = list(np.quantile(draws, [q for t in tails for q in (t, 1 - t)], axis=1))
        table[rows] = np.transpose([draws.mean(axis=1), *bounds])
    return pd.DataFrame(table, columns=["estimate", *names])


def _shortest_interval(draws: Floats, probability: float) -> tuple[Floats, Floats]:
    """Return the ends of ArviZ's highest density interval for each row of sorted draws."""
    rows, count = np.arange(len(draws)), draws.shape[1]
    span = min(int(probability * count), count - 1)
    first = (draws[:, span:] - draws[:, : count - span]).argmin(axis=1)
    return draws[rows, first], draws[rows, first + span]
