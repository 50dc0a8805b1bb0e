"""Doing file work on other threads, with flat memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

THREADS = max(2, min(8, os.cpu_count() or 2))


def threaded_map[A, B](
    work: Callable[[A], B], items: Iterable[A], ahead: int = THREADS, threads: int = THREADS
) -> Iterator[B]:
    """`map` on threads, in order, with at most `ahead` results in waiting."""
    waiting: deque[Future[B]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def write_behind() -> Iterator[Callable[[Callable[[], object]], None]]:
    """Yield a function that hands work to other threads. All of it has ended, or raised, once the block is left."""
    waiting: deque[Future[object]] = deque()

    def submit(write: Callable[[], object]) -> None:
        waiting.append(pool.submit(write))
        while len(waiting) > 2 * THREADS or (waiting and waiting[0].done()):
            waiting.popleft().result()

    with ThreadPoolExecutor(THREADS) as pool:
        yield submit
    for future in waiting:
        future.result()
