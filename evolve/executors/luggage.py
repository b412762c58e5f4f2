"""The user's files, on their way to a node that shares no file system with the driver."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evolve.errors import InputError

MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class Luggage:
    """Each file's mode and content, by its absolute path, so that they keep their places."""

    files: dict[Path, tuple[int, bytes]]

    @classmethod
    def pack(cls, paths: Iterable[Path]) -> "Luggage":
        stats = {Path(os.path.normpath(path.absolute())): path.stat() for path in paths}
        if sum(stat.st_size for stat in stats.values()) > MAX_BYTES:
            largest = max(stats, key=lambda path: stats[path].st_size)
            raise InputError(
                f"The problem's files are over {MAX_BYTES >> 30} GiB, the largest being {largest}. "
                "Put such files on the nodes, use their absolute paths, and drop them from `files`."
            )
        return cls({path: (stat.st_mode, path.read_bytes()) for path, stat in stats.items()})

    def unpack(self, root: Path) -> None:
        for path, (mode, content) in self.files.items():
            copy = under(root, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            copy.chmod(mode)


def under(root: Path, path: Path) -> Path:
    return root.joinpath(*Path(os.path.normpath(path)).parts[1:])
