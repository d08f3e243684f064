"""Draws about known values, which stand in for a fit where a sampler would be slow."""

import numpy as np
import xarray as xr
from helpers import line

DIMS = ("chain", "draw")


def panel(levels=48, size=7):
    """Return rows of y = 1 + x + level + noise, where the level of each group g has sd 2."""
    data, codes = line(levels * size), np.repeat(np.arange(levels), size)
    level = np.random.default_rng(1).normal(0, 2, levels)[codes]
    return data.assign(g=[f"g{code:02}" for code in codes], level=level, y=data["y"] + level)


def fit_at(**values):
    """Return two chains within about 0.001 of each value."""
    rng = np.random.default_rng(0)
    draws = {name: (DIMS, rng.normal(value, 0.001, (2, 400))) for name, value in values.items()}
    posterior = xr.Dataset(draws, {"chain": [0, 1], "draw": np.arange(400)})
    return xr.DataTree.from_dict({"posterior": posterior})
