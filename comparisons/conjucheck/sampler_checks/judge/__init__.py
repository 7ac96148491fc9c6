"""Judges draws against an exact distribution, on plain arrays. docs/read-a-verdict.md has the method."""
