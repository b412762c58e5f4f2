"""The guard's child: it takes a `Setup`, and then batches, on its standard input."""

import faulthandler
import os
import pickle
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evolve.evaluation import Evaluator, Failure, cause_of
from evolve.executors.luggage import Luggage, under
from evolve.executors.threads import limited_threads

CRASH_REPORT = "crash.txt"


@dataclass(frozen=True)
class Setup:
    """How to make this process as the driver is."""

    evaluator: bytes  # pickled
    working_directory: Path
    import_path: list[Path]
    threads: int
    luggage: Luggage | None  # None if the driver's files are at hand

    def apply(self, scratch: Path, until_exit: ExitStack) -> Evaluator:
        if self.luggage is None:
            os.chdir(self.working_directory)
            sys.path += [str(entry) for entry in self.import_path if str(entry) not in sys.path]
            evaluator = pickle.loads(self.evaluator)
        else:
            move = partial(under, scratch / "files")
            self.luggage.unpack(scratch / "files")
            move(self.working_directory).mkdir(parents=True, exist_ok=True)
            os.chdir(move(self.working_directory))
            sys.path[:0] = [str(move(entry)) for entry in self.import_path if move(entry).is_dir()]
            evaluator = pickle.loads(self.evaluator)
            evaluator.move_files(move)
        evaluator.prepare()
        until_exit.enter_context(limited_threads(self.threads))
        return evaluator


def serve() -> None:
    scratch = Path(sys.argv[1])
    # The objective must not read the requests, nor print into the replies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable((scratch / CRASH_REPORT).open("w"), all_threads=False)
    evaluator, until_exit = None, ExitStack()
    while requests.peek(1):
        request, reply = pickle.load(requests), object()
        try:
            if evaluator is None:
                evaluator = request.apply(scratch, until_exit)
            else:
                reply = evaluator.evaluate(request)
        except Failure as failure:
            reply = failure
        except BaseException as error:  # sent as text, since some exceptions cannot be unpickled
            reply = Failure(cause_of(error))
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    serve()
