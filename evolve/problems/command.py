"""Any program, run once for each individual in a scratch directory of its own."""

import io
import json
import logging
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from evolve.errors import InputError
from evolve.evaluation import MAX_CAUSE_LENGTH, Batch, Crash, Failure, Results, describe_exit
from evolve.ga.genes import Floats, Gene
from evolve.ga.space import named_values
from evolve.problems.answers import read_answer
from evolve.problems.base import Notebook, Product
from evolve.problems.objective import ObjectiveProblem, ObjectiveSettings
from evolve.problems.python_sources import local_modules
from evolve.seeds import objective_seed
from evolve.settings import Names

log = logging.getLogger(__name__)

GENES_FILE = "genes.json"
SEARCHED_OUTPUT_BYTES = 1 << 20
MAX_RETURNED_BYTES = 100 << 20
PLACEHOLDER = re.compile(r"\{(\{[^{}]*\})\}|(?<!\$)\{([\w.-]+)\}")  # {{literal}}, or {gene}


class CommandSettings(ObjectiveSettings):
    kind: Literal["command"] = "command"
    command: Names = Field(min_length=1)
    """The program and its arguments, where `{name}` is a gene's value and `{seed}` a seed."""
    pattern: str | None = None
    """A regular expression whose last match in the output has the score in its groups."""

    @field_validator("pattern")
    @classmethod
    def _compile(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    def listed_files(self) -> dict[str, Path]:
        """With the files beside the config that the command names, and their Python imports."""
        found = super().listed_files()
        for place, argument in enumerate(self.command):
            word = argument.rpartition("=")[2] if argument.startswith("-") else argument
            is_beside = not Path(word).is_absolute() and ".." not in Path(word).parts
            if is_beside and (place or os.sep in word) and os.path.isfile(self.directory / word):  # noqa: PTH113
                path, folder = self.directory / word, Path(word).parent
                modules = local_modules(path, path.parent) if path.suffix == ".py" else {}
                found |= {(folder / name).as_posix(): p for name, p in modules.items()}
                found[Path(word).as_posix()] = path
        return found

    def build(self, seed: int, genes: Mapping[str, Gene]) -> "CommandProblem":
        for word in self.command:
            for _, name in PLACEHOLDER.findall(word):
                if name.isidentifier() and name not in (*genes, "seed"):
                    raise InputError(
                        f"problem.command: {{{name}}} is not one of the genes {list(genes)}. "
                        f"For the braces themselves, write {{{{{name}}}}}."
                    )
        program = self.command[0]
        if not shutil.which(str(self.directory / program) if os.sep in program else program):
            hint = (
                "Give it as a list, a word each."
                if " " in program
                else "Is it there, and executable?"
            )
            raise InputError(
                f"problem.command: cannot run {program!r} from {self.directory}. {hint}"
            )
        return CommandProblem(self, genes, seed)


class CommandProblem(ObjectiveProblem):
    def __init__(self, settings: CommandSettings, genes: Mapping[str, Gene], seed: int) -> None:
        super().__init__(settings, genes, seed)
        self._settings, self._files = settings, settings.listed_files()

    def needed_files(self) -> list[Path]:
        return list(self._files.values())

    def move_files(self, move: Callable[[Path], Path]) -> None:
        self._files = {name: move(path) for name, path in self._files.items()}

    @property
    def _program(self) -> str | None:
        """Its path, unless it is on PATH. It runs in place, where it may have resources."""
        word = self._settings.command[0]
        path = self._files.get(Path(word).as_posix(), self._settings.directory / word)
        return str(path) if os.sep in word else None

    def prepare(self) -> None:
        """A node that lacks the program must fail the run, and not its individuals."""
        if not shutil.which(program := self._program or self._settings.command[0]):
            raise Failure(f"it has no program {program}.")

    def evaluate(self, batch: Batch) -> Results:
        genes = named_values(self.descriptions, batch.genes[0])
        seed = objective_seed(self.seed, batch.generation, int(batch.positions[0]))
        with tempfile.TemporaryDirectory(prefix="evolve", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder, "scratch")
            given = self._furnish(scratch, genes)
            results = read_answer(self._run(scratch, {"seed": seed, **genes}), self.objectives)
            if not results.causes and results.standing(0, self.signs) < batch.record:
                return replace(results, files={0: _zip_output(scratch, given)})
        return results

    def finish(self, winners: Floats, notebook: Notebook) -> Product:
        """A noisy winner is chosen on many evaluations, so one more makes its files."""
        try:
            if self.is_noisy:
                results = self.evaluate(Batch(0, np.zeros(1, int), winners))
                return Product(files=results.files.get(0))
        except Failure as failure:
            log.warning(f"The winner failed when run again, so its files are missing: {failure}")
        return Product()

    def _furnish(self, scratch: Path, genes: dict[str, Any]) -> dict[Path, int]:
        """Copy the files in, since a program may write to them. Returns when each was modified."""
        scratch.mkdir()
        program = Path(self._settings.command[0]).as_posix()
        copied = {name: source for name, source in self._files.items() if name != program}
        for name, source in copied.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, scratch / name)
        (scratch / GENES_FILE).write_text(json.dumps(genes))
        return {scratch / name: (scratch / name).stat().st_mtime_ns for name in copied}

    def _run(self, scratch: Path, values: dict[str, Any]) -> Any:
        def fill(match: re.Match[str]) -> str:
            return match[1] or (_as_argument(values[match[2]]) if match[2] in values else match[0])

        words = [PLACEHOLDER.sub(fill, word) for word in self._settings.command]
        words[0] = self._program or words[0]
        stdout, stderr = scratch.with_name("stdout.txt"), scratch.with_name("stderr.txt")
        # Files and not pipes: the output may be huge, and a background child may keep it open.
        with (scratch / GENES_FILE).open() as i, stdout.open("w") as o, stderr.open("w") as e:
            code = subprocess.run(words, cwd=scratch, stdin=i, stdout=o, stderr=e).returncode
        try:
            if code:
                raise (Crash if code < 0 else Failure)(describe_exit(code))
            return _score(_tail(stdout, SEARCHED_OUTPUT_BYTES), self._settings.pattern)
        except Failure as failure:
            complaint = _tail(stderr, MAX_CAUSE_LENGTH).strip()
            raise type(failure)(f"{failure}\n{complaint}".strip()) from None


