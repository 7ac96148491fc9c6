"""Judges draws against an exact distribution, on plain arrays. docs/verdicts.md gives the method."""
