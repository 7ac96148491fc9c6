"""The one reader of a PyMC model: its variables, density, transforms and simulations."""
