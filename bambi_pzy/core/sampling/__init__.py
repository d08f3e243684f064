"""The screened Hamiltonian sampler for weighted Laplace regression."""
