"""A user's files as they were when the search began, so that a later edit cannot change a score."""

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple, Self

from evolve.errors import InputError

MAX_SENT_BYTES = 1 << 30
MAX_KEPT_BYTES = 64 << 20  # in a snapshot, which every worker holds in memory
SCRIPT_ENDINGS = {".py", ".sh", ".bash", ".r", ".jl", ".m", ".pl", ".rb", ".js", ".lua", ".tcl"}


class File(NamedTuple):
    mode: int
    content: bytes
    modified: float

    @classmethod
    def read(cls, path: Path) -> Self:
        stat = path.stat()
        return cls(stat.st_mode, path.read_bytes(), stat.st_mtime)

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content)
        path.chmod(self.mode)
        os.utime(path, (self.modified, self.modified))  # a build tool may compare the times


@dataclass(frozen=True)
class FileBundle:
    """Files by their absolute paths, so that their copies can keep their relative places."""

    files: dict[Path, File]

    @classmethod
    def for_nodes(cls, paths: Iterable[Path]) -> Self:
        """All of them, for a node that shares no file system with the driver."""
        sizes = {_normal(path): path.stat().st_size for path in paths}
        if sum(sizes.values()) > MAX_SENT_BYTES:
            raise InputError(
                f"The problem's files are over {MAX_SENT_BYTES >> 30} GiB, the largest being "
                f"{max(sizes, key=sizes.__getitem__)}. Put such files on the nodes, use their "
                "absolute paths, and drop them from `files`."
            )
        return cls({path: File.read(path) for path in sizes})

    @classmethod
    def snapshot(cls, paths: Iterable[Path]) -> Self:
        """As many as fit in `MAX_KEPT_BYTES`, the smallest first."""
        files, room = {}, MAX_KEPT_BYTES
        for size, path in sorted((path.stat().st_size, _normal(path)) for path in set(paths)):
            if (room := room - size) >= 0:
                files[path] = File.read(path)
        return cls(files)

    def get(self, path: Path) -> File | None:
        return self.files.get(_normal(path))

    def has_changed(self, path: Path) -> bool:
        """Whether a file of the bundle is now different on disk."""
        if (file := self.get(path)) is None:
            return False
        try:
            stat = path.stat()
        except OSError:
            return True
        return (stat.st_mtime, stat.st_size) != (file.modified, len(file.content))

    def unpack(self, root: Path) -> None:
        for path, file in self.files.items():
            file.write(under(root, path))


def under(root: Path, path: Path) -> Path:
    """Where a bundle that was unpacked in `root` has this file."""
    return root.joinpath(*_normal(path).parts[1:])


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def scripts_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.*") if path.suffix.lower() in SCRIPT_ENDINGS]


def stamp_of(paths: Iterable[Path]) -> str:
    """It changes when any of the files is saved, without reading them."""
    stats = [path.stat() for path in sorted(set(paths)) if path.is_file()]
    return hashlib.sha256(repr([(s.st_size, s.st_mtime) for s in stats]).encode()).hexdigest()


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


class SnapshotImporter:
    """While it is entered, modules that are in the snapshot are imported from there."""

    def __init__(self, snapshot: FileBundle) -> None:
        self.snapshot = snapshot

    def __enter__(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and self.snapshot.get(Path(spec.origin).resolve())):
            return None
        spec.loader = self.loader(name, spec.origin)
        return spec

    def loader(self, name: str, path: str) -> SourceFileLoader:
        file = self.snapshot.get(Path(path).resolve())
        return _SnapshotLoader(name, path, file.content if file else Path(path).read_bytes())


class _SnapshotLoader(SourceFileLoader):
    """It also avoids the bytecode cache, which misses an edit made within a second."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)
