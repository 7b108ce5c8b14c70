"""Platform calls: locks, positional I/O and anonymous memory, which behave alike on every platform."""

import mmap
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from w2v import system


@pytest.mark.parametrize("shape", [(0,), (5,), (3, 4)])
def test_positional_io_round_trips_despite_short_writes(monkeypatch, shape):
    monkeypatch.setattr(system, "MAX_TRANSFER_BYTES", 7)
    expected = np.random.default_rng(0).integers(1 << 60, size=shape)
    actual = np.empty_like(expected)
    with Path("file").open("w+b") as file:
        system.write_at(file, expected, 3)
        system.read_at(file, actual, 3)
    assert np.array_equal(actual, expected)


def test_release_pages_keeps_memory_outside_range():
    mapping = system.allocate_memory(2 * mmap.PAGESIZE)
    assert not any(mapping[:])
    mapping[0] = 1
    system.release_pages(mapping, mmap.PAGESIZE)
    assert mapping[0] == 1


def test_concurrent_positional_writes_do_not_move_the_file_offset():
    blocks = np.arange(64_000).reshape(64, -1)
    with Path("file").open("w+b") as file, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: system.write_at(file, blocks[row], row * blocks[0].nbytes), range(64)))
        assert file.read() == blocks.tobytes()


def test_lock_is_exclusive_until_it_is_removed():
    with Path("lock").open("a") as first_file:
        assert system.try_lock(first_file)
        with Path("lock").open("a") as second_file:
            assert not system.try_lock(second_file)
        system.remove_lock(first_file)
    assert not Path("lock").exists()


def test_preallocation_reserves_the_size():
    with Path("file").open("wb") as file:
        system.preallocate_file(file, 1 << 20)
        status = os.fstat(file.fileno())
    assert (status.st_size if sys.platform == "win32" else 512 * status.st_blocks) >= 1 << 20


def test_memory_limit_is_at_most_the_physical_memory():
    assert 1 << 28 < system.get_memory_limit() <= psutil.virtual_memory().total


def test_file_that_a_reader_closes_soon_is_replaced():
    Path("target").write_text("old")
    Path("source").write_text("new")
    with Path("target").open() as reader:
        threading.Timer(0.1, reader.close).start()
        system.replace_file(Path("source"), Path("target"))
    assert Path("target").read_text() == "new"
