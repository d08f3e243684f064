"""From a regression to draws from its posterior. Start at ``sampler.py``."""
