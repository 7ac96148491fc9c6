from conjucheck.mode.objective import Objective

Density = Objective
