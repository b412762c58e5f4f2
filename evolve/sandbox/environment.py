"""Environment variables and thread limits, for the length of a block.

A result can depend on how many threads computed it, so a search fixes their number.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

THREAD_VARIABLES: tuple[str, ...] = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
THREAD_VARIABLES += ("VECLIB_MAXIMUM_THREADS",)  # for Apple's Accelerate, which threadpoolctl lacks


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, it leaves alone what an objective sets meanwhile."""
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)


class _ProcessLimits:
    """Most BLAS limits, and the environment, belong to the whole process.

    Searches in threads overlap, so these are lifted only when the last of them ends.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._variables = threading.Lock(), 0, ExitStack()
        self._before: dict[str, int] = {}

    @contextmanager
    def held(self, loaded: ThreadpoolController, count: int) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            blas = loaded.select(user_api="blas").lib_controllers
            self._before = {one.filepath: one.num_threads for one in blas} | self._before
            self._variables.enter_context(variables(dict.fromkeys(THREAD_VARIABLES, str(count))))
            _set_blas_threads(loaded, lambda _: count)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._lift()

    def _lift(self) -> None:
        """A library that was loaded meanwhile took its limit from the environment."""
        self._variables.close()
        before, self._before = self._before, {}
        usual = max(before.values(), default=1)
        _set_blas_threads(ThreadpoolController(), lambda path: before.get(path, usual))


def _set_blas_threads(loaded: ThreadpoolController, count_for: Callable[[str], int]) -> None:
    """threadpoolctl heeds only the thread that first set a limit, until that thread has ended."""

    def set_all() -> None:
        for library in loaded.select(user_api="blas").lib_controllers:
            library.set_num_threads(count_for(library.filepath))

    thread = threading.Thread(target=set_all)
    thread.start()
    thread.join()


_process_limits = _ProcessLimits()


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For the libraries that are loaded, those that will be, and child processes."""
    loaded = ThreadpoolController()
    with _process_limits.held(loaded, count), loaded.limit(limits=count):  # some are by thread
        yield
