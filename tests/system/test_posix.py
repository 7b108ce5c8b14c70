"""Limits from cgroups, and the calls that only macOS makes."""

import errno
import mmap
import os
import struct
import sys
from pathlib import Path

import pytest

import w2v
from w2v import system

if sys.platform != "win32":
    from w2v.system import posix

pytestmark = pytest.mark.posix


@pytest.fixture
def write_cgroup_files(monkeypatch, tmp_path):
    monkeypatch.setattr(posix, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(posix, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)

    def write_files(contents):
        for name, text in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{text}\n")

    return write_files


def test_cgroup_v2_limits_apply(write_cgroup_files):
    write_cgroup_files(
        {
            "membership": "0::/pod/app",
            "cpu.max": "250000 100000",
            "pod/memory.max": 1_000_000,
            "pod/app/memory.max": "max",
        }
    )
    assert (system.get_cpu_count(), system.get_memory_limit()) == (3, 1_000_000)
    with pytest.raises(w2v.W2VError, match="--dim"):
        w2v.train([[f"w{index}" for index in range(200)]] * 5, dim=10_000)


def test_nested_cgroup_v1_limits_apply(write_cgroup_files):
    write_cgroup_files(
        {
            "membership": "5:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/batch/job_7\n1:name=systemd:/other",
            "memory/slurm/job_7/memory.limit_in_bytes": 2_000_000,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": 2**63 - 4096,
            "memory/other/memory.limit_in_bytes": 1000,
            "cpu/batch/cpu.cfs_quota_us": -1,
            "cpu/batch/cpu.cfs_period_us": 1_000_000,
            "cpu/batch/job_7/cpu.cfs_quota_us": 200_000,
            "cpu/batch/job_7/cpu.cfs_period_us": 50_000,
        }
    )
    assert (system.get_cpu_count(), system.get_memory_limit()) == (4, 2_000_000)


def test_macos_requests_a_full_sync_and_preallocation(monkeypatch):
    calls = []

    def record_call(file, *arguments):
        calls.append(arguments)
        if arguments == (51,):
            raise OSError(errno.ENOTSUP, "as on a network file system")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(posix.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(posix.fcntl, "fcntl", record_call)
    with Path("file").open("wb") as file:
        system.preallocate_file(file, 5 << 30)
    system.sync_path(Path("file"))
    assert calls == [(42, struct.pack("<IIQQQ", 4, 3, 0, 5 << 30, 0)), (51,)]


def test_macos_frees_only_anonymous_pages(monkeypatch):
    advice = []

    class RecordingMapping(mmap.mmap):
        def madvise(self, option, start, length):
            advice.append(option)

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(mmap, "MADV_FREE_REUSABLE", 7, raising=False)
    Path("file").write_bytes(b"ids")
    with Path("file").open("rb") as file:
        system.release_pages(RecordingMapping(file.fileno(), 0, access=mmap.ACCESS_READ))
    system.release_pages(RecordingMapping(-1, 8))
    assert advice == [mmap.MADV_DONTNEED, 7]
