"""The outcome of any check: its verdict, its JSON and its report."""
