"""Bayes factors between Solutions, Problems and PyMC models."""
