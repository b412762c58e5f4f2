"""Any program, run once for each individual in a scratch directory of its own."""

import json
import logging
import math
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from evolve.errors import InputError, RunFailed
from evolve.evaluation import (
    MAX_CAUSE_LENGTH,
    MAX_LOG_BYTES,
    WINDOWS_CRASH,
    Batch,
    Crash,
    Failure,
    describe_exit,
    log_from,
)
from evolve.ga.genes import Gene
from evolve.ga.options import name_of
from evolve.ga.results import Results
from evolve.problems.answers import read_answer
from evolve.problems.command_output import (
    Score,
    StepReader,
    json_answer,
    named_outputs,
    score_by_label,
    score_by_pattern,
)
from evolve.problems.objective import ObjectiveProblem, ObjectiveSettings
from evolve.problems.placeholders import (
    PLACEHOLDER,
    filled_argument,
    filled_template,
    template_pattern,
)
from evolve.problems.python_code import local_modules
from evolve.problems.trial import GENES_FILE, Curve, zip_files
from evolve.sandbox.files import SCRIPT_ENDINGS, FileBundle, scripts_in, stamp_of, under
from evolve.sandbox.janitor import MARK_PREFIX, kill_marked
from evolve.sandbox.output import OutputPipe, Tail
from evolve.seeds import objective_seed
from evolve.settings import Names

log = logging.getLogger(__name__)

SEARCHED_OUTPUT_BYTES = 1 << 20
KEPT_OUTPUT_BYTES = 32 << 20
LEAST_FREE_BYTES = 1 << 20


