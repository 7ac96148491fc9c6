"""Priors as penalties: the mode of a PyMC model against its closed form and against a penalised loss."""

from conjucheck.penalties.conversion import from_sklearn, to_sklearn
from conjucheck.penalties.rows import EQUIVALENCES, equivalence

__all__ = ["EQUIVALENCES", "equivalence", "from_sklearn", "to_sklearn"]
