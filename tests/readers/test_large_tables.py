"""Past a few megabytes pandas may read a file in parallel pieces, which must change nothing."""

import pytest

from conjucheck.readers.tables import read_table

ROWS = 400_000


def read_columns(path, names):
    return read_table(path, names).complete(names)


def write(path, odd_row, ending="\n"):
    lines = ["\ufeffdose;weight", *(f"{row},25;{row},500001" for row in range(ROWS))]
    lines[300_000:300_000] = ["", odd_row]
    path.write_bytes(ending.join(lines).encode())
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_empty_rows_and_missing_values(tmp_path, ending):
    table = read_columns(write(tmp_path / "large.csv", "1,5;NA", ending), ["dose", "weight"])
    assert (len(table.frame), table.dropped) == (ROWS, 1)
    assert table.frame["dose"].sum() == ROWS * (ROWS - 1) / 2 + ROWS / 4


@pytest.mark.slow
def test_a_bad_cell_is_named_by_its_row(tmp_path):
    with pytest.raises(ValueError, match=r"row 300,?002, column 'weight' holds 'heavy'"):
        read_columns(write(tmp_path / "large.csv", "1,5;heavy"), ["dose", "weight"]).numbers("weight")


def test_a_row_that_is_too_wide_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"row 300,?002 has more cells"):
        read_columns(write(tmp_path / "large.csv", "1;2;3"), ["dose", "weight"])
