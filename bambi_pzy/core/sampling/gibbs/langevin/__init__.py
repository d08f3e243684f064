"""Langevin steps along chosen directions, for any model. Start at ``sampler.py``."""
