"""The ordered parallel map."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order, computed on `thread_count` threads.

    `items` is iterated in the caller's thread, at most two items per thread ahead of the results.
    """
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=2 * thread_count)
