import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

import evolve
from evolve.store.base import Change, StoreBusy
from evolve.store.sqlite import Database
from tests.support import (
    PAPER,
    cli,
    complete,
    generations,
    history,
    process,
    snapshot,
    status,
    stored,
    wait_for,
)

ENDLESS = "run", PAPER, "--out", "run", "--executor", "inline", "--set", "stop.generations=1000000"


def change(directory, statement):
    with closing(sqlite3.connect(Path(directory, "run.sqlite"))) as database, database:
        database.execute(statement)


def write_session(directory, number, heartbeat):
    """As a driver on another host would, whose lock does not reach this one."""
    path, row = (
        Path(directory, "run.sqlite").resolve(),
        ("far", 1, 0, "{}", heartbeat, "running", None),
    )
    with closing(Database(path, path)) as database:
        while True:
            with suppress(StoreBusy):
                database.open_for_writing()
                return database.append(Change({"sessions": {(number,): row}}))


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
    write_session(finished, 1, time.time())
    assert status(finished)["state"] == "running"
    next_beat = threading.Timer(1, write_session, (finished, 1, time.time() + 1))
    next_beat.start()
    with pytest.raises(evolve.InputError, match="on far"):
        evolve.resume(finished)
    write_session(finished, 1, time.time() - 60)
    assert status(finished)["state"] == "interrupted"
    assert evolve.resume(finished).generations == 4


def test_a_driver_that_has_been_replaced_writes_no_more():
    with process(*ENDLESS) as driver:
        wait_for(lambda: generations("run"))
        write_session("run", 2, 0)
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
    assert status("run")["state"] == "failed" and "Cannot write" in status("run")["message"]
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
    before = snapshot(finished)
    assert history(finished) == expected and snapshot(finished) == before
    assert cli("resume", finished).returncode == 0 and history(finished) == expected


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


NO_LOCKS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
static int pass(const char *name, int file, int command, void *argument) {
    if (command == F_SETLK || command == F_SETLKW) return 0;
    if (command == F_GETLK) return ((struct flock *)argument)->l_type = F_UNLCK, 0;
    return ((int (*)(int, int, void *))dlsym(RTLD_NEXT, name))(file, command, argument);
}
int shim(int f, int c, void *a) __asm__("fcntl"), shim64(int f, int c, void *a) __asm__("fcntl64");
int shim(int f, int c, void *a) { return pass("fcntl", f, c, a); }
int shim64(int f, int c, void *a) { return pass("fcntl64", f, c, a); }
"""
READER = """
import sqlite3, time
from evolve.store.directory import DirectoryStore
from evolve.store.run import StoredRun
sqlite3.connect("other.sqlite", timeout=0).execute("BEGIN EXCLUSIVE")  # the test holds this lock
deadline, seen = time.monotonic() + 5, 0
while time.monotonic() < deadline:
    run = StoredRun(DirectoryStore("run"))
    assert run.totals.generations >= seen
    seen = run.totals.generations
    assert next(run.generations(seen - 1)).number == seen - 1
"""


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="needs LD_PRELOAD")
def test_a_reader_whose_locks_the_driver_cannot_see_harms_nothing():
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", "shim.so"],
        input=NO_LOCKS.encode(),
        check=True,
    )
    elsewhere = os.environ | {"LD_PRELOAD": str(Path("shim.so").resolve())}
    with (
        process(*ENDLESS, "--set=problem.epochs=1") as driver,
        closing(sqlite3.connect("other.sqlite")) as holder,
    ):
        holder.execute("BEGIN EXCLUSIVE")
        wait_for(lambda: generations("run"))
        reader = subprocess.run([sys.executable, "-c", READER], env=elsewhere, capture_output=True)
        assert reader.returncode == 0, reader.stderr.decode()
        assert driver.poll() is None
        driver.terminate()
        driver.wait(30)
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    cli(*ENDLESS[:3], "straight", "--set=problem.epochs=1", "--set=stop.generations=100")
    assert history("run").startswith(history("straight"))


def test_no_flipped_bit_in_the_database_changes_what_is_read(monkeypatch):
    def f(g):
        assert g["x"] < 0.8
        return {"value": g["x"], "twice": 2 * g["x"]}

    monkeypatch.setattr("evolve.store.sqlite.QUIET_SECONDS", 0)
    evolve.minimize(f, {"x": evolve.Float(0, 1)}, generations=12, out="run")
    path, rng = Path("run/run.sqlite"), random.Random(0)
    whole, commands = path.read_bytes(), [("history", "run", "--timings"), ("status", "run")]
    expected, refused = [cli(*command).stdout for command in commands], 0
    used = [place for place, byte in enumerate(whole) if byte]
    for place in rng.sample(used, 250) + rng.sample(range(4096), 50):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        for command, output in zip(commands, expected, strict=True):
            done = cli(*command)
            assert done.returncode == 2 or done.stdout == output, place
            refused += done.returncode == 2
    assert refused > 100


def test_no_flipped_bit_in_the_model_changes_a_prediction(finished):
    whole, rng = (finished / "model.json").read_bytes(), random.Random(0)
    expected = evolve.load_model(finished).predict([1.5])
    for place in rng.sample(range(len(whole)), 300):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        Path("copy.json").write_bytes(damaged)
        with suppress(evolve.InputError):
            assert evolve.load_model("copy.json").predict([1.5]) == expected
    Path("copy.json").write_bytes(whole.replace(b"\n", b"\r\n"))
    assert evolve.load_model("copy.json").predict([1.5]) == expected


def test_an_sqlite_limited_to_999_variables_holds_a_quick_search(monkeypatch):
    def limited(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", limited)
    monkeypatch.setattr("evolve.store.directory.DirectoryStore.commit_seconds", 60)
    evolve.minimize(lambda g: g["x"], {"x": evolve.Float(0, 1)}, generations=300, out="run")
    assert generations("run") == 300


def test_two_writers_of_one_file_do_not_race(finished):
    def write(letter):
        for _ in range(100):
            stored(finished).store.write_files({"report.html": letter * 100_000})

    before = set(finished.iterdir())
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [b"a", b"b"]))
    assert len(set((finished / "report.html").read_bytes())) == 1
    assert set(finished.iterdir()) - before == {finished / "report.html"}


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("unshare"), reason="needs a mount")
def test_a_disk_with_no_room_at_all_is_named_by_status():
    evolve_ = f"{sys.executable} -m evolve"
    script = f"""
        mkdir disk && mount -t tmpfs -o size=3M none disk && cd disk || exit 77
        {evolve_} run {PAPER} --out run --executor inline --set stop.generations=1000000 &
        until [ -e run/run.sqlite ]; do sleep 0.05; done
        while kill -0 $! 2>/dev/null; do cat /dev/zero >> filler 2>/dev/null; done
        {evolve_} status run
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], capture_output=True, text=True
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("cannot mount")
    assert "failed. Cannot write" in done.stdout and "full" in done.stdout, done.stderr
