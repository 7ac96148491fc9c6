import pytest

from conjucheck.readers.draw_files import read_saved

HEAD = "# stan_version_major = 2\n"


@pytest.mark.parametrize(
    "table",
    [
        "lp__;theta\n-7,5;0,25\n-7;0,5\n",
        "lp__\ttheta\n-7.5\t0.25\n\t\n-7\t0.5\n",
        "lp__,theta,\n-7.5,0.25,\n-7,0.5,\n",
    ],
)
def test_a_file_that_a_spreadsheet_saved_again_gives_the_same_draws(tmp_path, table):
    (tmp_path / "chain.csv").write_text(HEAD + table)
    variables = read_saved(tmp_path / "chain.csv").variables
    assert variables["theta"].tolist() == [[0.25, 0.5]]
    assert set(variables) <= {"lp__", "theta"}


def test_a_spreadsheet_error_is_not_taken_for_a_comment(tmp_path):
    (tmp_path / "chain.csv").write_text(HEAD + "lp__,theta\n#DIV/0!,0.25\n-7,0.5\n")
    with pytest.raises(ValueError, match="row 3, column 'lp__' holds '#DIV/0!'"):
        read_saved(tmp_path / "chain.csv")


@pytest.mark.parametrize("head", ["sep=,\n" + HEAD, HEAD + "Run of Monday\n", ""])
def test_text_around_the_comments_moves_no_row_into_or_out_of_the_draws(tmp_path, head):
    table = "lp__,theta\n-9,0.9\n# Adaptation terminated\n# 0.7, 0.8\n-7,0.25\n-7,0.5\n-7,0.75\n"
    (tmp_path / "chain.csv").write_text(head + table)
    assert read_saved(tmp_path / "chain.csv").variables["theta"].tolist() == [[0.25, 0.5, 0.75]]
