import json
import os
import pty
from contextlib import suppress
from pathlib import Path

import evolve
from tests.support import PAPER, cli, process, rows, small


def test_a_run_prints_its_summary_and_sends_progress_to_stderr():
    done = cli("run", PAPER, "--set", "stop.generations=2")
    (directory,) = Path("runs").iterdir()
    assert done.stdout == cli("status", directory).stdout
    assert (
        "test_rmse" in done.stdout and "generation 0" in done.stderr and "\x1b" not in done.stderr
    )
    assert (directory / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_terminal_gets_a_live_bar():
    screen, terminal = pty.openpty()
    options = {"stderr": terminal, "env": {"TERM": "xterm", "COLUMNS": "100"}}
    with process("run", PAPER, "--executor", "inline", **options):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "best ", "evals/s", " left"))


def test_status_reports_the_best_of_the_history(finished):
    found, listed = json.loads(cli("status", finished, "--json").stdout), rows(finished)
    best = min(listed, key=lambda row: float(row["value"]))
    assert (found["state"], found["generations"], found["failures"]) == ("finished", 4, 0)
    assert found["evaluations"] == sum(row["status"] == "ok" for row in listed)
    assert found["best"]["value"] == float(best["value"])
    assert found["best"]["genes"] == {name: int(best[name]) for name in list(best)[4:]}
    assert found["metrics"]["parameters"] == 51


def test_history_lists_everyone_in_order_with_times_only_on_request(finished):
    listed = rows(finished)
    assert list(listed[0])[:6] == ["generation", "index", "status", "value", "m1_1", "t1_1"]
    places = [(int(row["generation"]), int(row["index"])) for row in listed]
    assert places == [(generation, index) for generation in range(4) for index in range(20)]
    timed = rows(finished, timings=True)[0]
    assert timed.keys() - listed[0].keys() == {"started", "seconds", "host", "pid", "cause"}
    assert int(timed["pid"]) == os.getpid()


def test_history_into_a_closed_pipe_ends_quietly():
    evolve.run(small(stop={"generations": 200}), "run", executor="inline")
    with process("history", "run") as reader:
        reader.stdout.readline()
        reader.stdout.close()
        assert reader.stderr.read() == ""


def test_predict_keeps_rows_in_step_and_text_as_text():
    Path("t.csv").write_text("x,=$a$_1\n" + "".join(f"{i},{i % 5}\n" for i in range(20)))
    evolve.run(small(problem={"data": "t.csv", "targets": "=$a$_1"}), "run")
    Path("new.csv").write_text("name;X\na;1,5\nb;\nc;99\n")
    done = cli("predict", "run/model.json", "new.csv")
    first, _, last = map(repr, evolve.load_model("run").predict([1.5, 0, 99]).tolist())
    assert done.stdout.splitlines() == ["'=$a$_1", first, '""', last]
    assert "1 of 3 rows lack an input" in done.stderr and "1 of 3 rows lie outside" in done.stderr
