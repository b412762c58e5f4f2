"""An objective named as `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from evolve.errors import InputError
from evolve.evaluation import cause_of
from evolve.problems.python_sources import local_modules, module_files
from evolve.sandbox.files import SnapshotImporter


@dataclass(frozen=True)
class Target:
    module: str  # an absolute path if it ends in .py
    name: str
    directory: Path  # searched first for a module, and the working directory

    @classmethod
    def parse(cls, text: str, directory: Path) -> "Target":
        module, _, name = text.rpartition(":")
        return cls(module, name, directory)

    @property
    def is_file(self) -> bool:
        return self.module.endswith(".py")

    @property
    def root(self) -> Path:
        """Where its sibling modules are."""
        return Path(self.module).parent if self.is_file else self.directory

    def files(self) -> dict[str, Path]:
        """Its own file and the siblings that it imports, by their path from `root`."""
        if self.is_file:
            return local_modules(Path(self.module), self.root)
        own = filter(Path.is_file, module_files(self.module.split("."), self.root))
        return {name: p for file in own for name, p in local_modules(file, self.root).items()}

    def moved(self, move: Callable[[Path], Path]) -> "Target":
        module = str(move(Path(self.module))) if self.is_file else self.module
        move(self.directory).mkdir(parents=True, exist_ok=True)  # there may be no file in it
        return Target(module, self.name, move(self.directory))

    def installed_file(self) -> Path | None:
        with suppress(Exception):  # loading it will say what is wrong
            spec = importlib.util.find_spec(self.module)
            return Path(spec.origin) if spec and spec.origin and spec.has_location else None
        return None

    def load(self, importer: SnapshotImporter) -> Callable[..., Any]:
        """Import it afresh: an earlier run in this process may have used the same names."""
        for name in self.files():
            dotted = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if dotted in _loaded:
                sys.modules.pop(dotted, None)
            if dotted not in sys.modules:
                _loaded.add(dotted)
        if str(self.root) in sys.path:
            sys.path.remove(str(self.root))
        sys.path.insert(0, str(self.root))  # and it stays, for imports inside functions
        importlib.invalidate_caches()
        try:
            with chdir(self.directory), importer:
                module = (
                    self._run_file(importer)
                    if self.is_file
                    else importlib.import_module(self.module)
                )
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot import {self.module}: {cause_of(error)}".strip()) from None
        try:
            function = attrgetter(self.name)(module)
        except AttributeError:
            names = [
                n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__
            ]
            raise InputError(f"{self.module} has no {self.name!r}. It defines {names}.") from None
        if not callable(function):
            raise InputError(f"{self.name} in {self.module} is not a function.")
        return function

    def _run_file(self, importer: SnapshotImporter) -> Any:
        path = Path(self.module)
        loader = importer.loader(path.stem, self.module)
        spec = importlib.util.spec_from_file_location(path.stem, path, loader=loader)
        assert spec
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)  # never in place of a module of the same name
        loader.exec_module(module)
        return module


_loaded: set[str] = set()
