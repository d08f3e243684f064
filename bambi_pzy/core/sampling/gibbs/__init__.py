"""Gibbs sampling: by exact draws where the noise is normal, and else by Langevin steps."""
