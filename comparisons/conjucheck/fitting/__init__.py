"""A user's own data file, for the commands `fit` and `map`; and files for other languages, for `export`.

A table goes through  columns → coding → dataset → fit → answer.
"""
