import numpy as np
import openpyxl
import pytest

from conjucheck.readers import sources
from conjucheck.readers.tables import read_table

CLEAN = "name,dose,mass\nAda,1.5,3750\nBo,-2.25,980\nCy,0.125,41000\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_OTHERWISE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": SEMICOLONS,
    "grouped thousands": SEMICOLONS.replace("3750", "3.750").replace("41000", "41 000"),
    "quoted decimal commas": 'name,dose,mass\nAda,"1,5",3750\nBo,"-2,25",980\nCy,"0,125",41000\n',
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "title": "Doses, as given\n" + CLEAN,
    "padded title": "Doses;;\n;;\n" + SEMICOLONS,
    "comments": "# made, saved, sent\n# by us\n" + CLEAN,
    "header as a comment": "# " + CLEAN,
    "spaces and case": CLEAN.replace("name,dose,mass", " Name , DOSE,Mass ").replace("Bo,", " Bo , "),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("mass,", "mass"),
    "index without a name": ",name,dose,mass\n0,Ada,1.5,3750\n1,Bo,-2.25,980\n2,Cy,0.125,41000\n",
    "spaces before quotes": 'name,dose,mass\n "Ada", 1.5, 3750\n "Bo", -2.25, 980\n "Cy", 0.125, 41000\n',
    "title of two lines": '"Doses\nas given",,\n' + CLEAN,
    "merged cells above the header": "Subject,Values,\n" + CLEAN,
    "minus sign": CLEAN.replace("-", "−"),
    "aligned by spaces": "#  name dose mass\n  Ada  1.5  3750 \n\n Bo -2.25  980\n Cy 0.125 41000\n",
    "totals": CLEAN + "Total,,45730\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def read_columns(path, names=None):
    table = read_table(path, names or ())
    return table.complete(names or list(table.frame))


def assert_clean(table):
    assert [name.lower() for name in table.frame] == ["name", "dose", "mass"]
    assert table.frame.iloc[:, 0].tolist() == ["Ada", "Bo", "Cy"]
    assert table.numbers("dose").tolist() == [1.5, -2.25, 0.125]
    assert table.numbers("mass").tolist() == [3750, 980, 41000]
    assert table.dropped == 0


@pytest.mark.parametrize("names", [None, ["name", "dose", "mass"]])
@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_every_way_of_saving_gives_the_clean_table(saved, form, names):
    assert_clean(read_columns(saved(SAVED_OTHERWISE[form]), names))


def test_a_space_after_a_separator_is_skipped_however_far_down(saved):
    table = read_columns(saved("name,dose\n" + "Ada,1.5\n" * 100_000 + ' "Bo", NA\n "Cy", 2\n'))
    assert (table.frame["name"].iloc[-1], table.numbers("dose").iloc[-1], table.dropped) == ("Cy", 2, 1)


@pytest.mark.parametrize(
    "text",
    [
        "wing\n1,64\n1,7\n2\n",
        "Wings of midges\nwing\n1.64\n\n1.7\n2\n",
        "Wings, 1981\n\nwing\n1,64\n1,7\n2\n",
    ],
)
def test_one_column(saved, text):
    assert read_columns(saved(text)).frame.to_dict("list") == {"wing": [1.64, 1.7, 2]}


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("doses")
    rows = [["Doses"], [], ["name", "dose", "mass"], ["Ada", 1.5, 3750], [], ["Bo", -2.25, "980"]]
    for row in [*rows, ["Cy", 0.125, 41000]]:
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    table = read_columns(tmp_path / "data.xlsx")
    assert_clean(table)
    assert "read the sheet 'doses', of 2" in table.notes
    assert table.frame.index.tolist() == [4, 6, 7]


def test_only_missing_values_in_the_wanted_columns_cost_a_row(saved):
    table = read_columns(saved("a,b,c\n1,2,\nNA,3,x\n\n4,,y\nNA,NA,NA\n5,6,None\n"), ["a", "b"])
    assert table.frame.to_dict("list") == {"a": [1, 5], "b": [2, 6]}
    assert table.dropped == 3
    assert table.notes == ("left out 3 rows with a missing value in 'a', 'b'",)


