"""The exact answer for a user's data file."""
