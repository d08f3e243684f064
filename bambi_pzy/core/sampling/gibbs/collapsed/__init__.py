"""Exact draws under normal noise, with the effects integrated out. Start at ``sampler.py``."""
