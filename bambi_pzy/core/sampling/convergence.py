"""Quick measures of how well draws have mixed, from the means of their batches."""

import numpy as np

from bambi_pzy.core.numerics.arrays import Floats, Mask, blocks

PARAMETERS_AT_ONCE = 64  # whose draws stay in the processor's cache
BATCH = 50  # draws; enough to tell whether a tenth of them are effective


def clearly_mixed(draws: Floats) -> Mask:
    """Flag parameters whose R-hat and effective sample size are fine by a wide margin.

    ``draws`` has shape (chains, draws, parameters). Split R-hat, of the draws and of their
    distance from the middle, must be under half of the usual allowance, and the draws nearly
    independent in batches. A parameter that fails is only a candidate for a warning.
    """
    chains, length, count = draws.shape
    if chains < 2 or length < 400:
        return np.zeros(count, dtype=bool)
    mixed, kept = np.ones(count, dtype=bool), draws[:, : length // 20 * 20]
    for own in blocks(count, PARAMETERS_AT_ONCE):
        values = kept[..., own] - kept[..., own].mean(axis=(0, 1))
        values = values.reshape(20 * chains, length // 20, -1)
        squares = np.einsum("bdj,bdj->j", values, values) / (values.shape[0] * values.shape[1])
        for batches in (values.mean(axis=1), np.abs(values, out=values).mean(axis=1)):
            variance = squares - batches.mean(axis=0) ** 2
            halves = batches.reshape(2 * chains, 10, -1).mean(axis=1)
            mixed[own] &= halves.var(axis=0, ddof=1) < 0.012 * variance
            mixed[own] &= batches.var(axis=0) < variance * 20 / 150
    return mixed


def effective_share(draws: Floats) -> float:
    """Return roughly the least share of (chains, draws, parameters) that is effective, up to 1.

    Too few draws to tell give 1. Under ``1 / BATCH`` the share is overstated.
    """
    chains, length, count = draws.shape
    if chains * (length // BATCH) < 20:
        return 1.0
    means = draws[:, : length // BATCH * BATCH].reshape(-1, BATCH, count).mean(axis=1)
    variances = draws.var(axis=(0, 1))
    moving = np.ptp(draws, axis=(0, 1)) > 0
    return float(np.min(variances[moving] / means.var(axis=0)[moving] / BATCH, initial=1))
