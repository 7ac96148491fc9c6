"""Is a claim right? Bayes' rule, tested at many points."""
