"""Checks of draws, samplers and kernels. Each ends in the `judge`, or in tests built from its probes."""
