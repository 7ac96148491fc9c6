"""Integrates variables out of a factor graph. `eliminate.py` chooses among the rules, which have a file each."""
