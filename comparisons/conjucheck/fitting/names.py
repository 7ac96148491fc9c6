"""What people call the columns of a table of groups or of a series."""

import re
from collections.abc import Iterable

_VARIANCE = "vi|v|(.* )?(var|variance)( .*)?"
_USUAL = {
    "y": "yi|te|(.* )?(effects?|estimates?)( .*)?|est|es|smd|md|value|"
    "(log|ln) ?(or|rr|hr|odds ratio|risk ratio)",
    "sigma": f"sei|sete|(.* )?(se|s e|(std?|standard) ?err(or)?s?)( .*)?|{_VARIANCE}",
    "successes": "(.* )?(success(es)?|events?|cases|deaths|hits|responders|positives?)|xi|r|k|y|x",
    "trials": "(.* )?(trials|total|size|attempts|patients|at bats)|ni|n",
    "x": "(.* )?(counts?|events?|cases|deaths|failures|observed)|xi|y",
    "exposure": "(.* )?(exposure|time|years|months|days|hours|population|expected)|ti|t",
    "groups": "(study|trial|school|hospital|site|centre|center|group|unit)( (name|label|id|no|number))?|"
    "studlab|slab|name|label|authors?|id|index|year",
    "series": "date|year|time|period|quarter|month|week|day|t",
    # What a table of studies also holds, and must not be taken for an estimate or its error.
    "beside": "(.* )?(n|ni|sample size|patients|events|total|weights?|ci|lower|upper|low|high|lb|ub|p|pval|"
    "p value)( .*)?",
    "ratio": "or|rr|hr|(odds|risk|hazard|rate) ratio|relative risk",
    "pooled": "(overall|pooled|summary|(sub ?)?total)( (effect|estimate|95 ci))?|"
    "(re|fe) model|(random|fixed|common) effects?( model)?",
}


def usual(meaning: str, columns: Iterable[str]) -> list[str]:
    """The columns with a usual name for this argument, or for the labels of this kind of table."""
    return [column for column in columns if re.fullmatch(_USUAL.get(meaning, "(?!)"), _words(column))]


def holds_variances(column: str) -> bool:
    return bool(re.fullmatch(_VARIANCE, _words(column)))


def _words(column: str) -> str:
    """Std. Error, std_error and stdError are all "std error"."""
    return " ".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()))
