"""A right kernel leaves the posterior unchanged: many chains start in it, and must not drift.

starts, prior  where the chains start, and the scores by which their states are compared
steps          calling the user's step
drift          the paired changes of those scores, and their tests
trial          one run with all its tests, and the reruns that confirm an alarm
check          the verdict
"""
