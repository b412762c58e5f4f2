"""Running a config on a cluster as a Ray job."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from evolve.errors import InputError
from evolve.executors.ray.jobs import submit_job
from evolve.problems.python_code import is_installed
from evolve.search.config import make_config, parse_assignment, read_toml
from evolve.search.plan import digests_of
from evolve.settings import as_url


def submit(config_path: Path, url: str, out: str, assignments: Sequence[str] = ()) -> str:
    """Sends the config and the files that it names, and nothing else. Returns the job's id."""
    target = PurePosixPath(out)
    is_temporary = target.is_relative_to("/tmp/ray") or "runtime_resources" in out
    if not as_url(out) and (not target.is_absolute() or is_temporary):
        raise InputError(
            f"--out {out} would vanish with the job, which runs in a temporary directory of Ray's. "
            "Give an s3:// URL, or an absolute path on the head's durable storage."
        )
    overrides = dict(map(parse_assignment, assignments))
    problem = make_config(read_toml(config_path), overrides, config_path.parent).problem
    digests_of(problem)  # names any file that is missing
    for entry in getattr(problem, "files", ()):
        if Path(entry).expanduser().is_absolute():
            raise InputError(f"problem.files: to be sent, {entry} must be relative to the config.")
    sources = [source for source in problem.sources().values() if not is_installed(source)]
    files = [Path(os.path.normpath(file)) for file in (config_path.resolve(), *sources)]
    if len({file.anchor for file in files}) > 1:
        raise InputError("To be sent, the config and its files must be on one drive.")
    root = Path(os.path.commonpath([file.parent for file in files]))
    # The config may have absolute paths, so its path settings are given anew.
    moved = problem.moved(lambda path: Path(os.path.relpath(path, root)))
    settings = [
        *assignments,
        *(
            f"problem.{key}={json.dumps(v, default=Path.as_posix, ensure_ascii=False)}"
            for key, v in moved.items()
        ),
    ]
    command = ["python", "-m", "evolve", "run", files[0].relative_to(root).as_posix(), "--out", out]
    command += [f"--set={setting}" for setting in settings]
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            copy = folder / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
        return submit_job(url, shlex.join(command), Path(folder))
