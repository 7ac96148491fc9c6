"""Integrates variables out of a factor graph. `eliminate.py` chooses among the rules, one to a file."""
