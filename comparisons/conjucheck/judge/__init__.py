"""Judges draws against an exact distribution, on plain arrays. docs/verdicts.md gives the method."""

from conjucheck.judge.checks import check_draws, check_predictive
from conjucheck.judge.looks import settle

__all__ = ["check_draws", "check_predictive", "settle"]
