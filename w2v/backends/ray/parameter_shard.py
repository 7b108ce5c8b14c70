"""The matrix, partitioned round-robin in pairs of rows, so that the frequent words are spread over all workers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from w2v.backends.cpu.kernels.merge import gather_rows
from w2v.backends.cpu.synchronous import RowUpdates, merge_updates
from w2v.model.arrays import Float32Array, Int32Array
from w2v.training.matrix import allocate_zeros


def get_owned_rows(owner: int, worker_count: int, row_count: int) -> Int32Array:
    """Return the ascending rows, of a matrix of `row_count`, in the shard of worker `owner` of `worker_count`."""
    even_rows = np.arange(2 * owner, row_count, 2 * worker_count, dtype=np.int32)
    rows = np.column_stack([even_rows, even_rows + 1]).ravel()
    return rows[rows < row_count]


class RowsByOwner:
    """Ascending `rows`, stably sorted by their owner among `worker_count`, so that each transfer is one slice."""

    def __init__(self, rows: Int32Array, worker_count: int) -> None:
        owners = ((rows >> 1) % worker_count).astype(np.uint16)
        self.rows = rows[np.argsort(owners, kind="stable")]
        self.shard_indices = (self.rows >> 1) // worker_count * 2 + (self.rows & 1)
        """Each row's index in its owner's shard."""
        stops = np.cumsum(np.bincount(owners, minlength=worker_count)).tolist()
        self.owner_slices = [slice(start, stop) for start, stop in pairwise([0, *stops])]


class ParameterShard:
    """The `row_count` matrix rows that one worker owns, merged on `thread_count` threads.

    Each of the `worker_count` workers calls `exchange_rows` once per round, to send its updates and receive the merged
    rows for the next round.
    """

    def __init__(self, row_count: int, padded_dim: int, worker_count: int, thread_count: int) -> None:
        self.values = allocate_zeros(row_count, padded_dim)
        self._thread_pool, self._thread_count = ThreadPoolExecutor(thread_count), thread_count
        self._pending_updates: list[list[RowUpdates]] = [[] for _ in range(worker_count)]
        self._reply_buffers = [allocate_zeros(0, padded_dim) for _ in range(worker_count)]
        self._barrier = threading.Barrier(worker_count, self._merge_pending_updates)

    def _merge_pending_updates(self) -> None:
        if updates := [update for peer_updates in self._pending_updates for update in peer_updates]:
            merge_updates(self._thread_pool, self._thread_count, self.values, updates)

    def get_reply_buffers(self, peer_index: int, requested_rows: list[Int32Array]) -> list[Float32Array]:
        """Return a buffer for each array in `requested_rows`.

        The memory of each `peer_index` is reused between rounds, because page faults on new memory are slow.
        """
        stops = np.cumsum([0, *map(len, requested_rows)])
        if (row_count := int(stops[-1])) > len(self._reply_buffers[peer_index]):
            self._reply_buffers[peer_index] = allocate_zeros(row_count + row_count // 8, self.values.shape[1])
        return np.split(self._reply_buffers[peer_index], stops[1:])[:-1]

    def exchange_rows(
        self, peer_index: int, updates: list[RowUpdates], requested_rows: list[Int32Array], buffers: list[Float32Array]
    ) -> None:
        """Submit the `updates` of worker `peer_index`, and copy `requested_rows` to `buffers` after the merge.

        Blocks until every worker has called. Updates are merged in worker order. Rows are indices in this shard.
        """
        self._pending_updates[peer_index] = updates
        self._barrier.wait()
        self._pending_updates[peer_index] = []
        for rows, buffer in zip(requested_rows, buffers, strict=True):
            # Ray's arrays are read-only, which would compile another specialization of the kernel.
            gather_rows(self.values, np.array(rows), buffer)
