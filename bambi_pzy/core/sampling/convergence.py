"""A quick test that spares well-mixed draws the full convergence diagnostics."""

import numpy as np

from bambi_pzy.core.arrays import Floats, Mask


def clearly_mixed(draws: Floats) -> Mask:
    """Flag parameters whose R-hat and effective sample size are fine by a wide margin.

    ``draws`` has shape (chains, draws, parameters). Split R-hat, of the draws and of their
    distance from the middle, must be under half of the usual allowance, and the draws nearly
    independent in batches. A parameter that fails is only a candidate for a warning.
    """
    chains, length, count = draws.shape
    if chains < 2 or length < 400:
        return np.zeros(count, dtype=bool)
    values = np.ascontiguousarray(np.moveaxis(draws[:, : length // 20 * 20], -1, 0))
    values = values - values.mean(axis=(1, 2), keepdims=True)
    mixed = np.ones(count, dtype=bool)
    for series in (values, np.abs(values)):
        variance = series.var(axis=(1, 2))
        batches = series.reshape(count, 2 * chains, 10, -1).mean(axis=-1)
        mixed &= batches.mean(axis=-1).var(axis=-1, ddof=1) < 0.012 * variance
        mixed &= batches.var(axis=(1, 2)) < variance * 20 / 150
    return mixed
