"""Reading what users bring: tables of data, and the saved draws of other samplers."""