class CommandSettings(ObjectiveSettings):
    kind: Literal["command"] = "command"
    command: Names = Field(min_length=1)
    """The program and its arguments, where `{name}` is a gene's value and `{seed}` a seed."""
    pattern: str | None = None
    """A regular expression whose last match in the output has the score in its groups."""
    progress: str | None = None
    """A regular expression. Each match in standard output is a step, with its value in a group."""
    templates: Names = ()
    """Files that are copied in with `{name}` filled in for each gene. All other braces stay."""
    results: str | None = None
    """A file that the program writes, to be read in place of its standard output."""

    @field_validator("results")
    @classmethod
    def _stay_inside(cls, results: str | None) -> str | None:
        if results and (Path(results).is_absolute() or ".." in Path(results).parts):
            raise ValueError("give a path inside the trial's directory, so that no other shares it")
        return results

    @field_validator("pattern", "progress")
    @classmethod
    def _compile(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    def listed_files(self) -> dict[str, Path]:
        """With the files beside the config that the command names, and their Python imports."""
        found = super().listed_files() | self.template_files()
        for place, argument in enumerate(self.command):
            word = argument.rpartition("=")[2] if argument.startswith("-") else argument
            is_beside = not Path(word).is_absolute() and ".." not in Path(word).parts
            if is_beside and (place or _has_folder(word)) and os.path.isfile(self.directory / word):  # noqa: PTH113
                path, folder = self.directory / word, Path(word).parent
                modules = local_modules(path, path.parent) if path.suffix == ".py" else {}
                found |= {(folder / name).as_posix(): p for name, p in modules.items()}
                found[Path(word).as_posix()] = path
        if (results := Path(self.results or "").as_posix()) not in self.template_files():
            found.pop(results, None)  # a stale one must never be read
        return found

    @property
    def is_scored_by_last_step(self) -> bool:
        """Not if the objective has a name that `progress` lacks, since that is another quantity."""
        form, progress = self.answer_format, (self.progress or "").lower()
        is_same = form.objectives == 1 and all(name.lower() in progress for name in form.names)
        return bool(progress) and is_same and not self.results

    def template_files(self) -> dict[str, Path]:
        return self._files_listed_in("templates", self.templates)

    def programs(self) -> dict[int, Path]:
        """What runs where it is, by its place in the command: the program, and absolute scripts."""
        first = self.command[0]
        program = shutil.which(str(self.directory / first) if _has_folder(first) else first)
        found = {0: Path(program)} if program else {}
        for place, path in enumerate(map(Path, self.command[1:]), 1):
            is_script = path.suffix.lower() in SCRIPT_ENDINGS or os.access(path, os.X_OK)
            if is_script and path.is_absolute() and os.path.isfile(path):  # noqa: PTH113
                found[place] = path
        return found

    def code_digest(self) -> str:
        programs = self.programs().values()
        folders = {self.directory, *(p.parent for p in programs if p.suffix in SCRIPT_ENDINGS)}
        return stamp_of([*programs, *(path for folder in folders for path in scripts_in(folder))])

    def build(self, seed: int, genes: Mapping[str, Gene]) -> "CommandProblem":
        for word in self.command:
            for _, name in PLACEHOLDER.findall(word):
                if name.isidentifier() and name not in (*genes, "seed"):
                    raise InputError(
                        f"problem.command: {{{name}}} is not one of the genes {list(genes)}. "
                        f"For the braces themselves, write {{{{{name}}}}}."
                    )
        for name, path in self.template_files().items():
            if not template_pattern([*genes, "seed"]).search(path.read_bytes()):
                raise InputError(
                    f"problem.templates: {name} has no gene's name in braces, such as "
                    f"{{{next(iter(genes), 'x')}}}. A file that needs none belongs in `files`."
                )
        program = self.command[0]
        if 0 not in self.programs():
            hint = "Is it there, and executable?"
            if " " in program:
                hint = "Give it as a list, a word each."
            raise InputError(
                f"problem.command: cannot run {program!r} from {self.directory}. {hint}"
            )
        if named := self.listed_files().keys() - super().listed_files().keys():
            log.info(
                f"The command runs with these files as they are now: {', '.join(sorted(named))}."
            )
        return CommandProblem(self, genes, seed)


class CommandProblem(ObjectiveProblem):
    def __init__(self, settings: CommandSettings, genes: Mapping[str, Gene], seed: int) -> None:
        super().__init__(settings, genes, seed)
        self._settings = settings.model_copy(update={"require": None})  # which need not travel
        self._files = settings.listed_files()
        self._programs = settings.programs()
        self._take_snapshot()
        self._templates = {name: p.read_bytes() for name, p in settings.template_files().items()}
        texts = [*map(os.fsencode, settings.command), *self._templates.values()]
        self.takes_seed = any(b"{seed}" in text for text in texts) and "seed" not in genes
        self.writes_files = True

    def _take_snapshot(self) -> None:
        scripts = [path for path in self._programs.values() if path.suffix == ".py"]
        modules = [file for path in scripts for file in local_modules(path, path.parent).values()]
        self._code = [*self._programs.values(), *modules]
        self._snapshot = FileBundle.snapshot([*self._files.values(), *self._code])

    def needed_files(self) -> list[Path]:
        return list(self._files.values())

    def files_read_in_place(self) -> list[Path]:
        files = [*self._files.values(), *self._code]
        return [path for path in files if not self._snapshot.get(path)]

    def move_files(self, move: Callable[[Path], Path]) -> None:
        self._files = {name: move(path) for name, path in self._files.items()}
        self._programs = self._settings.programs()
        if sent := self._files.get(Path(self._settings.command[0]).as_posix()):
            self._programs[0] = sent
        self._take_snapshot()

    def prepare(self) -> None:
        """A node that lacks the program must fail the run, and not its individuals."""
        if 0 not in self._programs:
            raise Failure(f"it has no program {self._settings.command[0]}.")

    def evaluate(self, batch: Batch) -> Results:
        try:
            is_edited = self._is_code_edited()
            try:
                results = self._evaluate(batch, from_snapshot=is_edited)
            except (Failure, RunFailed, OSError):
                if is_edited or not self._is_code_edited():
                    raise
            else:
                if is_edited or not self._is_code_edited():
                    return results
            return self._evaluate(batch, from_snapshot=True)  # it was edited while it ran
        except OSError as error:
            raise RunFailed(
                f"Cannot run the command in {tempfile.gettempdir()}: {error}."
            ) from None

    def _is_code_edited(self) -> bool:
        return any(map(self._snapshot.has_changed, self._code))

    def _evaluate(self, batch: Batch, from_snapshot: bool) -> Results:
        genes = self.space.values(batch.rows[0])
        seed = objective_seed(self.seed, batch.generation, int(batch.positions[0]))
        with tempfile.TemporaryDirectory(prefix="evolve", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder, "scratch")
            given = self._copy_files_in(scratch, genes)
            # An inactive gene's placeholder is left empty.
            values = {"seed": seed} | dict.fromkeys(self.space.genes, "") | genes
            for name, template in self._templates.items():
                (scratch / name).write_bytes(filled_template(template, values))
                given.pop(scratch / name, None)  # so that it comes back with the results
            words = [filled_argument(word, values) for word in self._settings.command]
            programs = self._programs
            if from_snapshot:
                programs = self._programs_from_snapshot(Path(folder, "code"))
            for place, path in programs.items():
                if from_snapshot or _has_folder(words[place]):
                    words[place] = str(path)
            curve = Curve(batch.cutoffs, self.signs[0])
            code, printed = _run(words, scratch, self._settings.progress, curve)
            try:
                if code and not curve.is_stopped:
                    raise (Crash if not 0 <= code < WINDOWS_CRASH else Failure)(describe_exit(code))
                results = self._read(
                    printed["stdout.txt"], scratch, curve, genes, batch.score_label
                )
            except Failure as error:
                if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
                    raise OSError("its disk is full") from None
                failure = type(error)(_explained(str(error), printed))
                failure.log = _log(printed)
                if batch.wanted_files.everyone:
                    failure.files = zip_files(scratch, given, printed)
                raise failure from None
            curve.add_to(results)
            if text := _log(printed):
                results.notes.setdefault(0, {})["log"] = text
            if batch.wanted_files.include(results, self.signs):
                results.files[0] = zip_files(scratch, given, printed)
        return results

    def _copy_files_in(self, scratch: Path, genes: dict[str, Any]) -> dict[Path, int]:
        """Copies, since a program may write to them. Returns when each was modified."""
        scratch.mkdir()
        program = Path(self._settings.command[0]).as_posix()
        copied = {name: source for name, source in self._files.items() if name != program}
        for name, source in copied.items():
            if file := self._snapshot.get(source):
                file.write(scratch / name)
            else:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, scratch / name)
        (scratch / GENES_FILE).write_text(json.dumps(genes, default=name_of))
        return {scratch / name: (scratch / name).stat().st_mtime_ns for name in copied}

    def _programs_from_snapshot(self, root: Path) -> dict[int, Path]:
        """The programs as they were. All that lies beside or above them is linked to."""
        originals = {path: file for path in self._code if (file := self._snapshot.get(path))}
        scripts = [path for path in originals if path.suffix == ".py"]
        kept = {path for path in originals if path in scripts or self._snapshot.has_changed(path)}
        for path in kept:
            originals[path].write(under(root, path))
        for folder in {parent for path in kept for parent in path.absolute().parents}:
            with suppress(OSError):  # a folder that may not be listed
                for entry in folder.iterdir():
                    if entry.name != "__pycache__" and not os.path.lexists(under(root, entry)):
                        under(root, entry).symlink_to(entry)
        return {i: under(root, p) if p in kept else p for i, p in self._programs.items()}

    def _read(
        self, stdout: bytes, scratch: Path, curve: Curve, genes: dict[str, Any], label: str | None
    ) -> Results:
        settings, form = self._settings, self._form
        if curve.is_stopped:
            return curve.stopped_results()
        if settings.results:
            if not (scratch / settings.results).is_file():
                raise Failure(f"The command wrote no {settings.results}.")
            stdout = (scratch / settings.results).read_bytes()
        output = stdout[-SEARCHED_OUTPUT_BYTES:].decode(errors="replace")
        if settings.pattern:
            score = score_by_pattern(output, settings.pattern)
        elif (form.names or settings.results) and (answer := json_answer(output)):
            score = Score(answer, None)
        elif settings.is_scored_by_last_step:
            if not curve.values:
                raise Failure("The command printed no step for problem.progress.")
            score = Score(math.nan if curve.values[-1] is None else curve.values[-1], None)
        elif form.names:
            score = Score(named_outputs(output, form.names), None)
        else:
            score = score_by_label(output, label, (v for v in genes.values() if isinstance(v, str)))
        parts = score.answer if isinstance(score.answer, dict) else {"value": score.answer}
        if form.bounds and not json_answer(output):
            parts |= named_outputs(
                output, (b.name for b in form.bounds if b.name not in form.names)
            )
        results = read_answer(parts, form)
        if label is None and score.label is not None and not results.causes:
            results.notes.setdefault(0, {})["score_label"] = score.label
        return results


