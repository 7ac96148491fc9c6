"""Posteriors in two layers: a few outer variables by quadrature or enumeration, the rest in closed form."""
