"""The files that a run writes beside its database."""

import io
import os
import shutil
import zipfile
from pathlib import Path

from evolve.errors import RunFailed

CONFIG_NAME = "config.toml"
MODEL_NAME = "model.json"
REPORT_NAME = "report.html"
BEST_FILES_NAME = "best"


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


def write_best_files(directory: Path, archive: bytes) -> None:
    folder = directory / BEST_FILES_NAME
    try:
        shutil.rmtree(folder, ignore_errors=True)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    except OSError as error:
        raise RunFailed(f"Cannot write {folder}: {error.strerror}.") from None
