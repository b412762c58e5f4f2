"""Objectives that misbehave for real."""

import ctypes
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def noisy_sink(genes, seed):
    return genes["fins"] * genes["height"] + random.Random(seed).gauss(0, 0.1)


def cooling(genes, directory):
    (directory / "state").write_text(repr(genes))
    for step in range(1, 19):
        yield abs(genes["fins"] * genes["height"] - 100) + 30 / step


def has_odd_fins(genes):
    return genes["fins"] % 2 == 1


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def misbehave(genes):
    """Each try leaves a line in `tries`, in the config's directory."""
    how = genes["how"]
    with Path("tries").open("a") as log:
        log.write(f"{how}\n")
    print("chatter from the objective")
    match how:
        case "raise":
            raise Unpicklable("no", "convergence")
        case "exit":
            sys.exit(3)
        case "segfault":
            ctypes.string_at(0)
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "crash once" if Path("tries").read_text().count(how) == 1:
            os.abort()
        case "sleep":
            time.sleep(1000)
        case "spin":
            while True:
                pass
        case "native":
            re.match("(a+)+$", "a" * 99 + "!")
        case "child":
            child = subprocess.Popen(["sleep", "1000"], env={})
            Path("child").write_text(str(child.pid))
            child.wait()
        case "hoard":
            hoard = b"x" * 600_000_000
            time.sleep(1000)
            return len(hoard)
        case "nan" | "inf" | "-inf":
            return float(how)
        case "none":
            return None
        case "text":
            return "1.5"
    return len(how)


def quadratic_form(genes):
    """Vectorised. A row's last bits depend on how many rows the product has."""
    x = np.column_stack([genes["fins"], genes["thickness"], genes["height"]] * 7)
    a = np.random.default_rng(0).normal(size=(21, 21))
    return ((x @ a) ** 2) @ a[0]
