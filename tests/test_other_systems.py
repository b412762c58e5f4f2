"""What Windows does differently, as far as it can be shown here."""

import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

from evolve.evaluation import describe_exit
from evolve.store.sqlite import uri_of
from tests.support import complete, write_table


def test_sqlite_takes_network_paths_and_odd_names():
    assert uri_of(PureWindowsPath(r"\\host\share\a b")) == "file:////host/share/a%20b"
    assert uri_of(PureWindowsPath(r"C:\runs\a")) == "file:///C:/runs/a"
    with closing(sqlite3.connect(uri_of(Path("a?b#é%").resolve()), uri=True)) as database:
        database.execute("CREATE TABLE t (x)")
    assert Path("a?b#é%").exists()


def test_redirected_output_is_utf_8_whatever_the_code_page():
    done = complete(
        "inspect",
        write_table("t.csv", 온도=[1, 2, 3]),
        env={"PYTHONIOENCODING": "cp1252"},
        encoding="utf-8",
    )
    assert done.returncode == 0 and "온도" in done.stdout


def test_a_crash_code_is_named():
    assert describe_exit(3221225477) == "The process crashed with status 0xc0000005."
