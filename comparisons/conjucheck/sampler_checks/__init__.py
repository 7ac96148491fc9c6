"""Checks of draws and of samplers against an exact answer."""
