"""Runs a command, and removes all that it started once the driver has gone, however it went.

usage: python janitor.py TEMP_DIRECTORY COMMAND...

It waits for its standard input to close, which the kernel does even after `kill -9`.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

MARK = "EVOLVE_PRIVATE_RAY"  # holds the temp directory, in the environment of what is to be removed


def main(directory: str, *command: str) -> None:
    # Without SPT_NOENV, Ray's workers overwrite their environment with their title.
    marked = os.environ | {MARK: directory, "SPT_NOENV": "1"}
    subprocess.Popen(command, env=marked, stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every process of a job
    os.close(sys.stdout.fileno())  # so that the driver notices if the command ends
    import psutil

    def is_marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.environ().get(MARK) == directory
        return False

    sys.stdin.buffer.read()
    while processes := list(filter(is_marked, psutil.process_iter())):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
