"""Running many checks so that one that breaks, or Ctrl-C, loses none of the others."""
