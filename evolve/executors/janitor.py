"""A small process that tidies up after its owner, however the owner went.

It waits for its standard input to close, which the kernel does even after `kill -9`. Then it kills
every process that has its mark in the environment, and removes its directory.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

MARK_PREFIX = "EVOLVE_JANITOR_"


class Janitor:
    def __init__(self, parent: str | None = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="evolve", dir=parent))
        mark = MARK_PREFIX + self.directory.name.upper()
        # Without SPT_NOENV, Ray's workers overwrite their environment with their title.
        self.environment = os.environ | {mark: str(self.directory), "SPT_NOENV": "1"}
        unmarked = {name: v for name, v in os.environ.items() if not name.startswith(MARK_PREFIX)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, mark, self.directory],
            env=unmarked,  # so that it outlives the sweep of another janitor
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        with self._process:  # closes its input, and waits
            pass


def _tidy(mark: str, directory: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every process of a job
    import psutil

    def is_marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return mark in process.environ()
        return False

    sys.stdin.buffer.read()
    while marked := list(filter(is_marked, psutil.process_iter())):
        for process in marked:
            with suppress(psutil.Error):
                children = process.children()
                process.kill()
                # A child may have been given an environment of its own.
                marked += [child for child in children if __file__ not in child.cmdline()]
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _tidy(*sys.argv[1:])
