"""Which of our samplers is the quickest for a regression."""

import numpy as np

from bambi_pzy.core.numerics.linalg import serial_blas
from bambi_pzy.core.sampling.chains import Draws, Run
from bambi_pzy.core.sampling.gibbs.collapsed.diagonal import can_diagonalise
from bambi_pzy.core.sampling.gibbs.collapsed.sampler import sample_collapsed
from bambi_pzy.core.sampling.gibbs.langevin.sampler import sample_langevin
from bambi_pzy.core.sampling.hmc.sampler import sample_hamiltonian
from bambi_pzy.core.sampling.regression import Regression

FEWEST_WIDE = 60  # coefficients; with fewer, the samplers that need few of the rows always win


@serial_blas()
def sample(model: Regression, rng: np.random.Generator, run: Run) -> Draws:
    """Draw from the posterior.

    Langevin steps take any model, but visit every row. One sum of losses allows shortcuts, whose
    cost grows faster with the coefficients than that of a visit.
    """
    p, n = len(model.priors), len(model.y)
    is_wide = p >= FEWEST_WIDE and p**2 > n
    if model.has_one_loss and not model.noise.has_kink and (can_diagonalise(model) or not is_wide):
        return sample_collapsed(model, rng, run)
    if model.has_one_loss and model.noise.has_kink and not (model.groups or is_wide):
        return sample_hamiltonian(model, rng, run)
    return sample_langevin(model, rng, run)
