"""Rows that sum up a table, such as Total, Mean and SD, and so are no data.

A label alone seldom settles it, as Max may be a person and SD a state. So consecutive rows whose labels name
a statistic are taken as a block, and a block is left out on one of these signs:

- a row's numbers are, as rounded, that statistic of the rows above, in more digits than chance would match;
- it closes the table, and has a label that is hardly ever a name, such as Total or Mean;
- it opens or closes the table, and the numbers of two of its rows match.
"""

import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from conjucheck.readers.cells import listed, quoted
from conjucheck_arguments import Array

_TOTAL = "(?:grand |sub ?)?total[se]?|summe|gesamt|somme"
_SUM = f"{_TOTAL}|sum|all|overall"
_MEAN = "means?|mittelwert|moyenne|promedio"
_SD = "st(?:an)?d(?:ard)? ?dev(?:iation)?|stdev"
_SE = "st(?:an)?d(?:ard)? ?err(?:or)?"
_STATISTICS: dict[str, Callable[[Array], list[float]]] = {
    _SUM: lambda x: [x.sum()],
    f"{_MEAN}|average|avg|all|overall": lambda x: [x.mean()],
    "median|50%": lambda x: [np.median(x)],
    f"sd|std|{_SD}": lambda x: [_variance(x) ** 0.5, x.std()],
    f"sem?|{_SE}": lambda x: [(_variance(x) / len(x)) ** 0.5],
    "var|variance": lambda x: [_variance(x), x.var()],
    "min|minimum": lambda x: [x.min()],
    "max|maximum": lambda x: [x.max()],
    "n|count": lambda x: [len(x)],
    "range|q1|q3|25%|75%|iqr|cv|ci|mode|skew(?:ness)?|kurtosis": lambda x: [],
}
_ANY = "|".join(_STATISTICS)
# The words that are hardly ever the name of a row of data.
_PLAIN = f"{_TOTAL}|{_MEAN}|median|variance|{_SD}|{_SE}"
# These match by chance: a tie for the largest value, or a count that equals the number of rows.
_OFTEN_MATCHED = "min|max|n|count"
_SUMS_AND_MEANS = "sum|all|overall|average|avg"
_DIGITS_PAST_CHANCE = 3
# What a last row may be that has no label, where all the others have one.
_UNLABELLED = "sum of the rows above"