def _as_argument(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_argument, value))
    return value if isinstance(value, str) else json.dumps(value)


def _tail(path: Path, size: int) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace")


def _score(output: str, pattern: str | None) -> Any:
    """From the last line: JSON, or numbers that may follow a label and a colon or equals sign."""
    line = output.strip().rpartition("\n")[2].strip()
    if pattern:
        matches = list(re.finditer(pattern, output, re.MULTILINE))
        words = list(matches[-1].groups() or [matches[-1][0]]) if matches else []
    else:
        with suppress(ValueError):
            return json.loads(line)
        words = re.findall(r"[^\s,;]+", re.sub(r"^[^:=]*[:=]", "", line))
    with suppress(ValueError, TypeError):
        if words:
            return [float(re.sub("[dD]", "e", word)) for word in words]  # Fortran writes 1.5D-3
    where = "for problem.pattern" if pattern else "on its last line; problem.pattern finds others"
    raise Failure(f"The command printed no score {where}.\nThat line was: {line[-200:]!r}")


def _zip_output(scratch: Path, given: dict[Path, int]) -> bytes:
    """What the program printed and wrote, the smallest files first, up to the limit."""
    written = [
        path for path in scratch.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    files = {path.name: path for path in scratch.parent.glob("std*.txt")}
    files |= {
        path.relative_to(scratch).as_posix(): path
        for path in written
        if given.get(path) != path.stat().st_mtime_ns
    }
    buffer, room, left_out = io.BytesIO(), MAX_RETURNED_BYTES, []
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, path in sorted(files.items(), key=lambda item: item[1].stat().st_size):
            room -= path.stat().st_size
            if room >= 0:
                archive.write(path, name)
            else:
                left_out.append(name)
        if left_out:
            archive.writestr("TOO_LARGE_TO_RETURN.txt", "\n".join(left_out) + "\n")
    return buffer.getvalue()
