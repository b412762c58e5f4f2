"""What the store holds, and its encodings. Every blob carries a checksum, and none is a pickle."""

import io
import json
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Arrays

Outcomes = NDArray[np.void]  # of `outcome_type`, one for each individual

STATE = "state"  # the method's entry among the named arrays


class Outcome(IntEnum):
    PENDING = 0
    OK = 1
    FAILED = 2
    CACHED = 3  # a repeat of an earlier individual, whose values it shares


@cache
def outcome_type(objectives: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("position", "<u4"),
            ("status", "u1"),
            ("key", "<u8", (2,)),  # a digest of the genes
            ("values", "<f8", (objectives,)),  # NaN after a failure
            ("violation", "<f8"),
            ("worker", "<u4"),
            ("started", "<f8"),
            ("seconds", "<f4"),
        ]
    )


class Note(TypedDict, total=False):
    cause: str
    metrics: dict[str, float | str]
    constraints: list[float]  # of a noisy objective, where their means matter
    score_label: str  # of a command, until the run has settled on one


Notes = dict[int, Note]  # by position


def headline(cause: str) -> str:
    """What failures are counted by."""
    return cause.partition("\n")[0][:200]


@dataclass(frozen=True)
class Generation:
    number: int
    genes: NDArray[np.float64]
    outcomes: Outcomes
    notes: Notes
    leader: float | None = None  # the value of its best individual,
    median: float | None = None  # and of its middle one


class Best(TypedDict):
    values: list[float]
    violation: float
    genes: dict[str, Any]
    row: list[float | None]  # the genes as the problem takes them; None where inactive
    metrics: dict[str, float | str]
    generation: int
    index: int
    is_mean: NotRequired[bool]  # of repeats, which its metrics then describe


@dataclass(frozen=True)
class Tally:
    """Running totals, so that neither `status` nor a stop rule reads the history."""

    generations: int = 0
    evaluations: int = 0
    failures: int = 0
    idle_generations: int = 0  # the latest generations in a row that held nothing new
    seconds: float = 0.0
    best: Best | None = None
    causes: dict[str, int] = field(default_factory=dict)
    # With several objectives: the values and the gene row of each point on the Pareto front.
    front: list[tuple[list[float], list[float]]] = field(default_factory=list)
    metric_names: list[str] = field(default_factory=list)
    has_violations: bool = False
    score_label: str | None = None  # what a command prints before its score


def pack(array: NDArray[Any]) -> bytes:
    return zlib.compress(array.tobytes(), level=0)  # only for the checksum


def unpack(blob: bytes, dtype: np.dtype[Any] | str) -> NDArray[Any]:
    return np.frombuffer(zlib.decompress(blob), dtype)


def pack_arrays(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack_arrays(blob: bytes) -> Arrays:
    archive = np.load(io.BytesIO(blob), allow_pickle=False)
    # Under NumPy 2.1, format 1 has an argument of `savez` among its arrays.
    return {name: archive[name] for name in archive if name != "allow_pickle"}


def unpack_notes(text: str) -> Notes:
    return {int(position): note for position, note in json.loads(text).items()}
