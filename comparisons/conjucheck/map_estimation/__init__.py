"""The mode of any PyMC model, from the model's own density and its exact derivatives.

search       `find_map`: it restarts the ascent until it ends on a true mode, or says why there is none
newton       one ascent, by Newton's method within bounds
breakpoints  the edges and corners of the density
objective    the density as a function of one vector
"""
