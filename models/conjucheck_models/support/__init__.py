"""What the twins are built from: data containers, transforms and distributions that PyMC lacks."""
