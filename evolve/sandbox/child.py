"""The sandbox's child process: it takes a `Setup`, and then batches, on its standard input."""

import ctypes
import faulthandler
import gc
import os
import pickle
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType

from evolve.errors import RunFailed
from evolve.evaluation import Evaluator, Failure, cause_of
from evolve.sandbox.environment import limited_threads
from evolve.sandbox.files import FileBundle, SnapshotImporter, under
from evolve.sandbox.module_state import ChangedGlobal

CRASH_REPORT = "crash.txt"


@dataclass(frozen=True)
class Setup:
    """How to make this process as the driver is."""

    evaluator: bytes  # pickled
    working_directory: Path
    import_path: list[Path]
    threads: int
    script: Path | None  # the driver's __main__
    arguments: list[str]  # its command line, which a module may parse when it is imported
    changed_globals: list[ChangedGlobal]
    modules: FileBundle  # the objective's, as they were when the search began
    files: FileBundle | None = None  # all that it needs, if the driver's files are not at hand

    def apply(self, scratch: Path, until_exit: ExitStack) -> Evaluator:
        sys.argv[:] = self.arguments
        if self.files is None:
            os.chdir(self.working_directory)
            sys.path += [str(entry) for entry in self.import_path if str(entry) not in sys.path]
            until_exit.enter_context(SnapshotImporter(self.modules))
            evaluator, script = pickle.loads(self.evaluator), self.script
        else:
            move = partial(under, scratch / "files")
            self.files.unpack(scratch / "files")
            move(self.working_directory).mkdir(parents=True, exist_ok=True)
            os.chdir(move(self.working_directory))
            sys.path[:0] = [str(move(entry)) for entry in self.import_path if move(entry).is_dir()]
            evaluator, script = pickle.loads(self.evaluator), self.script and move(self.script)
            evaluator.move_files(move)
        _stand_in_for_script(script)
        for changed in self.changed_globals:
            changed.apply()
        evaluator.prepare()
        until_exit.enter_context(limited_threads(self.threads))
        return evaluator


def _stand_in_for_script(script: Path | None) -> None:
    """Let `multiprocessing` find the script's functions and classes, which came here by value."""
    main = sys.modules["__main__"]
    for thing in gc.get_objects():
        is_definition = issubclass(type(thing), FunctionType | type)
        if is_definition and getattr(thing, "__module__", None) == "__main__":
            setattr(main, thing.__qualname__, thing)
    if script and script.is_file():
        main.__file__ = str(script)  # which a process that is spawned, not forked, imports


def serve() -> None:
    scratch = Path(sys.argv.pop())
    # The objective must not read the requests, nor print into the replies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable((scratch / CRASH_REPORT).open("w"), all_threads=False)
    c_library = ctypes.CDLL(None) if os.name == "posix" else None
    evaluator, until_exit, pid = None, ExitStack(), os.getpid()
    while requests.peek(1):
        request, reply = pickle.load(requests), object()
        try:
            if evaluator is None:
                evaluator = request.apply(scratch, until_exit)
            else:
                reply = evaluator.evaluate(request)
        except (Failure, RunFailed) as failure:
            reply = failure
        except BaseException as error:  # sent as text, since some exceptions cannot be unpickled
            reply = Failure(cause_of(error))
        if c_library:  # what native code prints is buffered, and a kill would lose it
            c_library.fflush(None)
        if os.getpid() != pid:  # a fork of the objective's, which must not answer as well
            os._exit(0)
        replies.write(pickle.dumps(reply))
        replies.flush()
