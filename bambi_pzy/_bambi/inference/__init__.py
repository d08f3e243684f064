"""From a model to its posterior: our own sampler, or the PyMC graph."""
