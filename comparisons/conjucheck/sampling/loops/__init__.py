"""A graph of fixed shapes as one function of plain loops, which LLVM compiles in a fraction of a second."""
