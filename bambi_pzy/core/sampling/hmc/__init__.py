"""Hamiltonian Monte Carlo for weighted median regression. Start at ``sampler.py``."""
