"""Numerical integration of a density that is known up to a constant.

`cubature` integrates any density of one to three entries on adaptive boxes, and `table` adds up the
distribution function of one. The other modules are the steps of the cubature, which names them in order.
Many smooth integrals at once are in `conjucheck_arguments.integrals`, since the twins need them too, and
means in any number of dimensions are in `solution.expectation`.
"""
