"""Finding a Python objective's source files, and importing it from them."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from types import CodeType
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from evolve.errors import InputError
from evolve.evaluation import cause_of
from evolve.sandbox.files import SnapshotImporter
from evolve.settings import locate

IN_MEMORY = "<a Python callable>"  # what a stored config has in place of one

_loaded: set[str] = set()  # the modules that objectives have brought into this process


def _located(function: Any, info: ValidationInfo) -> Any:
    if callable(function) or function == IN_MEMORY:
        return function
    module, _, name = function.rpartition(":")
    if not module or not name:
        raise ValueError(f"write it as file.py:name or package.module:name, not {function!r}")
    return f"{locate(Path(module), info)}:{name}" if module.endswith(".py") else function


# A setting that is a callable, or names one.
PythonFunction = Annotated[
    str | Annotated[Callable[..., Any], SkipJsonSchema()],
    AfterValidator(_located),
    PlainSerializer(
        lambda function: IN_MEMORY if callable(function) else function, when_used="json"
    ),
]


def named_function(setting: Any, directory: Path, role: str) -> "NamedFunction | None":
    """None if the setting is a callable already."""
    if setting == IN_MEMORY:
        raise InputError(
            f"This run's {role} was a Python callable. "
            "Continue it by calling evolve.minimize again with the same `out`."
        )
    return None if callable(setting) else NamedFunction.parse(setting, directory)


def moved_function(key: str, setting: Any, move: Callable[[Path], Path]) -> dict[str, Any]:
    """The setting with its file moved, if it names one."""
    module, _, name = setting.rpartition(":") if isinstance(setting, str) else ("", "", "")
    return {key: f"{move(Path(module))}:{name}"} if module.endswith(".py") else {}


@dataclass(frozen=True)
class NamedFunction:
    """A function that a config names as `file.py:name` or `package.module:name`."""

    module: str  # an absolute path if it ends in .py
    name: str
    directory: Path  # searched first for a module, and the working directory

    @classmethod
    def parse(cls, text: str, directory: Path) -> "NamedFunction":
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

    def moved(self, move: Callable[[Path], Path]) -> "NamedFunction":
        module = str(move(Path(self.module))) if self.is_file else self.module
        move(self.directory).mkdir(parents=True, exist_ok=True)  # there may be no file in it
        return NamedFunction(module, self.name, move(self.directory))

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
                module = self._import(importer)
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

    def _import(self, importer: SnapshotImporter) -> Any:
        if not self.is_file:
            return importlib.import_module(self.module)
        path = Path(self.module)
        loader = importer.loader(path.stem, self.module)
        spec = importlib.util.spec_from_file_location(path.stem, path, loader=loader)
        assert spec
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)  # never in place of a module of the same name
        loader.exec_module(module)
        return module


def local_modules(path: Path, root: Path) -> dict[str, Path]:
    """A file and those under `root` that it imports, at any depth, by their path from there."""
    found, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        name = file.relative_to(root).as_posix()
        if name not in found:
            found[name] = file
            waiting += (module for module in _imported_files(file, root) if module.is_file())
    return dict(sorted(found.items()))


def _imported_files(file: Path, root: Path) -> Iterator[Path]:
    with suppress(OSError, SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names = [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = file.relative_to(root).parts[: -node.level] if node.level else ()
                module = node.module.split(".") if node.module else []
                names = [[*package, *module, alias.name] for alias in node.names]
            else:
                continue
            for parts in names:
                yield from module_files(parts, root)


def module_files(parts: list[str], root: Path) -> Iterator[Path]:
    """The files that importing a dotted name would run, if they exist."""
    for end in range(1, len(parts) + 1):
        yield root.joinpath(*parts[:end], "__init__.py")
        yield root.joinpath(*parts[: end - 1], f"{parts[end - 1]}.py")


def modules_behind(function: Any) -> list[Path]:
    """The project's modules that a callable may need. Other packages are the node's to have."""
    function = _unwrapped(getattr(function, "func", function))
    home, script = inspect.getmodule(function), getattr(sys.modules["__main__"], "__file__", None)
    starts = [(Path(script).resolve(), Path(script).resolve().parent)] if script else []
    if home and home.__name__ != "__main__" and getattr(home, "__file__", None):
        file = Path(str(home.__file__)).resolve()
        packages_above = home.__name__.count(".") + (1 if file.stem == "__init__" else 0)
        starts.append((file, file.parents[packages_above]))
    if not script:  # a notebook's imports are in no file
        codes = _code_objects(getattr(function, "__code__", None))
        names = [*sys.modules, *(name for code in codes for name in code.co_names)]
        starts += [(f, Path.cwd()) for n in names for f in module_files(n.split("."), Path.cwd())]
    own = (start for start in set(starts) if start[0].is_file() and not is_installed(start[0]))
    found = {path for start in own for path in local_modules(*start).values()}
    return sorted(path for path in found if not is_installed(path))


def is_installed(path: Path) -> bool:
    """Whether a module is Python's, evolve's, or one that pip put in place."""
    folders = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent.parent
    is_pips = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_pips or any(map(path.resolve().is_relative_to, folders))


def _unwrapped(thing: Any) -> Any:
    """What is under a decorator such as `functools.cache` or Numba's `njit`."""
    return inspect.unwrap(thing) if callable(thing) else thing


def code_digest(function: Any) -> str:
    """Of a callable's own code, wherever in its file that stands. What it calls is not covered."""
    parts = []
    for code in _code_objects(getattr(_unwrapped(function), "__code__", None)):
        literals = [value for value in code.co_consts if isinstance(value, str | int | float)]
        parts.append((code.co_code, code.co_names, literals))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _code_objects(code: object) -> Iterator[CodeType]:
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from _code_objects(constant)
