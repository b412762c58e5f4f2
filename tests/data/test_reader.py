from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.data import reader
from evolve.data.reader import Reading, read_table
from evolve.data.selection import Selection
from evolve.data.table import TableError
from tests.support import write_table

CLEAN = "time,load\n0.5,1200.25\n1,-3.5\n1.5,7\n2,15000\n2.5,0.125\n3,8\n"
VALUES = [[0.5, 1200.25], [1, -3.5], [1.5, 7], [2, 15000], [2.5, 0.125], [3, 8]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": "  " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("15000", "15.000"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("15000", '"15,000"'),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Test rig 7\nOperator,Kim\nRate,100\n\n" + CLEAN,
    "padded title": "Test rig 7,\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "units row": f"{HEADER}\n(s),(kN)\n{BODY}",
    "no units row": f"{HEADER}\n-,-\n{BODY}",
    "commented header": "# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("\n2,", "\n\n,\n2,") + "\n\n",
    "total": CLEAN + "Total,16211.875\n",
    "footnote": CLEAN + "Source: the lab\n",
    "letter case": f" TIME , Load\n{BODY}",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "R's row names": HEADER + "".join(f'\n"{i}",{x}' for i, x in enumerate(BODY.split(), 1)),
    "a note of two lines": f"{HEADER},note\n" + BODY.replace("\n", ',"one, 2\ntwo"\n'),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "accounting minus": CLEAN.replace("-3.5", "(3.5)"),
    "remarks on some rows": f"{HEADER},note\n" + BODY.replace("7\n", "7,odd\n"),
    "a flag after the last rows": CLEAN.replace(",", "  ").replace("8\n", "8  estimated\n"),
    "a comment among the rows": CLEAN.replace("\n2,", "\n# restarted, at noon\n2,"),
    "joined files": "Run 1\n" + CLEAN.replace("\n2,", f"\n\nRun 2\n{HEADER}\n2,"),
    "a ruler": f"{HEADER}\n-----  ----\n{BODY}".replace(",", "  "),
    "settings above": "name,value\ngain,2\nrate,100\noffset,0.5\nrange,10\n\n" + CLEAN,
    "statistics below": CLEAN + "\nstatistic,value\nmean,2701.98\nrows,6\n",
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "quoted, with spaces": CLEAN.replace(",", '", "').replace("\n", '"\n"').join(['"', ""])[:-1],
    "units in cells": HEADER + "\n" + BODY.replace("\n", " kN\n"),
}


def read(tmp_path, text, encoding="utf-8", **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, Reading(**options))


def numbers(table, *names):
    return np.stack([table.numbers(table.column(name)) for name in names], axis=1)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, name):
    assert numbers(read(tmp_path, VARIANTS[name]), "time", "load").tolist() == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp949"])
def test_encodings(tmp_path, encoding):
    text = CLEAN.replace("time,load", "측정 시간은 초 단위,기온과 하중의 평균값")
    assert numbers(read(tmp_path, text, encoding), "측정 시간은 초 단위")[-1] == 3


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", n) for n in ("Temp (°C)", "Größe", "débit m³/h", "µm", "Preis €")]
    + [("cp932", "温度と圧力")],
)
def test_a_name_is_found_though_it_is_all_there_is_to_tell_the_encoding(tmp_path, encoding, name):
    assert numbers(read(tmp_path, CLEAN.replace("time", name), encoding), name)[-1] == 3


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021"])
def test_names_may_be_counted(tmp_path, header):
    table = read(tmp_path, f"{header}\n1.5,2.5,3\n4.25,5.5,6.5\n")
    assert [column.name for column in table.columns] == header.split(",")


def test_labels_stay_text(tmp_path):
    table = read(tmp_path, "grade,coat,y\n304,none,1\n316,zinc,2\n316L,NA,3\n304,zinc,4\n")
    assert table.column("grade").values is None
    assert table.column("coat").cells.to_pylist() == ["none", "zinc", "", "zinc"]


@given(
    st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 2), min_size=1, max_size=12),
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.booleans(),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, separator, has_header):
    lines = [("column1", "column2")] * has_header + [map(repr, row) for row in values]
    table = read(tmp_path_factory.mktemp("t"), "\n".join(map(separator.join, lines)))
    assert numbers(table, "column1", "column2").tolist() == list(map(list, values))


@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize(
    ("cell", "reading"), [("NA", np.nan), ("", np.nan), ("(2)", -2), ("1_0", None), ("oops1", None)]
)
def test_one_odd_cell_among_thousands_is_noticed(tmp_path, mark, cell, reading):
    values = np.arange(5000) + 0.5
    cells = [f"{value}".replace(".", mark) for value in values]
    cells[3001], values[3001] = cell, reading
    table = read(tmp_path, "\n".join(["name;x", *(f"n{i};{c}" for i, c in enumerate(cells))]))
    assert table.column("name").values is None
    if reading is None:
        assert table.column("x").fault.startswith(f"line 3003: {cell!r}")
    else:
        np.testing.assert_equal(numbers(table, "x")[:, 0], values)


