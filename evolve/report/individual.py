"""All that a run knows of one individual."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from evolve.errors import InputError
from evolve.ga.early_stopping import last_measured
from evolve.ga.results import Generation, Status, id_of
from evolve.report.history import STATUS_NAMES
from evolve.report.summary import printable, short
from evolve.store.base import TRIALS_FOLDER, WINNER_FOLDER
from evolve.store.directory import write_whole
from evolve.store.run import StoredRun

SHOWN_STEPS = 12


def find_individual(run: StoredRun, name: str) -> dict[str, Any]:
    """`name` is an id, or "best". A repeat from the cache gives the evaluation that it repeats."""
    best, is_best = run.totals.best, name.strip().lower() == "best"
    if is_best and not best:
        raise InputError(f"{run.store.name} has no best individual yet.")
    match = re.fullmatch(r"(\d{1,15})\.(\d{1,9})", name.strip())
    if not match and not is_best:
        raise InputError(f"An id is GENERATION.INDEX, such as 3.0, or best. {name!r} is neither.")
    number, position = map(int, match.groups()) if match else (best["generation"], best["index"])  # type: ignore[index]
    generation = next(run.generations(number), None)
    if not generation or not len(
        found := np.flatnonzero(generation.outcomes["position"] == position)
    ):
        raise InputError(f"{run.store.name} has no individual {name}. `evolve history` lists them.")
    generation, index = _evaluation_of(run, generation, int(found[0]))
    outcome = generation.outcomes[index]
    note = generation.notes.get(int(outcome["position"]), {})
    values = (
        [last_measured(note["curve"])] if note.get("is_stopped") else outcome["values"].tolist()
    )
    violation, metrics = float(outcome["violation"]), note.get("metrics", {})
    if is_best and best:  # which may be a mean of several evaluations
        values, violation, metrics = [*best["values"]], best["violation"], run.metrics
    own_id = id_of(generation.number, int(outcome["position"]))
    return {
        "id": own_id,
        "status": STATUS_NAMES[outcome["status"]],
        "genes": run.space.values(generation.rows[index]),
        "values": [None if value is None or math.isnan(value) else value for value in values],
        "violation": None if "cause" in note or "is_stopped" in note else violation,
        "metrics": metrics,
        **{key: note.get(key) for key in ("curve", "cause", "origin", "log")},
        "files": _folder_of(run, own_id),
    }


def describe(run: StoredRun, individual: dict[str, Any]) -> str:
    curve, rows = individual["curve"] or [], [("id", individual["id"])]
    after = f" after {len(curve):,} steps" if curve else ""
    rows.append(("status", individual["status"] + after))
    if individual["origin"]:
        rows.append(("from", f"{run.facts.get('warm_start')}, {individual['origin']}"))
    names = run.objective_names or [run.value_name, *run.value_columns[1:]]
    rows += [
        (n, short(v)) for n, v in zip(names, individual["values"], strict=True) if v is not None
    ]
    if individual["violation"]:
        rows.append(("violation", short(individual["violation"])))
    rows += [(f"gene {name}", str(value)) for name, value in individual["genes"].items()]
    rows += [(name, short(value)) for name, value in individual["metrics"].items()]
    if curve:
        steps = np.unique(np.linspace(0, len(curve) - 1, SHOWN_STEPS).round().astype(int))
        rows.append(("curve", ", ".join(f"{step + 1}: {short(curve[step])}" for step in steps)))
    if individual["files"]:
        rows.append(("files", f"{run.store.name}/{individual['files']}"))
    width = max(len(label) for label, _ in rows) + 2
    parts = ["\n".join(label.ljust(width) + text for label, text in rows)]
    parts += [f"{key}:\n{individual[key].rstrip()}" for key in ("cause", "log") if individual[key]]
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", "\n\n".join(parts))  # colours in a log
    return printable(re.sub(r"\r\n?", "\n", text).expandtabs())


def copy_files(run: StoredRun, individual: dict[str, Any], out: Path) -> None:
    """Nothing is overwritten."""
    if not individual["files"]:
        raise InputError(
            f"The run has no files of {individual['id']}. By default only the best's are kept; "
            'a run with evaluation.keep = "all" has everyone\'s.'
        )
    files = {out / name: own for name, own in run.store.read_folder(individual["files"]).items()}
    try:
        for path in (path for path in files if path.exists() and path.read_bytes() != files[path]):
            raise InputError(f"{path} is there already. Choose another directory.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None


def _evaluation_of(run: StoredRun, generation: Generation, index: int) -> tuple[Generation, int]:
    key = generation.outcomes["key"][index]
    for earlier in (
        run.generations() if generation.outcomes["status"][index] == Status.CACHED else ()
    ):
        if len(equal := np.flatnonzero((earlier.outcomes["key"] == key).all(axis=1))):
            return earlier, int(equal[0])
    return generation, index


def _folder_of(run: StoredRun, name: str) -> str | None:
    best = run.totals.best
    is_winner = best and run.artifacts and name == id_of(best["generation"], best["index"])
    folders = [WINNER_FOLDER] * bool(is_winner) + [f"{TRIALS_FOLDER}/{name}"]
    return next((folder for folder in folders if run.store.list_files(folder)), None)
