"""Checks of a user's derivations: Gibbs steps, marginals, densities, variational updates and EM."""
