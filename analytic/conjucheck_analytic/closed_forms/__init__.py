"""The hand-written closed forms: one file for each prior, named as its twin."""
