"""One thread pool for all work. Kernels release the GIL; BLAS and torch run single-threaded inside it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_worker = threading.local()
_limit: int | None = None


def limit_threads(count: int | None) -> None:
    global _limit
    _limit = count


def thread_count() -> int:
    if _limit:
        return _limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(size, initializer=lambda: setattr(_worker, "inside", True))


def in_parallel(job: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Map `job` over `items`. A call from inside another one runs in place, so the pool cannot deadlock."""
    items = list(items)
    if len(items) < 2 or thread_count() == 1 or getattr(_worker, "inside", False):
        return [job(item) for item in items]
    futures = [_pool(thread_count(), os.getpid()).submit(job, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:  # after an error, nothing may go on reading or writing behind the caller's back
        wait([future for future in futures if not future.cancel()])


def in_chunks(job: Callable[..., Outcome], count: int, *arguments: Any) -> list[Outcome]:
    """Call `job(start, stop, *arguments)` on ranges that together cover `count` items."""
    chunks = max(1, min(count, 2 * thread_count()))
    bounds = [count * chunk // chunks for chunk in range(chunks + 1)]
    return in_parallel(lambda span: job(*span, *arguments), pairwise(bounds))


@contextmanager
def own_threads() -> Iterator[None]:
    """Keep BLAS from spinning threads against the pool's. Also a decorator."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield
