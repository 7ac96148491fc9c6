"""NUTS on a twin: its compiled density, the sampler, and draws from its predictive."""
