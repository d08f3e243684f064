"""What both samplers return."""

from dataclasses import dataclass

import numpy as np

from bambi_pzy.core.arrays import Floats


@dataclass(frozen=True)
class Draws:
    """Draws from the posterior.

    Attributes
    ----------
    coefficients : ndarray of shape (chains, draws, coefficients)
    sigma : ndarray of shape (chains, draws)
    statistics : dict of ndarray of shape (chains, draws)
        The sampler's own. ``lp`` is the log-density of what it samples, up to a constant.
    group_sds : tuple of ndarray of shape (chains, draws)
        One for each column that varies by group.
    effects : tuple of ndarray of shape (chains, draws, levels)
        Likewise.
    """

    coefficients: Floats
    sigma: Floats
    statistics: dict[str, np.ndarray]
    group_sds: tuple[Floats, ...] = ()
    effects: tuple[Floats, ...] = ()
