"""From a formula and a table to arrays, weights, default priors and warnings."""
