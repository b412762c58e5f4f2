"""A small process that removes a private Ray once its driver has gone, however it went.

It waits for its standard input to close, which the kernel does even after `kill -9`.
"""

import shutil
import sys
from contextlib import suppress

import psutil

MARK = "EVOLVE_PRIVATE_RAY"  # holds the temp directory, in the environment of that Ray's processes


def sweep(directory: str) -> None:
    while processes := list(filter(lambda p: _belongs(p, directory), psutil.process_iter())):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(directory, ignore_errors=True)


def _belongs(process: psutil.Process, directory: str) -> bool:
    try:
        return process.environ().get(MARK) == directory
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.stdin.buffer.read()
    sweep(sys.argv[1])
