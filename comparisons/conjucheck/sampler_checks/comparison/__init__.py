"""NUTS on the model against its exact answer."""
