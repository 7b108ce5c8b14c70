"""Atomic, locked and protected writes, and writes to file descriptors."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from model_factory import make_random_model

import w2v
from w2v import W2VError
from w2v.files.output import lock_output, open_output
from w2v.files.overwriting import OutputKind, OverwritePolicy

ANY_KIND = OutputKind("a file", lambda stream: True)


@pytest.fixture
def exported_bytes():
    make_random_model().save("model.w2v")
    w2v.load().export("vectors.txt")
    return Path("vectors.txt").read_bytes()


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("mode", ["wb", "ab"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "link"])
def test_redirected_stdout_keeps_surrounding_output(cli, exported_bytes, path, mode):
    Path("link").symlink_to("/dev/stdout")
    with Path("out").open(mode, buffering=0) as file:
        file.write(b"before\n")
        subprocess.run([*cli.command_prefix, "export", path], stdout=file, check=True)
        file.write(b"after\n")
    assert Path("out").read_bytes() == b"before\n" + exported_bytes + b"after\n"


@pytest.mark.posix
def test_stdout_can_be_pipe_or_socket(cli, exported_bytes):
    assert cli("export", "/dev/stdout").encode() == exported_bytes
    reader, writer = socket.socketpair()
    with reader, writer, subprocess.Popen([*cli.command_prefix, "export", "/dev/stdout"], stdout=writer):
        writer.close()
        assert reader.makefile("rb").read() == exported_bytes


@pytest.mark.posix
def test_model_can_be_saved_to_descriptor(exported_bytes):
    with Path("copy").open("wb") as file:
        w2v.load().save(f"/dev/fd/{file.fileno()}")
        assert os.fstat(file.fileno()).st_nlink
    assert Path("copy").read_bytes() == Path("model.w2v").read_bytes()


@pytest.mark.posix
def test_read_only_descriptor_is_rejected(exported_bytes):
    Path("existing").write_text("original")
    with Path("existing").open("rb") as file, pytest.raises(W2VError, match="cannot write /dev/fd/"):
        w2v.load().export(f"/dev/fd/{file.fileno()}")
    assert Path("existing").read_text() == "original"


def test_failed_write_keeps_original_file():
    Path("out").write_text("original")
    with pytest.raises(RuntimeError), open_output("out", ANY_KIND, OverwritePolicy()) as file:
        file.write(b"partial")
        raise RuntimeError
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out": "original"}


@pytest.mark.posix
def test_input_is_not_overwritten_through_symlink():
    Path("input").write_text("original")
    Path("link").symlink_to("input")
    with pytest.raises(W2VError, match="is an input"), open_output("link", ANY_KIND, OverwritePolicy([None, "input"])):
        pass


def test_lock_is_exclusive_and_removed_on_exit():
    with lock_output("out"), pytest.raises(W2VError, match="another process"), lock_output("out"):
        pass
    assert not list(Path().iterdir())
