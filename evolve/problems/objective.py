"""What the problems that run the user's own code have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from evolve.errors import InputError, RunFailed
from evolve.evaluation import cause_of
from evolve.ga.genes import Gene
from evolve.ga.method import ProblemSpec
from evolve.ga.options import from_numpy, to_json
from evolve.ga.space import Space
from evolve.problems.answers import AnswerFormat, Bound
from evolve.problems.base import Problem, ProblemSettings
from evolve.problems.python_code import PythonFunction, moved_function, named_function
from evolve.sandbox.files import FileBundle, SnapshotImporter
from evolve.settings import FileOrUrl, FilePath, Names

Direction = Literal["minimize", "maximize"]
StartValue = Annotated[Any, BeforeValidator(from_numpy), PlainSerializer(to_json)]
MAX_OBJECTIVES = 16
MAX_WIDTH = 100_000


class ObjectiveSettings(ProblemSettings):
    direction: Direction | tuple[Direction, ...] | dict[str, Direction] = "minimize"
    """A list declares several objectives, with a direction for each. A table names them too."""
    constraints: Names = ()
    """Bounds on named outputs, such as "ripple <= 0.5"."""
    early_stopping: bool = True
    """Stop a losing trial that reports steps, unless there is noise or a second objective."""
    warm_start: FileOrUrl | None = None
    """A run, or a table of known results, to start from."""
    noisy: bool = False
    """The value is random: nothing is cached, and the leaders are judged on repeats."""
    start: list[dict[str, StartValue]] = []
    """Individuals for the first generation, each with a value for every active gene."""
    require: PythonFunction | None = None
    """A cheap rule on the genes, as `file.py:name`. Only those that it allows are evaluated."""
    files: Names = ()
    """Files, folders or patterns that the evaluation reads."""
    directory: FilePath = Field(Path(), validate_default=True)
    """Where `files` and the command's paths start from: by default, beside the config."""

    @model_validator(mode="after")
    def _have_a_possible_goal(self) -> Self:
        if not 1 <= len(self.signs) <= MAX_OBJECTIVES:
            raise ValueError(f"`direction` lists from 1 to {MAX_OBJECTIVES} objectives")
        for text in self.constraints:
            Bound.parse(text)
        if self.noisy and len(self.signs) > 1:
            raise ValueError("a noisy problem has one objective; average inside the objective")
        return self

    @property
    def answer_format(self) -> AnswerFormat:
        names = tuple(self.direction) if isinstance(self.direction, dict) else ()
        return AnswerFormat(len(self.signs), names, tuple(map(Bound.parse, self.constraints)))

    @property
    def signs(self) -> tuple[float, ...]:
        given = (self.direction,) if isinstance(self.direction, str) else self.direction
        directions = given.values() if isinstance(given, dict) else given
        return tuple(1.0 if direction == "minimize" else -1.0 for direction in directions)

    def spec(self, genes: Mapping[str, Gene]) -> ProblemSpec:
        if not genes:
            raise InputError(
                'There are no genes. Add [genes], with lines like x = { type = "float", '
                "low = -5, high = 5 }."
            )
        if (space := Space(genes)).width > MAX_WIDTH:
            raise InputError(f"There may be at most {MAX_WIDTH:,} genes and items to order.")
        try:
            return ProblemSpec(
                space, self.signs, self.noisy, space.encode(self.start), require=self._rule()
            )
        except ValueError as error:
            raise InputError(f"problem.start: {error}.") from None

    def _rule(self) -> Callable[[dict[str, Any]], object] | None:
        if self.require is None:
            return None
        named = named_function(self.require, self.directory, "rule `require`")
        function: Any = named.load(SnapshotImporter(FileBundle({}))) if named else self.require

        def is_allowed(genes: dict[str, Any]) -> object:
            try:
                with chdir(named.directory) if named else nullcontext():  # as an objective does
                    answer = function(genes)
            except Exception as error:
                raise RunFailed(f"problem.require failed for {genes}: {cause_of(error)}") from None
            if not isinstance(answer, bool | np.bool_):
                raise RunFailed(
                    f"problem.require returned {answer!r} for {genes}, not True or False."
                )
            return answer

        return is_allowed

    def listed_files(self) -> dict[str, Path]:
        """By their path in the evaluation's directory. What lies elsewhere keeps just its name."""
        return self._files_listed_in("files", self.files)

    def _files_listed_in(self, setting: str, entries: Names) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for entry in entries:
            path = Path(entry).expanduser()
            is_inside = not path.is_absolute() and ".." not in path.parts
            root = self.directory if is_inside else (self.directory / path).parent
            pattern = str(path) if is_inside else path.name
            matches = [root / pattern] if (root / pattern).exists() else sorted(root.glob(pattern))
            if not matches:
                raise InputError(
                    f"problem.{setting}: there is no {entry} in {root}. "
                    "If the project has moved, say where with --set problem.directory=DIR."
                )
            for match in matches:
                found |= {file.relative_to(root).as_posix(): file for file in _files_in(match)}
        return found

    def sources(self) -> dict[str, Path]:
        listed = {f"files/{name}": path for name, path in self.listed_files().items()}
        rule = self.require and named_function(self.require, self.directory, "rule `require`")
        return listed | {
            f"require/{name}": path for name, path in (rule.files() if rule else {}).items()
        }

    def moved(self, move: Callable[[Path], Path]) -> dict[str, Any]:
        source = {"warm_start": move(self.warm_start)} if isinstance(self.warm_start, Path) else {}
        return {
            "directory": move(self.directory),
            **source,
            **moved_function("require", self.require, move),
        }


def _files_in(path: Path) -> Iterator[Path]:
    """Folders that tools keep, such as runs and environments, are not part of a problem."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name not in ("__pycache__", ".git"):
        entries = sorted(path.iterdir())
        if not {entry.name for entry in entries} & {"run.sqlite", "pyvenv.cfg"}:
            for entry in entries:
                yield from _files_in(entry)


class ObjectiveProblem(Problem):
    runs_user_code = True

    def __init__(self, settings: ObjectiveSettings, genes: Mapping[str, Gene], seed: int) -> None:
        spec, self.seed = settings.spec(genes), seed
        self.space, self.starts = spec.space, spec.starts
        self.signs, self.is_noisy, self.require = settings.signs, settings.noisy, spec.require
        self._form = settings.answer_format
        self.objective_names = tuple(self._form.names)
        self.value_name = ", ".join(self.objective_names) or self.value_name
        self.stops_early = settings.early_stopping and not self.is_noisy and self.objectives == 1

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"require": None}  # workers have no use for it
