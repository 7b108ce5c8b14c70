"""A matrix whose rows are computed on demand, so that a query on a huge file pays only for the rows that it uses."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from w2v.model.arrays import Float32Array, Int64Array
from w2v.system import get_cpu_count, require_memory
from w2v.system.threads import map_in_threads

ROW_BATCH_SIZE = 4096
MAX_THREAD_COUNT = 4  # Part of the computation holds the GIL.


def get_thread_count() -> int:
    """Return the number of threads that compute rows."""
    return min(get_cpu_count(), MAX_THREAD_COUNT)


class LazyMatrix:
    """Stands in for a read-only float32 array of `shape`, for selecting rows and for `@`.

    `compute_rows` maps row indices to rows. `sum_rows`, if given, is a faster `weights @ matrix`. `np.asarray` computes
    and caches every row.
    """

    __array_ufunc__ = None  # Makes numpy defer to `__rmatmul__`.

    def __init__(
        self,
        shape: tuple[int, int],
        compute_rows: Callable[[Int64Array], Float32Array],
        sum_rows: Callable[[Float32Array], Float32Array] | None = None,
    ) -> None:
        self.shape, self._compute_rows, self._sum_rows = shape, compute_rows, sum_rows
        self._values: Float32Array | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Float32Array:
        if self._values is not None:
            return self._values[key]
        rows = self._row_indices[key]
        if rows.size <= ROW_BATCH_SIZE:
            return self._compute_rows(rows.ravel()).reshape(*rows.shape, self.shape[1])
        require_memory(4 * rows.size * self.shape[1], f"{rows.size:,} vectors", "use fewer with --limit")
        values = np.empty((rows.size, self.shape[1]), np.float32)
        for index, batch in enumerate(self.map_batches(rows.ravel(), lambda batch: batch)):
            values[index * ROW_BATCH_SIZE : (index + 1) * ROW_BATCH_SIZE] = batch
        return values.reshape(*rows.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float32Array:
        if self._values is None:
            self._values = self[:]
            self._values.flags.writeable = False
        return np.array(self._values, dtype, copy=copy)

    def __matmul__(self, other: Float32Array) -> Float32Array:
        return np.concatenate(list(self.map_batches(self._row_indices, lambda batch: batch @ other)))

    def __rmatmul__(self, weights: Float32Array) -> Float32Array:
        return self._sum_rows(weights) if self._sum_rows else weights @ np.asarray(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def map_batches[T](self, rows: Int64Array, function: Callable[[Float32Array], T]) -> Iterator[T]:
        """Yield `function` of each consecutive batch of `rows`, without keeping the batches."""
        batches = np.split(rows, range(ROW_BATCH_SIZE, len(rows), ROW_BATCH_SIZE))
        return map_in_threads(lambda batch: function(self[batch]), batches, get_thread_count())

    @cached_property
    def _row_indices(self) -> Int64Array:
        return np.arange(len(self))
