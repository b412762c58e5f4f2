import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

import evolve
from tests.support import (
    PAPER,
    cli,
    complete,
    generations,
    history,
    process,
    snapshot,
    status,
    wait_for,
)

ENDLESS = "run", PAPER, "--out", "run", "--executor", "inline", "--set", "stop.generations=1000000"


def change(directory, statement, *parameters):
    with closing(sqlite3.connect(Path(directory, "run.sqlite"))) as database, database:
        database.execute(statement, parameters)


def test_a_second_live_driver_is_refused_and_a_killed_one_is_replaced_at_once():
    with process(*ENDLESS) as driver:
        wait_for(lambda: generations("run"))
        assert status("run")["state"] == "running"
        for command in (ENDLESS, ("resume", "run")):
            refused = cli(*command)
            assert refused.returncode == 2 and f"process {driver.pid}" in refused.stderr
    assert status("run")["state"] == "interrupted"
    assert cli("resume", "run", "--finish").returncode == 0


def test_a_driver_on_another_host_is_known_by_its_heartbeat(finished):
    beat = "UPDATE sessions SET host = 'far', state = 'running', heartbeat = ?"
    change(finished, beat, time.time())
    assert status(finished)["state"] == "running"
    next_beat = threading.Timer(1, change, (finished, beat, time.time() + 1))
    next_beat.start()
    with pytest.raises(evolve.InputError, match="on far"):
        evolve.resume(finished)
    change(finished, beat, time.time() - 60)
    assert status(finished)["state"] == "interrupted"
    assert evolve.resume(finished).generations == 4


def test_a_driver_that_has_been_replaced_writes_no_more():
    with process(*ENDLESS) as driver:
        wait_for(lambda: generations("run"))
        change("run", "INSERT INTO sessions VALUES (NULL, 'far', 1, 0, '{}', 0, 'running', NULL)")
        done = generations("run")
        assert "taken over" in driver.communicate(timeout=30)[1]
    assert driver.returncode == 1 and generations("run") == done


def test_a_reader_that_has_stopped_reading_does_not_stall_the_driver():
    with process(*ENDLESS):
        wait_for(lambda: generations("run") > 100)
        with process("history", "run") as reader:  # its pipe fills, as under `less`
            assert reader.stdout.readline().startswith("generation,")
            done = generations("run")
            wait_for(lambda: generations("run") > done + 200)
            assert reader.poll() is None


def test_the_search_outlasts_a_program_that_holds_the_database():
    with process(*ENDLESS) as driver:
        wait_for(lambda: generations("run"))
        with closing(sqlite3.connect("run/run.sqlite", timeout=30)) as holder:
            holder.execute("BEGIN")
            (done,) = holder.execute("SELECT count(*) FROM generations").fetchone()
            progress = (line for line in driver.stderr if "% generation" in line)
            assert any(int(line.split()[2].strip(",")) > done + 300 for line in progress)
        wait_for(lambda: generations("run") > done + 300)


def test_a_full_disk_leaves_a_run_that_resumes():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, 2_500_000))

    command = "run", PAPER, "--executor", "inline", "--set", "stop.generations=400", "--out"
    cli(*command, "straight")
    full = complete(*command, "run", preexec_fn=limit)
    assert full.returncode == 1 and "Cannot write" in full.stderr and "Traceback" not in full.stderr
    assert cli("resume", "run").returncode == 0
    assert history("run") == history("straight")


def test_a_kill_during_a_write_is_rolled_back(finished):
    expected = history(finished)
    half_done = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.execute("UPDATE generations SET genes = zeroblob(1000000)")
os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", half_done, finished / "run.sqlite"], check=False)
    assert (finished / "run.sqlite-journal").exists()
    assert history(finished) == expected


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def flip_a_stored_value(path):
    with closing(sqlite3.connect(path)) as database:
        (blob,) = database.execute("SELECT outcomes FROM generations WHERE number = 1").fetchone()
    # Every copy, since SQLite may leave stale ones in free space.
    path.write_bytes(path.read_bytes().replace(blob[20:60], b"\xff\x00\xff" + blob[23:60]))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database, but long enough to seem one" * 99),
        lambda path: path.write_bytes(path.read_bytes()[:50_000]),
        lambda path: overwrite(path, 4096, b"\xaa" * 30_000),
        flip_a_stored_value,
    ],
    ids=["emptied", "replaced", "truncated", "overwritten", "one value"],
)
def test_a_damaged_store_is_named_and_never_overwritten(finished, damage):
    damage(finished / "run.sqlite")
    before = snapshot(finished)
    for command in (["resume", finished], ["run", "--out", finished], ["history", finished]):
        done = cli(*command)
        assert done.returncode == 2 and "is damaged" in done.stderr
    assert snapshot(finished) == before


def test_a_run_from_a_newer_evolve_is_left_alone(finished):
    change(finished, "PRAGMA user_version = 99")
    assert "Upgrade evolve" in cli("resume", finished).stderr


def test_a_kill_while_the_run_was_being_created_does_not_block_the_directory(finished):
    Path("run").mkdir()
    shutil.copy(finished / "run.sqlite", "run/run.sqlite.new")
    assert cli("run", PAPER, "--out", "run", "--set", "stop.generations=1").returncode == 0
    assert status("run")["generations"] == 1


def test_a_run_is_one_database_with_its_model_and_pictures(finished):
    names = {path.name for path in finished.iterdir()}
    assert names == {"run.sqlite", "driver.lock", "model.json", "fit.png", "fitness.png"}
    with closing(sqlite3.connect(finished / "run.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
