"""The files that a run writes beside its database."""

import os
from pathlib import Path

from evolve.errors import RunFailed

MODEL_NAME = "model.json"


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, and a kill leaves no half of either."""
    draft = path.with_name(f"{path.name}.new")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise RunFailed(f"Cannot write {path}: {error.strerror}.") from None
