"""What a Python objective is made of, so that a change to it is noticed."""

import ast
import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np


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
        starts.append((file, file.parents[home.__name__.count(".") + (file.stem == "__init__")]))
    if not script:  # a notebook's imports are in no file
        steps = _instructions(function.__code__) if inspect.isfunction(function) else ()
        names = [*sys.modules, *(step.argval for step in steps if step.opname == "IMPORT_NAME")]
        starts += [(f, Path.cwd()) for n in names for f in module_files(n.split("."), Path.cwd())]
    own = (start for start in set(starts) if start[0].is_file() and not is_installed(start[0]))
    found = {path for start in own for path in local_modules(*start).values()}
    return sorted(path for path in found if not is_installed(path))


def is_installed(path: Path) -> bool:
    """Whether a module is Python's, evolve's, or one that pip put in place."""
    folders = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent.parent
    is_pips = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_pips or any(map(path.resolve().is_relative_to, folders))


def fingerprint(function: Any) -> bytes:
    """A digest of a callable: its code, and the constants, arrays and helpers that it names.

    Lists, dicts and variables that it assigns are left out: they are mostly logs and counters.
    """
    return hashlib.sha256(repr(list(_parts(_unwrapped(function), set()))).encode()).digest()


def _parts(thing: Any, seen: set[int]) -> Iterator[object]:
    if isinstance(thing, str | bytes | int | float | complex | np.generic | Path | None):
        yield thing
    elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        yield thing.shape, hashlib.sha256(thing.tobytes()).digest()
    elif isinstance(thing, tuple):
        for item in thing:
            yield from _parts(item, seen)
    elif isinstance(thing, functools.partial):
        yield from _parts((thing.func, thing.args, tuple(sorted(thing.keywords.items()))), seen)
    elif inspect.ismethod(thing):
        yield from _parts(thing.__func__, seen)
        steps = _instructions(thing.__code__) if hasattr(thing, "__code__") else ()
        assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}
        attributes = getattr(thing.__self__, "__dict__", {})
        yield from _parts(tuple(attributes[n] for n in sorted(attributes.keys() - assigned)), seen)
    elif inspect.isfunction(thing) and id(thing) not in seen:
        seen.add(id(thing))
        yield from _function_parts(thing, seen)
    elif callable(thing) and not seen:
        yield from _parts(thing.__call__ if inspect.ismethod(thing.__call__) else None, seen)


def _unwrapped(thing: Any) -> Any:
    """What is under a decorator such as `functools.cache` or Numba's `njit`."""
    return inspect.unwrap(thing) if callable(thing) else thing


def _function_parts(function: Any, seen: set[int]) -> Iterator[object]:
    steps = list(_instructions(function.__code__))
    yield [(step.opname, _argument(step)) for step in steps]
    yield from _parts(
        (function.__defaults__, tuple((function.__kwdefaults__ or {}).values())), seen
    )
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    named = {name: function.__globals__.get(name) for name in loaded}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            named[name] = cell.cell_contents
    for name in sorted(named.keys() - assigned):
        thing = _unwrapped(named[name])
        if not inspect.isfunction(thing) or thing.__module__ == function.__module__:
            yield from _parts(thing, seen)


def _argument(step: dis.Instruction) -> object:
    if isinstance(step.argval, frozenset):
        return sorted(map(repr, step.argval))  # a set's order differs between processes
    return None if isinstance(step.argval, CodeType) else step.argval


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