def test_one_column_of_decimal_commas_is_not_two_columns(tmp_path):
    assert numbers(read(tmp_path, "x\n1,5\n2,25\n"), "x").tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize("text", ["name,x\na,1\nb,\nc,3\nd,NA\n", "id,x\n#1,1\n#2,\n#3,3\n#4,\n"])
def test_rows_with_a_gap_stay_rows(tmp_path, text):
    np.testing.assert_equal(numbers(read(tmp_path, text), "x").ravel(), [1, np.nan, 3, np.nan])


def test_what_is_skipped_is_said(tmp_path):
    notes = read(tmp_path, VARIANTS["title"] + "Total,1\n").notes
    assert notes == ["Skipped lines 1 to 3 above the table.", "Skipped line 12 below the table."]
    assert read(tmp_path, VARIANTS["empty rows"]).empty.after.tolist() == [3, 3]
    assert not read(tmp_path, VARIANTS["a note of two lines"]).notes


def test_missing_values(tmp_path):
    table = read(tmp_path, "a,b\n1,NA\n2,\n3,-200.0\n4,?\n5,gone\n6,7\n", missing=["-200", "gone"])
    assert np.isnan(numbers(table, "b")).ravel().tolist() == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-3.5", "about 3"), "line 3: 'about 3' in 'load' is not a number"),
        (CLEAN.replace("-3.5", "inf"), "line 3: 'inf'"),
        (CLEAN.replace("-3.5", "3,5"), "line 3: 3 cells, where the other rows have 2"),
        ("time;load\n1;1,234\n2;5,678\n", "line 2: '1,234' in 'load' is ambiguous"),
        ("time;load\n1;1.250\n2;950\n", "line 2: '1.250' in 'load' is ambiguous"),
        ("time,load\n1,2\n2,3\n3,4,5\n4,5\n", "line 4: 3 cells"),
        (CLEAN.replace("load", "loads"), "no column 'load'. Did you mean 'loads'"),
        (CLEAN.replace("time", "load"), "several columns named 'load'"),
        ("time,load\n1,low\n2,high\n", "holds text"),
        (CLEAN.replace("\n", ',"\n').replace('load,"', "load,note"), 'line 2: a " runs on'),
        (CLEAN.replace("\n", ",ok\n").replace("7,ok", '7,"ok'), 'line 4: a " runs on'),
        ("a,b,load\n1.5,ERR,ERR\n" + "1,2,3\n" * 5, "line 2: 'ERR' in 'load'"),
        ("a,b,load\n1.5,2.5\n" + "1,2,3\n" * 5, "line 2: 2 cells"),
        ("time,load\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_trouble_is_named(tmp_path, text, message):
    with pytest.raises(TableError, match=message):
        numbers(read(tmp_path, text), "load")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 10)
    with pytest.raises(TableError, match="Split it"):
        read(tmp_path, CLEAN)


def test_a_dataset_says_what_it_left_out(tmp_path):
    lines = [f"{i},{i / 2},{'ab'[i % 2]},7,{i * i if i != 3 else ''}" for i in range(11)]
    table = read(tmp_path, "\n".join([",x,site,rig,y", *lines]))
    selection = Selection([table], ["Y"])
    dataset = selection.dataset(0.2, np.random.default_rng(0))
    assert (dataset.input_names, dataset.target_names) == (("x",), ("y",))
    assert [note.rpartition(": ")[2] for note in selection.notes] == [
        "it numbers the rows.",
        "it holds text.",
        "it is constant.",
        "missing values.",
    ]
    assert len(dataset.test.x) == 2 and not set(dataset.test.x.flat) & set(dataset.train.x.flat)
    assert (dataset.train.d == (2 * dataset.train.x) ** 2).all()


def select(tmp_path, is_series=False, **columns):
    columns["y"] = np.sin(np.arange(60))
    selection = Selection(
        [read_table(Path(write_table(tmp_path / "t.csv", **columns)))], ["y"], is_series=is_series
    )
    return selection.dataset(0.2, np.random.default_rng(0)), selection.notes


def test_an_input_with_many_words_among_its_numbers_is_refused_and_not_dropped(tmp_path):
    with pytest.raises(TableError, match=r"line 2: '<0\.1'"):
        select(tmp_path, a=[i / 7 if i % 3 else "<0.1" for i in range(60)], b=np.cos(range(60)))
