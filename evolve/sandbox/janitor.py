"""A small process that tidies up after its owner, however the owner went.

It waits for an empty line, or for its input to close, which the kernel does even after `kill -9`.
Then it kills every process in a session that it started or with its mark in the environment, and
removes its directory.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

MARK_PREFIX = "EVOLVE_JANITOR_"
# Out of the reach of a Ctrl-C. Each system ignores the other's option.
APART: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


class Janitor:
    def __init__(self, parent: str | None = None) -> None:
        # Inside an outer janitor's directory, it is removed even if this janitor is killed.
        outer = [v for name, v in os.environ.items() if name.startswith(MARK_PREFIX)]
        inside = [v for v in outer if v.startswith(tempfile.gettempdir()) and Path(v).is_dir()]
        parent = parent or min(inside, default=None)
        self.directory = Path(tempfile.mkdtemp(prefix="evolve", dir=parent))
        mark = MARK_PREFIX + self.directory.name.upper()
        # Without SPT_NOENV, Ray's workers overwrite their environment with their title.
        self._marked = os.environ | {mark: str(self.directory), "SPT_NOENV": "1"}
        unmarked = {name: v for name, v in os.environ.items() if not name.startswith(MARK_PREFIX)}
        self._process = Popen(
            [sys.executable, "-P", __file__, mark, self.directory],
            env=unmarked,  # so that it outlives the sweep of another janitor
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            **APART,
        )

    def start(self, command: list[Any], env: Mapping[str, str], **options: Any) -> "Popen[Any]":
        """Start a process in a session of its own, which a Ctrl-C does not reach."""
        try:
            process = Popen(command, env=self._marked | dict(env), **APART, **options)
        except OSError:
            self.close()
            raise
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % process.pid)
        self._process.stdin.flush()
        return process

    def close(self) -> None:
        if self._process.returncode is None:
            # Closing its input would not do, since a fork of this process may hold that open.
            self._process.communicate(b"\n")


def kill_marked(mark: str, sessions: Collection[int] = ()) -> None:
    """Kill each process that has this variable or is in these sessions, and its children."""
    import psutil

    def is_marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            is_member = hasattr(os, "getsid") and os.getsid(process.pid) in sessions
            return is_member or mark in process.environ()
        return False

    while marked := list(filter(is_marked, psutil.process_iter())):
        for process in marked:
            with suppress(psutil.Error):
                children = process.children()  # which may have environments of their own
                process.kill()
                marked += children


def _tidy(mark: str, directory: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every process of a job
    if hasattr(os, "fork") and os.fork():  # Ray kills the children of a worker that it stops
        os._exit(0)
    import psutil  # noqa: F401 (loaded while there is time to spare)

    kill_marked(mark, set(map(int, takewhile(str.strip, sys.stdin))))
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _tidy(*sys.argv[1:])
