"""The exact answer to one problem, and how it is shown."""
