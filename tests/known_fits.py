"""Draws about known values, which stand in for a fit where a sampler would be slow."""

import numpy as np
import xarray as xr
from helpers import line


def panel(levels=48, size=7):
    """Return rows of y = 1 + x + level + noise, where the level of each group g has sd 2."""
    data, codes = line(levels * size), np.repeat(np.arange(levels), size)
    level = np.random.default_rng(1).normal(0, 2, levels)[codes]
    return data.assign(g=[f"g{code:02}" for code in codes], level=level, y=data["y"] + level)


def fit_at(**values):
    """Return two chains within about 0.001 of each value. A Series holds the effects of g."""
    rng = np.random.default_rng(0)
    posterior = xr.Dataset(coords={"chain": [0, 1], "draw": np.arange(400)})
    for name, value in values.items():
        levels = {"g__factor_dim": list(value.index)} if np.ndim(value) else {}
        draws = rng.normal(value, 0.001, (2, 400, *np.shape(value)))
        posterior[name] = xr.DataArray(draws, levels, ("chain", "draw", *levels))
    return xr.DataTree.from_dict({"posterior": posterior})


def fit_with_groups(data):
    """Return draws at the truth of y ~ x + (1|g) on a panel."""
    effects = {"1|g": data.groupby("g")["level"].first(), "1|g_sigma": 2}
    return fit_at(Intercept=1, x=1, sigma=np.sqrt(2 / np.pi), **effects)
