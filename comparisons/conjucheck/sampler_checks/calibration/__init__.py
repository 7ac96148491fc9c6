"""Simulation-based calibration: over data simulated from the prior, the truth ranks uniformly among draws."""
