"""A result can depend on how many threads computed it, so their number is fixed."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from evolve.executors.environment import variables

VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For the libraries that are loaded, those that will be, and child processes."""
    with threadpool_limits(count), variables(dict.fromkeys(VARIABLES, str(count))):
        yield
