"""The `evolve` command, with each evaluation logged from outside, slowed, or made to crash.

SPY is a JSON object: `log` (a file), `delay` (seconds a vector), `finish_delay` (seconds for each
save of the final training), and `crash` (the generation and position that kill their process).
"""

import json
import math
import os
import random
import time
from dataclasses import dataclass
from pathlib import Path


def read_log(path):
    return list(map(json.loads, Path(path).read_text().splitlines())) if Path(path).exists() else []


def _log(options, **entry):
    if "log" in options:
        with Path(options["log"]).open("a") as file:
            file.write(json.dumps({"time": time.time(), "pid": os.getpid(), **entry}) + "\n")


@dataclass
class Spy:
    evaluator: object
    options: dict

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "evaluator"), name)

    def evaluate(self, batch):
        if batch.is_recheck:
            return self.evaluator.evaluate(batch)
        individuals = [[batch.generation, position] for position in batch.positions.tolist()]
        if self.options.get("crash") in individuals:
            _log(self.options, crashed=individuals)
            os._exit(1)
        results = self.evaluator.evaluate(batch)
        vectors = math.ceil(len(batch) / self.lanes)
        time.sleep(self.options.get("delay", 0) * vectors * random.uniform(0.5, 1.5))
        _log(self.options, individuals=individuals)
        return results


def main():
    from evolve.cli import app
    from evolve.executors.choice import ExecutorChoice
    from evolve.store.recorder import Recorder
    from tests.spy import Spy  # by the name under which workers can import it

    options = json.loads(os.environ["SPY"])
    open_executor, note = ExecutorChoice.open, Recorder.save_arrays

    def noted(recorder, name, arrays):
        note(recorder, name, arrays)
        if "steps" in arrays:
            _log(options, page=[name, int(arrays["steps"])])
            time.sleep(options.get("finish_delay", 0))

    ExecutorChoice.open = lambda self, evaluator, *rest, **named: open_executor(
        self, Spy(evaluator, options), *rest, **named
    )
    Recorder.save_arrays = noted
    app.main()


def spied(**options):
    """Keyword arguments for `process` and `complete`."""
    return {"module": "tests.spy", "env": {"SPY": json.dumps(options, default=str)}}


if __name__ == "__main__":
    main()
