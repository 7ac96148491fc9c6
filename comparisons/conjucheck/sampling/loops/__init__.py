"""A graph of fixed shapes as one function of plain loops, which LLVM compiles in a fraction of a second.

`translation` walks the graph, `operations` has a rule for each of PyTensor's operations on arrays, and
`program` writes the loops. A graph with anything else raises `Unsupported`, and is left to Numba.
"""
