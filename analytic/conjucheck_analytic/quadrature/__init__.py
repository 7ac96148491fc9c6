"""Posteriors and predictives that have no closed form, integrated to near rounding error."""
