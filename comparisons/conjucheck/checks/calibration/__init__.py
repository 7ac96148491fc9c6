"""Simulation-based calibration: over data simulated from the prior, the truth ranks uniformly among draws."""

from conjucheck.checks.calibration.study import calibrate

__all__ = ["calibrate"]
