"""A right kernel leaves the posterior unchanged: many chains start in it, and must not drift."""
