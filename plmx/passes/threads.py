"""Maps a function over items on threads, and keeps their order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from plmx.errors import check_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_NAME = "plmx-worker"


@cache
def _cores() -> int:
    return int(cpu_count())


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _no_library() -> Any:
    return _blas().select(user_api="none")


def thread_count(n_threads: int | None) -> int:
    """None and -1 mean every core that this process may use."""
    return _cores() if n_threads in (None, -1) else check_count("n_threads", n_threads, 1)


def _give_up_control() -> None:
    """threadpoolctl ignores other threads' limits until the one that set them leaves a context."""
    with _no_library().limit(limits=None):
        pass


class _SerialBlas:
    """A context in which BLAS uses one thread.

    Its threads would fight ours, and NumPy's and SciPy's copies fight each other, which makes a
    small solve take milliseconds. The limit is process-wide, so the last user to leave lifts it.
    """

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _blas().limit(limits=1)
                _give_up_control()
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                _give_up_control()


serial_blas = _SerialBlas()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Generator[Result, None, None]:
    """Like `map`, with only a few items under way at once. One item starts no thread.

    The pool lives for one call: a pool that outlived it would hang in a forked child.
    """
    items = iter(items)
    head = list(islice(items, 2))
    if len(head) < 2 or n_threads < 2 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, chain(head, items))
        return
    running: deque[Future[Result]] = deque()
    with serial_blas, ThreadPoolExecutor(n_threads, _NAME) as pool:
        try:
            for item in chain(head, items):
                running.append(pool.submit(function, item))
                if len(running) >= 2 * n_threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
