"""PyMC twins of the closed forms, written the way a PyMC user would write them."""
