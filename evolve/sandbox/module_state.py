"""Globals that a program has changed in its own modules, as by `physics.GRAVITY = 1.6`.

A child imports those modules afresh, so without these it would score another objective.
"""

import ast
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle


class ChangedGlobal(NamedTuple):
    module: str
    name: str
    pickled: bytes

    def apply(self) -> None:
        setattr(import_module(self.module), self.name, pickle.loads(self.pickled))


def changed_globals(files: Collection[Path]) -> list[ChangedGlobal]:
    """Those of the loaded modules in these files that no longer have their literal first value.

    A computed global is left alone, since it may be right only where it is computed, as a path is.
    """
    changed, names = [], {file.name for file in files}
    for module_name, module in list(sys.modules.items()):
        file = Path(vars(module).get("__file__") or "") if type(module) is ModuleType else Path()
        if module_name.startswith("__") or file.name not in names or file.resolve() not in files:
            continue
        for name, first in _literals(file):
            with suppress(Exception):  # what cannot travel, such as a connection, is made anew
                value = getattr(module, name)
                if type(value) is not type(first) or repr(value) != repr(first):
                    changed.append(ChangedGlobal(module_name, name, cloudpickle.dumps(value)))
    return changed


def _literals(file: Path) -> Iterator[tuple[str, Any]]:
    """Globals that the module assigns just once, and to a literal."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except SyntaxError:  # it was edited since, which the child reports when it imports it
        return
    at_import = [s for s in statements if not isinstance(s, ast.FunctionDef | ast.ClassDef)]
    names = [n for s in at_import for n in ast.walk(s) if isinstance(n, ast.Name)]
    assigned = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if assigned.count(name) == 1:
                with suppress(ValueError, TypeError):
                    yield name, ast.literal_eval(value)
