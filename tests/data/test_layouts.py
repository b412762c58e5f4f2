"""Files as instruments and agencies write them, and the options that override a guess."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve.data import reader, table
from evolve.data.categories import categories_of, encode
from evolve.data.columns import inspect_table
from evolve.data.frames import arrow_table, from_arrow
from evolve.data.reader import Reading, read_table
from evolve.data.table import TableError
from tests.support import cli

A, B = np.random.default_rng(0).uniform(10, 90, (2, 12)).round(2)


def body(form):
    return "".join(
        form.format(i=i, a=a, b=b) + "\n" for i, (a, b) in enumerate(zip(A, B, strict=True))
    )


def read(text, name="t.txt", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(Path(name), Reading(**options))


PLAIN = "a,b\n" + body("{a},{b}")
SUMMARY = "SONDE,,,\n,MEAN:,4.5,3.5\n,SD:,1.5,2.5\n,SERIAL:,7F01,7F02\nDay,Site,pH,Oxygen\n"
HALVES = body("1/{i}/24,Mill,{a},{b}").replace("1/6/24", SUMMARY.partition("\n")[2] + "1/6/24")
LAYOUTS = {
    "names, units and statistics": (
        '"Logger","North","7","v2","x"\n"When","Heat","Flow"\n"TS","Deg C","l/s"\n"","Avg","Smp"\n'
        + body('"2024-05-01 {i:02}:00",{a},{b}'),
        ["When", "Heat", "Flow"],
    ),
    "numbered channels": ("t,3,4\ns,V,V\n" + body("{i}e-3,{a},{b}"), ["t", "3", "4"]),
    "wrapped over comments": (
        "# Readings by month.\n#        mean    peak  \n#       level   level\n"
        + body("{i:4}    {a:5.2f}   {b:5.2f}"),
        ["column1", "mean level", "peak level"],
    ),
    "names with spaces": (
        "Run  Inlet T  Outlet T\n" + body("{i}  {a}  {b}"),
        ["Run", "Inlet T", "Outlet T"],
    ),
    "too many words for names": (
        "Run Inlet T Outlet T\n" + body("{i} {a} {b}"),
        ["column1", "column2", "column3"],
    ),
    "commas in names": ("T, C,Flow\n" + body("{a},{b}"), ["column1", "column2"]),
    "a long wait": (
        "day,5m,20m\n" + "2020-01-01,,\n" * 900 + body("2021-01-01,{a},{b}"),
        ["day", "5m", "20m"],
    ),
    "summaries above and between": (SUMMARY + HALVES, ["Day", "Site", "pH", "Oxygen"]),
    "unused columns": (
        "Rate\t2\t\t\nEnd\t\nX\tIn\tOut\tComment\n" + body("\t{a}\t{b}").replace(".", ","),
        ["X", "In", "Out"],
    ),
    "one name twice": ("m,m\ng,%\n" + body("{a},{b}"), ["m (g)", "m (%)"]),
    "one name twice, with no units": (
        "mass,mass\n" + body("{a},{b}"),
        ["mass (column1)", "mass (column2)"],
    ),
    "settings below the header": (
        "at,a,b\nGain,2,5\n" + body("10:{i:02},{a},{b}"),
        ["at", "a", "b"],
    ),
    "sums with no label": ("id,b\n" + body("s{i},{b}") + f",{B.sum():.2f}", ["id", "b"]),
    "an empty corner": (",400,470\n" + body("s{i},{a},{b}"), ["column1", "400", "470"]),
    "Fortran": ("a b\n" + body("{a}D+00 {b}D+00"), ["a", "b"]),
    "dashes for units": ("p,q,len\n-,-,m\n" + body("{i},{a},{b}"), ["p", "q", "len"]),
}


@pytest.mark.parametrize(("text", "names"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_column_gets_its_own_name_or_none(text, names):
    found = read(text)
    assert [column.name for column in found.columns] == names
    values = found.numbers(found.column(names[-1]))
    assert values[~np.isnan(values)].tolist() == B.tolist()


def test_wavelengths_are_a_header():
    rows = np.random.default_rng(0).random((5, 8)).round(3)
    lines = [["id", *(400 + np.arange(8) / 2)], *([f"s{i}", *row] for i, row in enumerate(rows))]
    found = read("".join(",".join(map(str, line)) + "\n" for line in lines))
    assert found.column("400.5").values.tolist() == rows[:, 1].tolist()


def test_several_tables_are_listed_and_one_is_chosen():
    text = "First\nn  u  v\n" + body("{i}  1.5  {a}") + "\nSecond\nw  b\n" + body("{a}  {b}")
    with pytest.raises(TableError, match=r"2 tables. Give --table 1 .* line 2 .* line 17 \(w, b\)"):
        read(text)
    assert read(text, table=1).column("v").values.tolist() == A.tolist()
    assert read(text, table=2).column("b").values.tolist() == B.tolist()
    assert read(text, header=17).column("b").values.tolist() == B.tolist()
    assert "no table 3" in cli("inspect", "t.txt", "--table=3").stderr


def test_options_override_the_guesses():
    text = "site,3.7,12.5\n" + body("s{i},{a},{b}")
    assert read(text).rows == 13 and read(text, header=1).column("12.5").values[0] == B[0]
    assert read("1,2,3\n" + body("{i},{a},{b}"), header="none").rows == 13
    with pytest.raises(TableError, match="--header needs 2 names"):
        read("title\n" + PLAIN, header=1)
    czech = PLAIN.replace("b", "Průtok").encode("cp1250")
    with pytest.raises(TableError, match="--encoding"):
        read(czech).column("Průtok")
    assert read(czech, encoding="cp1250").column("Průtok").values[0] == B[0]
    for option in ("--encoding=klingon", "--encoding=utf-8", "--header=0", "--header=99"):
        assert cli("inspect", "t.txt", option).returncode == 2


def test_a_column_is_named_by_place_only_by_the_user():
    found = read(PLAIN)
    assert found.column("column2", by_place=True) is found.column("2", True) is found.column("b")
    with pytest.raises(TableError, match="no column 'column2'"):
        found.column("column2")
    with pytest.raises(TableError, match="no column"):
        read("P (MW),q\n" + body("{a},{b}")).column("p (mW)")


@pytest.mark.parametrize(
    ("last", "rows"),
    [("average,1,2", 13), (f"average,{A.mean():.2f},{B.mean():.1f}", 12), ("Total,1,2", 12)],
)
def test_a_last_row_is_a_summary_only_if_it_sums_up(last, rows):
    text = "grade,a,b\n" + body("g{i},{a},{b}") + last
    assert read(text).rows == rows
    assert read(text, categories=["average", "total"]).rows == 13


def test_other_formats_give_the_same_table():
    frame, content = pd.DataFrame({"a": A, "b": B}), PLAIN.encode()
    (
        frame.to_parquet("t.parquet"),
        frame.to_feather("t.feather"),
        frame.to_excel("t.xlsx", index=False),
    )
    for ending, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        Path(f"t.csv.{ending}").write_bytes(module.compress(content))
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.csv", content)
    for path in Path().iterdir():
        assert read_table(path).column("b").values.tolist() == B.tolist()
        path.write_bytes(path.read_bytes()[:-40])
        with pytest.raises(TableError, match="Cannot read"):
            read_table(path)


def test_frames_keep_their_kinds():
    cells = {"x": [1, None, 3], "on": [True, False, True], "text": ["1,5", "2", "NA"]}
    frames = pd.DataFrame(cells).assign(c=pd.Categorical([4, 6, 4])), pl.DataFrame(cells)
    for frame in frames:
        found = from_arrow("X", arrow_table(frame))
        np.testing.assert_equal(found.column("x").values, [1, np.nan, 3])
        np.testing.assert_equal(found.column("text").values, [1.5, 2, np.nan])
        assert categories_of(found.column("on")) == ("false", "true")
    assert categories_of(from_arrow("X", arrow_table(frames[0])).column("c")) == ("4", "6")


def test_letter_case_and_unicode_forms_count_only_in_symbols():
    texts = ["Co", "CO", "Steel", "STEEL", "Steel", "caf\u00e9", "cafe\u0301", "no", "NO"]
    column = read("kind,y\n" + "".join(f"{text},1\n" for text in texts)).column("kind")
    assert (categories := categories_of(column)) == ("café", "CO", "Co", "no", "Steel")
    assert encode(column, categories).tolist() == [2, 1, 4, 4, 4, 0, 0, 3, 3]


def test_sizes_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 10)
    with pytest.raises(TableError, match="26 cells, and the limit is 10"):
        read(PLAIN)
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(TableError, match="Split it"):
        read(gzip.compress(b"1" * 2000), "t.gz")


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_out_in_a_workbook_is_named(cell):
    workbook = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, 4]):
        workbook.active.append(row)
    workbook.active[cell] = " "
    workbook.save("t.xlsx")
    with pytest.raises(TableError, match=cell):
        read_table(Path("t.xlsx"))


PIECES = [*'\n\n\n,,;\t  |"#-.:\r', "1", "2.5", "3,5", "1e999", "a", "b", "NA", "m", "é", "²", "٣"]
PIECES += [
    "Total",
    "mean",
    "2020-01-01",
    "12:30",
    "---",
    "(4)",
    "5 kW",
    "\0",
    "\x1f",
    "\x85",
    "1,2\n" * 4,
]
WELL_FORMED = [text for text, _ in LAYOUTS.values()]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(["", *WELL_FORMED]))[:1500]
    for pieces in draw(st.lists(st.lists(st.sampled_from(PIECES), max_size=12), max_size=4)):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + "".join(pieces) + text[at + draw(st.sampled_from([0, 1, 9, 400])) :]
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-16"])))


@settings(max_examples=400)
@given(
    damaged() | st.binary(max_size=60),
    st.sampled_from([None, None, None, "none", 1, 3]),
    st.sampled_from([None, None, None, 1, 2]),
)
def test_any_bytes_give_a_table_or_a_refusal(tmp_path_factory, content, header, number):
    try:
        found = read(
            content, tmp_path_factory.getbasetemp() / "fuzz.txt", header=header, table=number
        )
    except TableError:
        return
    assert inspect_table(found)["rows"] > 0
    assert {len(column.cells) for column in found.columns} == {found.rows}
    assert len({column.name for column in found.columns}) == len(found.columns)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("x,V\n0,1.5 mV\n1,2.5 mV\n4,3.5 V\n9,4.5 V\n16,5.5 V\n", "line 2: '1.5 mV' in 'V'"),
        ("x,c,V\n1,<0.5,<0.1\n" + body("{i},{a},{b}"), "line 2: '<0.1' in 'V'"),
        ("V\nERR\n1.5\n2.5\n", "line 2: 'ERR' in 'V'"),
    ],
)
def test_a_flawed_first_row_is_no_header(text, fault):
    assert read(text).column("V").fault.startswith(fault)


def test_merged_cells_hold_for_their_rows():
    workbook = openpyxl.Workbook()
    for row in (["alloy", "y"], ["tin", 1], [None, 2], ["oak", 3], [None, 4]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3"), workbook.active.merge_cells("A4:A5")
    workbook.save("t.xlsx")
    assert read_table(Path("t.xlsx")).column("alloy").cells.to_pylist() == [
        "tin",
        "tin",
        "oak",
        "oak",
    ]
