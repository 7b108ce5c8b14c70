import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from w2v.backends.ray.parameter_shard import RowsByOwner, get_owned_rows


@given(st.sets(st.integers(0, 300)), st.integers(1, 9))
def test_each_row_has_one_index_in_one_shard(rows, worker_count):
    grouped = RowsByOwner(np.array(sorted(rows), np.int32), worker_count)
    shards = [get_owned_rows(owner, worker_count, 301) for owner in range(worker_count)]
    assert sorted(np.concatenate(shards)) == list(range(301))
    assert sorted(grouped.rows) == sorted(rows)
    for shard, owner_slice in zip(shards, grouped.owner_slices, strict=True):
        assert shard[grouped.shard_indices[owner_slice]].tolist() == sorted(rows & set(shard))
