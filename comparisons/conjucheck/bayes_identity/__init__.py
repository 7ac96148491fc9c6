"""Is a claim right? Bayes' identity, tested at many points on the model's own log density.

Start at `verification`. `agreement` is the test itself; `points`, `enumeration` and `modes` choose where to
make it, and `rounding` what it must allow for. Once a claim has failed, `diagnosis` finds the slip.
"""
