"""Runs evaluations in a child process, so that a crash or a hang costs one individual only.

The parent survives, knows exactly whose fault it was, and keeps the clock, so that time in a queue
never counts towards a timeout.
"""

import pickle
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
from pydantic import ByteSize

from evolve.errors import InputError, RunFailed
from evolve.evaluation import (
    MAX_CAUSE_LENGTH,
    MAX_LOG_BYTES,
    Batch,
    Crash,
    Failure,
    PortableEvaluator,
    describe_exit,
    log_from,
)
from evolve.ga.results import Results
from evolve.sandbox.child import CRASH_REPORT, Setup
from evolve.sandbox.files import FileBundle
from evolve.sandbox.janitor import Janitor
from evolve.sandbox.module_state import changed_globals
from evolve.sandbox.output import LineBuffer, OutputPipe, Tail

GPU_ERROR = re.compile(
    r"(CUDA|HIP)[ _]error(?!:? ?out.of.memory)|cu(da|BLAS|DNN)_?(Error|STATUS)|device-side assert",
    re.I,
)
WATCH_SECONDS, EXIT_SECONDS = 0.05, 5.0
LOADING_RETRIES = 2  # after a crash, since a neighbour may just have used up the memory
WAITING_OUTPUT_BYTES = 1 << 20
# Not run with -m, so that its __main__ is free for the functions of the user's script.
CHILD_PROGRAM = "__import__('evolve.sandbox.child', fromlist=['serve']).serve()"


class CannotStart(RunFailed):
    """This machine cannot start a child, as when its disk is full. Another machine might."""


@dataclass(frozen=True)
class Limits:
    timeout: float | None  # seconds
    memory: int | None  # bytes
    threads: int


@dataclass
class Sandbox:
    """An `Evaluator` that runs another in a child process. Only the child unpickles that one."""

    lanes: int
    objectives: int
    limits: Limits
    setup: Setup
    runs_user_code: bool
    pid: int = 0  # of the latest child
    _child: "_Child | None" = None
    _is_aborted: bool = False
    _printed: Tail = field(init=False, default_factory=lambda: Tail(MAX_LOG_BYTES))

    @classmethod
    def around(cls, evaluator: PortableEvaluator, limits: Limits) -> "Sandbox":
        try:
            pickled = cloudpickle.dumps(evaluator)
        except Exception as error:
            raise InputError(
                f"The objective cannot be sent to workers: {error}. Open files, locks and "
                "connections must be made inside it, or it must run inline."
            ) from None
        script = getattr(sys.modules["__main__"], "__file__", None)
        modules = [path.resolve() for path in evaluator.needed_files() if path.suffix == ".py"]
        setup = Setup(
            evaluator=pickled,
            working_directory=Path.cwd(),
            import_path=[Path(entry).absolute() for entry in sys.path],
            threads=limits.threads,
            script=Path(script).resolve() if script else None,
            arguments=sys.argv.copy(),
            changed_globals=changed_globals(modules),
            modules=FileBundle.snapshot(modules),
        )
        may_fail = evaluator.runs_user_code or bool(limits.timeout or limits.memory)
        return cls(evaluator.lanes, evaluator.objectives, limits, setup, runs_user_code=may_fail)

    def with_files(self, files: list[Path]) -> "Sandbox":
        """For nodes that do not have the driver's files."""
        return replace(self, setup=replace(self.setup, files=FileBundle.for_nodes(files)))

    @cached_property
    def output(self) -> LineBuffer:
        """What the child prints."""
        return LineBuffer(WAITING_OUTPUT_BYTES)

    @cached_property
    def _pipe(self) -> OutputPipe:
        return OutputPipe(self._receive)

    def _receive(self, chunk: bytes) -> None:
        self._printed.add(chunk)
        self.output.add(chunk)

    def drain_output(self) -> None:
        self._pipe.drain()

    def prepare(self, retries: int = LOADING_RETRIES) -> None:
        if self._child and self._child.is_alive:
            return
        self._end_child()
        try:
            self._child = _Child(self.limits, self._pipe.descriptor, self.output)
        except OSError as error:
            raise CannotStart(f"{socket.gethostname()} cannot start a worker: {error}") from None
        self.pid = self._child.pid
        if self._is_aborted:  # checked last, so that no child can slip past `abort`
            raise RunFailed("The search has ended.")
        try:
            self._child.call(self.setup, is_limited=False)
        except Failure as error:
            self._end_child()
            if not (isinstance(error, Crash) and retries):
                raise RunFailed(
                    f"{socket.gethostname()} could not load the objective: {error}"
                ) from None
            self.prepare(retries - 1)

    def evaluate(self, batch: Batch) -> Results:
        self.prepare()
        assert self._child is not None
        self._printed = Tail(MAX_LOG_BYTES)
        was_used, self._child.was_used = self._child.was_used, True
        try:
            results: Results = self._child.call(batch, is_limited=True)
        except Failure as failure:
            if self._deserves_new_child(str(failure), was_used):
                return self.evaluate(batch)
            if self._child and not self._child.is_alive:  # so it could not send its own log
                self.drain_output()
                failure.log = log_from(self._printed.content())
            raise
        causes = "\n".join(results.causes.values())
        return self.evaluate(batch) if self._deserves_new_child(causes, was_used) else results

    def _deserves_new_child(self, cause: str, was_used: bool) -> bool:
        """A GPU error ends the child, since every later use of the GPU would fail in it.

        An earlier trial may have caused the error unnoticed, so this one is then tried again.
        """
        if not GPU_ERROR.search(cause):
            return False
        self._end_child()
        return was_used

    def abort(self) -> None:
        """From any thread: end the evaluation that is running, and allow no more."""
        self._is_aborted = True
        self.output.close()
        if child := self._child:
            child.kill()

    def close(self) -> None:
        self.output.close()
        self._end_child()
        self._pipe.close()

    def _end_child(self) -> None:
        if self._child:
            self._child.close()
            self._child = None


