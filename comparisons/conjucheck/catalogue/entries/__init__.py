"""Catalogue entries, grouped by prior like the closed forms and the twins."""
