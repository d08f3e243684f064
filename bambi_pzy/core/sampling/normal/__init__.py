"""The sampler for normal noise, with or without group effects. Start at ``sampler.py``."""
