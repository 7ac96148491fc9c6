"""Reading what users saved: tables of data, and the draws of other samplers.

A table goes through  sources → layout → cells → summary_rows → tables.
Draws go through      draw_files → entries → weights → matching,  or through `draws` if they are in memory.

A file that can be read in two ways is refused, with the row and the cause. Whatever is left out gets a note.
"""