def test_a_bad_cell_in_a_row_that_is_left_out_does_no_harm(saved):
    assert read_columns(saved("a,b\n1,2\nx,\n3,4\n")).numbers("a").tolist() == [1, 3]


def test_a_bad_cell_far_down_is_named(saved):
    path = saved("Title\n\na,b\n" + "1.5,2\n" * 300_000 + "\n3,oops\n")
    with pytest.raises(ValueError, match="row 300005, column 'b' holds 'oops', which is not a number"):
        read_columns(path).numbers("b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\ninf,3\n", "row 3, column 'a' holds 'inf', which is not a finite number"),
        ("a\nabc\n1\n2\n", "row 2, column 'a' holds 'abc'"),
        ("a;b\n1,5;2\n2,5;2\n2.5;3\n", "row 4, column 'a' holds '2.5'.*decimal comma"),
        ("a;b\n1.234;2\n", "holds '1.234'.*thousands or decimals"),
        ('a,b\n1.5,2\n"1,234",3\n', "holds '1,234'.*thousands or decimals"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4 has more cells than the header's 2"),
        ("a,b\n" + "1,2\n" * 400 + "5,6,7\n", "row 402 has more cells"),
        ('a,b\n1,2\n3,"4\n', "row 3 opens a quote"),
        ("a,b\n" + "1,x\n" * 400 + '2,"y\n3,z\n', "row 402 opens a quote"),
        ("a b c\n1.5 2 3\n1.5 2 3\n2.5  3\n1.5 2 3\n", "row 4 has too few cells"),
        ("id,a\n1,1.6\n2,1.8\nMean,1.7\nlower,1.2\n", r"row 4 \('Mean'\) sums up .* row 5 may be"),
        ("1,2\n3,4\n", "row 1 holds numbers where the names"),
        ("1.5\n2.5\n", "row 1 holds numbers where the names"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("aa,b\n1,2\n", "no column 'a': did you mean 'aa'"),
        ("a,b\n", "no rows of data"),
        ("", "is empty"),
        ("\n,\n", "is empty"),
        ("a,é\n1,2\n".encode("latin-1"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("a," * 30_000, "30,001 columns, and the limit is 20,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_columns(saved(text)).numbers("a")


def test_a_name_spelled_as_words_is_suggested(saved):
    with pytest.raises(ValueError, match="did you mean 'Body Mass G'"):
        read_table(saved("Body Mass G,Sex\n1,f\n")).name("body_mass_g")


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.234), (",", 1234)])
def test_a_stated_decimal_mark_settles_the_doubt(saved, decimal, value):
    assert read_table(saved("a;b\n1.234;2\n"), decimal=decimal).numbers("a").tolist() == [value]


def test_numbers_keep_their_digits(saved):
    values = np.random.default_rng(0).normal(size=200) + 1e9
    read = read_columns(saved("x\n" + "\n".join(map(repr, values.tolist())))).numbers("x")
    np.testing.assert_array_equal(read, values)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
@pytest.mark.parametrize(
    "cell",
    [
        "0.0000000000000001592",
        "-0.00000000000000000000012345678901234567",
        "0.12345678901234567891",
        "1" * 24,
    ],
)
def test_long_decimals_are_not_cut(saved, cell, separator, decimal):
    text = f"a,b\n{cell},1.5\n2,{cell}\n".replace(",", separator).replace(".", decimal)
    assert read_columns(saved(text)).frame.to_numpy().tolist() == [[float(cell), 1.5], [2, float(cell)]]


def test_limits_on_size(saved, tmp_path, monkeypatch):
    with open(tmp_path / "huge.csv", "wb") as sparse:
        sparse.truncate(sources.MAX_BYTES + 10**8)
    with pytest.raises(ValueError, match=r"2\.1 GB, and the limit is 2 GB"):
        read_table(tmp_path / "huge.csv")
    with pytest.raises(ValueError, match="not an xlsx workbook"):
        read_table(saved(CLEAN, "renamed.xlsx"))
    openpyxl.Workbook().save(tmp_path / "book.xlsx")
    monkeypatch.setattr(sources, "_MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('"wing"\n"1" 1.6\n"2" 1.7\n"3" 1.9\n', [1.6, 1.7, 1.9]),
        ("wing\n1 1.6\n2 1.7\n3 1.9\n", [1.6, 1.7, 1.9]),
        ('"wing"\n"7",1.6\n"2",1.7\n"3",1.9\n', [1.6, 1.7, 1.9]),
        ("wing\n1\t1.6\n2\t1.7\n3\t1.9\n", [1.6, 1.7, 1.9]),
        ('"wing" "kind"\n"7" 1.6 "a b"\n"2" 1.7 NA\n', [1.6, 1.7]),
        ("wing\tmass\nAda\t1.6\t2\nBo\t1.7\t3\n", [1.6, 1.7]),
        ("wing\n1,6\n2,7\n3,9\n", [1.6, 2.7, 3.9]),
        ("wing\n1 600\n2 700\n3 900\n", [1600, 2700, 3900]),
    ],
)
def test_r_s_row_names_and_what_only_looks_like_them(saved, text, values):
    assert read_table(saved(text)).numbers("wing").tolist() == values


@pytest.mark.parametrize("text", ["blood type\nA positive\nB negative\n", "age group\nunder 18\nover 65\n"])
def test_the_words_of_a_label_are_not_columns(saved, text):
    assert read_table(saved(text)).frame.iloc[:, 0].tolist() == text.splitlines()[1:]


WINGS = "id,wing\n1,1.6\n2,1.7\n3,1.9\n"


@pytest.mark.parametrize(
    "text",
    [
        WINGS + "Mean,1.733\nSD,0.153\n",
        WINGS + "\nmean:,1.7\nStd. Dev.,0.2\nCV,0.09\nn,3\nMeasured in 1981,\n",
        WINGS + "Average,1.73\n",
        WINGS + "SD,0.153\n",
        WINGS + "Average,1.8\nSD,0.3\n",
        WINGS + "Mean,1.73 ± 0.15\n",
        "id,wing\na,1.6\nb,1.7\nc,1.9\n,\n,5.2\n",
        WINGS + "Min,1.6\nMax,1.9\n",
        WINGS + "Mean (mm),1.8\n",
        WINGS.replace("id", "") + "count,3\nmean,1.733333\nstd,0.152753\n",
        "id,wing\nTotal,5.2\n1,1.6\n2,1.7\n3,1.9\n",
        "id,wing\n1,1.6\n2,1.7\nSubtotal,3.3\n3,1.9\nSubtotal,1.9\nGrand total,5.2\n",
        "id,wing\n1,1.6\n2,1.7\nA mean,1.65\nA SD,0.07\n3,1.9\nB mean,1.9\n",
        "id,wing\nAda,1.6\nBo,1.7\nMax,1.9\nMean,1.733\n",
    ],
)
def test_rows_that_sum_up_the_others_are_left_out_and_named(saved, text):
    table = read_columns(saved(text), ["wing"])
    assert table.numbers("wing").tolist() == [1.6, 1.7, 1.9]
    assert any("up the others" in note for note in table.notes)


@pytest.mark.parametrize(
    "text",
    [
        "who,x\nAda,9\nBo,7\nMax,9\n",
        "state,x\nND,4\nOH,6\nSD,1\n",
        "side,x\nE,5\nS,2\nW,4\nN,3\n",
        "rating,x\nawful,3\npoor,5\naverage,4\ngood,8\n",
        "surgery,x\npartial,3\ntotal,3\npartial,4\ntotal,8\n",
        "who,x\nAda,3\nBo,5\nCy,4\n,7\n",
        "rating,x\npoor,3\ngood,6\naverage,5\n",
        "type,x\nAML,1.5\nAML,2.7\nALL,2.1\nALL,2.1\n",
        "film,x\nAlien,3\nHeat,5\nTotal Recall,6\n",
    ],
)
def test_rows_that_are_only_named_like_a_statistic_are_data(saved, text):
    assert len(read_table(saved(text)).frame) == text.count("\n") - 1


def test_a_workbook_s_numbers_are_not_read_by_the_decimal_mark_of_its_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["dose", "mass"], ["1,5", 1.234], [1.125, 2.345], ["2,25", "NA"]]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    table = read_table(tmp_path / "data.xlsx")
    assert table.numbers("dose").tolist() == [1.5, 1.125, 2.25]
    assert table.numbers("mass").tolist()[:2] == [1.234, 2.345]
