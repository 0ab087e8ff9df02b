"""Running jobs ahead on threads while keeping their order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


def done(result: T) -> "Future[T]":
    future: Future[T] = Future()
    future.set_result(result)
    return future


class Inline(Executor):
    """Does each job at once, on the caller's thread."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        return done(fn(*args, **kwargs))


def in_order(futures: Iterable["Future[T]"], ahead: int) -> Iterator[T]:
    """The results, while up to `ahead` further futures are drawn early."""
    waiting: deque[Future[T]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
