"""The checks of input that the closed forms and their twins both call, so that they refuse in the same words.

Each check returns its argument as float64 or raises a ValueError that names it. No update formula
lives here. The integrals and the matching of labels that do are tested against third sources.
"""

# ruff: noqa: F401

from conjucheck_arguments.carried import carried, rest_of, root_of
from conjucheck_arguments.labels import aligned, by_column, by_row, column_labels
from conjucheck_arguments.matrices import (
    design,
    flat_directions,
    gaussian_prior,
    identified,
    new_rows,
    positive_definite,
    rows,
    wishart_prior,
)
from conjucheck_arguments.priors import (
    beta_prior,
    categories,
    category_counts,
    gamma_prior,
    mean_prior,
    normal_gamma_prior,
    proper,
    regression_noise_prior,
)
from conjucheck_arguments.values import (
    EPS,
    ArgumentError,
    Array,
    PastLimit,
    as_floats,
    at_least,
    binary,
    binomial_counts,
    choice,
    counts,
    non_negative,
    number,
    observations,
    one_each,
    positive,
    positive_each,
    positive_observations,
    require,
    whole_number,
)
