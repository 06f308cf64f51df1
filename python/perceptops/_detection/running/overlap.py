"""Works on the next items of a stream while the last one's result is in use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def overlapped(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    can_wait: Callable[[Item], bool] = lambda _: True,
) -> Iterator[Result]:
    """Like `map`, with a few items under way. If `items` fails, the results before that come first.

    The items are pulled in the caller's thread. One that cannot wait is done before the next is pulled.
    """
    pending: deque[Future[Result]] = deque()
    failure, remaining = None, iter(items)
    with ThreadPoolExecutor(threads, "perceptops") as pool:
        while True:
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            if waits := can_wait(item):
                pending.append(pool.submit(work, item))
            while pending and (not waits or len(pending) > threads or pending[0].done()):
                yield pending.popleft().result()
            if not waits:
                yield work(item)
        while pending:
            yield pending.popleft().result()
    if failure:
        raise failure