class _Child:
    def __init__(self, limits: Limits, output: int, waiting_output: LineBuffer) -> None:
        self._limits, self._waiting_output, self._janitor = limits, waiting_output, Janitor()
        self._crash_report = self._janitor.directory / CRASH_REPORT
        temporary = {"TMPDIR": str(self._janitor.directory)}  # removed even after a kill
        self._process = self._janitor.start(
            [sys.executable, "-P", "-u", "-c", CHILD_PROGRAM, self._janitor.directory],
            env=temporary | {"GFORTRAN_UNBUFFERED_PRECONNECTED": "y"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
        )
        self.pid, self.was_used = self._process.pid, False
        self._started: float | None = None
        self._ending: Failure | None = None
        self._deciding = threading.Lock()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    @property
    def is_alive(self) -> bool:
        return self._ending is None

    def call(self, request: object, is_limited: bool) -> Any:
        assert self._process.stdin and self._process.stdout
        self._started = time.monotonic() if is_limited else None
        try:
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._watchdog.join(EXIT_SECONDS)
            self.kill()  # it may have closed its pipes, and gone on
            self._watchdog.join()
            reply = self._ending
        with self._deciding:
            self._started = None
        if isinstance(reply, Failure | RunFailed):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._watchdog.join()
        with suppress(OSError), self._process:  # leaving it closes the pipes, and waits
            pass

    def _watch(self) -> None:
        """A thread of the parent, so it acts even when the child is stuck in native code."""
        while self._ending is None:
            time.sleep(WATCH_SECONDS)
            with self._deciding:
                self._ending = self._check()
        self._janitor.close()  # first, since it finds some processes through their parent
        self._process.kill()

    def _check(self) -> Failure | None:
        timeout, memory = self._limits.timeout, self._limits.memory
        if (code := self._process.poll()) is not None:
            report = self._crash_report.read_text() if self._crash_report.exists() else ""
            return Crash(f"{describe_exit(code)}\n{report[:MAX_CAUSE_LENGTH]}".strip())
        if self._started is None:
            return None
        if self._waiting_output.is_stalled:  # waiting for the driver is no time of the trial's
            self._started += WATCH_SECONDS
        elif timeout and time.monotonic() - self._started > timeout:
            return Failure(f"Timed out after {timeout:g} s.")
        if memory and self._takes_more_than(memory):
            limit = ByteSize(memory).human_readable(decimal=True)
            return Failure(f"Ran out of memory: it took over {limit}.")
        return None

    def _takes_more_than(self, limit: int) -> bool:
        """Pages that forked processes share count once. That is slow to find, so it comes last."""
        with suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            family = [child, *child.children(recursive=True)]
            if sum(member.memory_info().rss for member in family) > limit:
                uses = [member.memory_full_info() for member in family]
                return sum(getattr(use, "pss", use.uss) for use in uses) > limit
        return False
