"""The guard's child: it takes an evaluator, and then batches, on its standard input."""

import faulthandler
import os
import pickle
import sys
from contextlib import ExitStack
from pathlib import Path

from evolve.evaluation import Failure, cause_of
from evolve.executors.threads import limited_threads


def serve(crash_report: Path) -> None:
    # The objective must not read the requests, nor print into the replies.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable(crash_report.open("w"), all_threads=False)
    evaluator, for_good = None, ExitStack()
    while requests.peek(1):
        request, reply = pickle.load(requests), object()
        try:
            if evaluator is None:
                import_path, payload, threads = request
                sys.path += [entry for entry in import_path if entry not in sys.path]
                evaluator = pickle.loads(payload)
                evaluator.prepare()
                for_good.enter_context(limited_threads(threads))
            else:
                reply = evaluator.evaluate(request)
        except Failure as failure:
            reply = failure
        except BaseException as error:  # sent as text, since some exceptions cannot be unpickled
            reply = Failure(cause_of(error))
        replies.write(pickle.dumps(reply))
        replies.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
