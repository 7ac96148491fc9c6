"""Each library behind `sampler(target, draws, seed)`, in a few lines to copy."""