def _run(
    words: list[str], scratch: Path, progress: str | None, curve: Curve
) -> tuple[int, dict[str, bytes]]:
    """Its exit status, and the ends of its outputs by the names of their files."""
    tails = {name: Tail(KEPT_OUTPUT_BYTES) for name in ("stdout.txt", "stderr.txt")}
    mark = f"{MARK_PREFIX}COMMAND_{secrets.token_hex(8).upper()}"
    steps = StepReader(progress, curve, partial(kill_marked, mark)) if progress else None

    def receive(chunk: bytes) -> None:
        tails["stdout.txt"].add(chunk)
        if steps:
            steps.add(chunk)

    # A step that waits in a buffer cannot stop its trial.
    unbuffered = {"PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"} if steps else {}
    with (
        (scratch / GENES_FILE).open() as stdin,
        closing(OutputPipe(receive)) as stdout,
        closing(OutputPipe(tails["stderr.txt"].add)) as stderr,
    ):
        streams: dict[str, Any] = {"stdout": stdout.descriptor, "stderr": stderr.descriptor}
        try:
            environment = os.environ | unbuffered | {mark: ""}
            process = subprocess.Popen(words, cwd=scratch, env=environment, stdin=stdin, **streams)
            code = process.wait()
        except KeyboardInterrupt:
            kill_marked(mark)
            raise
        stdout.drain()
        stderr.drain()
    if steps:
        steps.finish()
    return code, {name: tail.content() for name, tail in tails.items()}


def _log(printed: dict[str, bytes]) -> str:
    """The end of each output, standard error last."""
    outputs = [output for output in printed.values() if output]
    return "".join(log_from(output[-MAX_LOG_BYTES // len(outputs) :]) for output in outputs)


def _explained(cause: str, printed: dict[str, bytes]) -> str:
    """With the ends of its outputs. The last line joins the first, which is what `status` shows."""
    outputs = [output.strip() for output in printed.values() if output.strip()]
    room = (MAX_CAUSE_LENGTH - 200) // max(1, len(outputs))
    ends = [output[-room:].decode(errors="replace") for output in outputs]
    headline, *details = cause.split("\n")
    last_line = f" It printed: {ends[-1].splitlines()[-1][:100]}" if ends else ""
    return "\n".join([headline + last_line, *details, *ends])


def _has_folder(word: str) -> bool:
    """Windows takes either slash."""
    return any(separator and separator in word for separator in (os.sep, os.altsep))