def without_summaries(path: Path, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of data, and a note on the others if there are any."""
    labels = _summary_labels(frame)
    if labels.empty:
        return frame, ""
    data, last = frame.drop(labels.index), labels.index[-1]
    # What follows the last mean may be more data, or statistics under names that are not known here.
    below = data.select_dtypes(np.float64).loc[last:].dropna(how="all")
    if len(below) and data.index[0] < last and not re.search(_among_words(_SUM), labels[last].lower()):
        raise ValueError(
            f"{path}: row {last} ({quoted(labels[last])}) sums up the rows above it, so row "
            f"{below.index[0]} may be a statistic too. Delete the rows that are no data"
        )
    rows = listed((f"{row} ({quoted(label)})" if label else str(row) for row, label in labels.items()), str)
    if len(labels) == 1:
        return data, f"left out row {rows}, which sums up the others; rename it if it is data"
    return data, f"left out rows {rows}, which sum up the others; rename any that is data"


def _summary_labels(frame: pd.DataFrame) -> pd.Series:
    """The label of each such row, by its row number. Columns of text are categories."""
    found: dict[int, str] = {}
    for _, column in frame.select_dtypes("category").items() if frame.shape[1] > 1 else ():
        words = column.cat.categories.astype("string").str.lower().str.replace(".", "", regex=False)
        names_a_statistic = words.str.contains(_among_words(_ANY)).to_numpy(bool, copy=True)
        # A label that stands twice in a row is a category, such as N beside Y.
        codes = column.cat.codes.to_numpy()
        names_a_statistic[codes[1:][(np.diff(codes) == 0) & (codes[1:] >= 0)]] = False
        closes_blank = np.flatnonzero(column.isna()).tolist() == [len(column) - 1]
        if names_a_statistic.any() or closes_blank:
            # A missing label has the code -1.
            labels = np.append(np.where(names_a_statistic, words, ""), _UNLABELLED if closes_blank else "")
            places = _summaries(labels[codes], frame.select_dtypes(np.float64).to_numpy())
            found |= column.iloc[places].astype(object).fillna("").to_dict()
    return pd.Series(found, dtype=str).sort_index()


def _summaries(labels: np.ndarray, numbers: Array) -> list[int]:
    """The places of the summaries. `labels` are in lower case, and empty where they name no statistic."""
    named = np.flatnonzero(labels != "")
    # Footnotes, which have no numbers, may stand among the summaries.
    data = np.flatnonzero((labels == "") & (~np.isnan(numbers).all(axis=1) | (not numbers.size)))
    if not len(data):
        return []
    uses = Counter(labels[named])
    plain = {label for label in uses if re.search(_among_words(_PLAIN), label)}
    found: list[int] = []
    start = 0
    for block in np.split(named, np.flatnonzero(np.diff(np.searchsorted(data, named))) + 1):
        is_at_an_end = not data[0] < block[0] < data[-1]
        if not is_at_an_end and not any(labels[place] in plain for place in block):
            continue
        # A block sums up the rows since the one before, or at either end of the table all of them.
        groups = [numbers[start : block[0]], *([numbers[data]] if is_at_an_end else [])]
        digits = [
            max(_digits_matched(labels[place], numbers[place], rows) for rows in groups) for place in block
        ]
        is_closing = block[0] > data[-1]
        # The numbers of a summary may be stale, so at the end of the table some words are enough.
        enough = _PLAIN if len(block) == 1 else f"{_PLAIN}|{_SUMS_AND_MEANS}"
        signs = [
            (is_closing and uses[label] == 1 and bool(re.fullmatch(enough, _bare(label))))
            or _is_past_chance(label, matched, is_closing=is_closing)
            for label, matched in zip(labels[block], digits, strict=True)
        ]
        if any(signs) or (is_at_an_end and np.count_nonzero(digits) > 1):
            # A row of data may stand just above, under a name such as Max.
            shown = np.logical_or(signs, digits)
            # Total is an adjective too, as in "Total care".
            is_adjective = [bool(re.match("total [a-z]", labels[place])) for place in block]
            found += block[np.logical_or.accumulate(shown) & (shown | ~np.array(is_adjective))].tolist()
            start = block[-1] + 1
        else:
            plain -= set(labels[block])
    # A label that is data in some rows is a category, which matched by chance in the others.
    times_found = Counter(labels[found])
    return [place for place in found if times_found[labels[place]] == uses[labels[place]]]


def _is_past_chance(label: str, digits_matched: int, *, is_closing: bool) -> bool:
    """Whether this row's numbers alone show that it is a summary."""
    if re.search(_among_words(f"{_PLAIN}|{_SUMS_AND_MEANS}" if is_closing else _PLAIN), label):
        return digits_matched > 0
    return (
        is_closing
        and digits_matched >= _DIGITS_PAST_CHANCE
        and not re.fullmatch(_OFTEN_MATCHED, _bare(label))
    )


def _digits_matched(label: str, row: Array, others: Array) -> int:
    """The most digits of a number in `row` that is, as rounded, the named statistic of its column; or 0.

    Half of its numbers must match; under a longer label, such as "Group A mean" or "Total care", all.
    """
    statistics = [each for words, each in _STATISTICS.items() if re.search(_among_words(words), label)]
    matched = []
    for value, column in zip(row.tolist(), others.T, strict=True):
        filled = column[np.isfinite(column)]
        if np.isfinite(value) and len(filled):
            _, digits, exponent = Decimal(f"{value:.12g}").as_tuple()
            # Half a unit of the last digit, and a little for a tie. One rounded digit shows nothing.
            rounding = 0.51 * 10.0 ** min(int(exponent), 0) * (len(digits) > 1) + 1e-12 * abs(value)
            exact = [each for statistic in statistics for each in statistic(filled)]
            matched.append(len(digits) * any(abs(value - each) <= rounding for each in exact))
    needed = len(matched) / 2 if re.fullmatch(_ANY, _bare(label)) else len(matched)
    return max(matched, default=0) if np.count_nonzero(matched) >= needed else 0


def _bare(label: str) -> str:
    """Without a unit in parentheses, or a colon."""
    return re.sub(r"\(.*\)|:", "", label).strip()


def _variance(x: Array) -> float:
    return float(x.var(ddof=1)) if len(x) > 1 else np.nan


def _among_words(pattern: str) -> str:
    return f"(?:^|[^a-z0-9])(?:{pattern})(?:$|[^a-z0-9])"
