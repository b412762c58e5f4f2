"""A result can depend on how many threads computed it, so their number is fixed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For the libraries that are loaded, those that will be, and child processes."""
    with threadpool_limits(count), variables(dict.fromkeys(VARIABLES, str(count))):
        yield


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)
