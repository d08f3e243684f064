"""Which of our samplers is the quickest for a regression."""

import numpy as np

from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.sampling.chains import Draws, Run
from bambi_pzy.core.sampling.gibbs.collapsed.sampler import sample_collapsed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.hmc.sampler import sample_hamiltonian
from bambi_pzy.core.sampling.regression import Regression

# Measured: Langevin steps are the quicker from this many coefficients p on, if also p³ exceeds a
# multiple of the rows, which depends on the shortcut.
FEWEST_WIDE, HAMILTONIAN_CUBES, COLLAPSED_CUBES = 60, 60, 300
MOST_DENSE = 0.2  # of the columns; Hamiltonian paths keep up unless the rest are levels of factors


@serial_blas()
def sample(model: Regression, rng: np.random.Generator, run: Run) -> Draws:
    """Draw from the posterior.

    Langevin steps take any model, but visit every row. A likelihood of one sum of losses allows
    shortcuts, whose cost hardly grows with the rows, and grows fast with the coefficients.
    """
    if not model.has_one_loss or (model.noise.has_kink and model.groups):
        return sample_langevin(model, rng, run)
    shortcut = sample_hamiltonian if model.noise.has_kink else sample_collapsed
    if _is_too_wide(model):
        return sample_langevin(model, rng, run, fallback=shortcut)
    return shortcut(model, rng, run)


def _is_too_wide(model: Regression) -> bool:
    """Say whether a model's shortcut would be slower than Langevin steps."""
    p, n = len(model.priors), len(model.y)
    if p < FEWEST_WIDE:
        return False
    if model.noise.has_kink:
        return p**3 >= HAMILTONIAN_CUBES * n and len(model.factors[1]) <= MOST_DENSE * p
    # Without groups, normal priors make the shortcut quick. Other priors need its exact draws.
    return p**3 >= COLLAPSED_CUBES * n and bool(model.groups) and model.has_normal_priors
