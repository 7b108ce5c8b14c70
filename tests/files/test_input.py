import bz2
import gzip
import lzma
import os
import pickle
import random
from compression import zstd
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_reader import patch_buffer_sizes

from w2v import W2VError
from w2v.files.input import InputFile, copy_to_temporary_file, read_decoded_chunks, read_lines, read_utf8_chunks

COMPRESSORS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}


@given(
    st.lists(st.text("aé한😀\x85 ", max_size=5), min_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(3, 20),
)
def test_line_endings_and_byte_order_marks_at_any_read_size(expected, line_ending, encoding, read_size):
    text = line_ending.join([*expected, ""])
    Path("file").write_bytes(text.encode(encoding))
    with patch_buffer_sizes(read_size):
        assert list(read_lines(InputFile.from_path("file"))) == expected
        assert "".join(read_decoded_chunks(InputFile.from_path("file"))) == text
        assert b"".join(read_utf8_chunks(InputFile.from_path("file"))) == text.encode()


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("name", ["file.{}", "no-suffix"])
def test_all_members_of_a_compressed_file_are_read(suffix, name):
    Path(name := name.format(suffix)).write_bytes(b"".join(map(COMPRESSORS[suffix].compress, [b"a b\nc", b"", b"d"])))
    assert list(read_lines(InputFile.from_path(name))) == ["a b", "cd"]


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("corruption", ["half", "last byte", "second member", "overwritten"])
def test_corrupt_compressed_file_is_named_in_the_error(suffix, corruption):
    valid_data = COMPRESSORS[suffix].compress(random.Random(0).randbytes(20_000).hex().encode())
    corrupt_data = {
        "half": valid_data[: len(valid_data) // 2],
        "last byte": valid_data[:-1],
        "second member": valid_data + valid_data[:100],
        "overwritten": valid_data[:6] + b"\xff" * 50 + valid_data[56:],
    }
    Path(name := f"corrupt.{suffix}").write_bytes(corrupt_data[corruption])
    with pytest.raises(W2VError, match=f"{name} is truncated or corrupt"):
        list(read_lines(InputFile.from_path(name)))


@pytest.mark.parametrize("line_ending", [b"\n", b"\r", b"\r\n"])
@pytest.mark.parametrize("read_size", [3, 4, 100])
@pytest.mark.parametrize("trailing_bytes", [b"", b" noir"])
def test_decode_error_reports_line_and_byte(line_ending, read_size, trailing_bytes):
    Path("old.txt").write_bytes(
        data := b"\xef\xbb\xbfone" + line_ending + b"two" + line_ending + b"caf\xe9" + trailing_bytes
    )
    message_pattern = rf"old.txt is not utf-8 text at line 3 \(byte {data.index(0xE9) + 1}\).*--encoding"
    with patch_buffer_sizes(read_size), pytest.raises(W2VError, match=message_pattern):
        list(read_lines(InputFile.from_path("old.txt")))
    assert (
        list(read_lines(InputFile.from_path("old.txt"), errors="replace"))[-1] == "caf\ufffd" + trailing_bytes.decode()
    )


@pytest.mark.parametrize(("encoding", "text"), [("cp949", "똠방 정말"), ("latin-1", "é\x80"), ("utf-16-be", "né")])
def test_encoding_option_accepts_python_codec_names(encoding, text):
    Path("file").write_bytes(text.encode(encoding))
    assert b"".join(read_utf8_chunks(InputFile.from_path("file"), encoding)) == text.encode()


@pytest.mark.parametrize("encoding", ["utf-9", "base64", "undefined"])
def test_unknown_encoding_is_rejected(encoding):
    Path("file").write_text("text")
    with pytest.raises(W2VError, match="--encoding must"):
        list(read_lines(InputFile.from_path("file"), encoding))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_missing_byte_order_mark_is_an_error(encoding):
    Path("file").write_bytes("text".encode(f"{encoding}-le"))
    with pytest.raises(W2VError, match="--encoding"):
        list(read_lines(InputFile.from_path("file"), encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-32", "cp1252"])
@pytest.mark.parametrize("actual_encoding", ["utf-32-le", "utf-32-be", "utf-16-le"])
def test_byte_order_mark_overrides_the_encoding_option(encoding, actual_encoding):
    Path("file").write_bytes("\ufeffcafé 😀".encode(actual_encoding))
    assert list(read_lines(InputFile.from_path("file"), encoding)) == ["café 😀"]


@pytest.mark.parametrize("content", [b"BZh9 text", bz2.compress(b"BZh9 text")])
def test_compression_is_detected_by_content_despite_the_name(content):
    Path("file.gz").write_bytes(content)
    assert list(read_lines(InputFile.from_path("file.gz"))) == ["BZh9 text"]


def test_missing_file_is_an_error():
    with pytest.raises(W2VError, match="cannot read gone: No such file"):
        list(read_lines(InputFile.from_path("gone")))


@pytest.mark.posix
def test_only_reopenable_files_have_a_path():
    os.mkfifo("pipe")
    Path("file").touch()
    paths = [InputFile.from_path(name).path for name in ("-", "pipe", "file", "missing")]
    assert paths == [None, None, Path("file"), Path("missing")]
    assert str(InputFile.from_path("-")) == "standard input"


@pytest.mark.parametrize("argument", ["-", "./-", "./-x", "data/x"])
def test_argument_round_trips_through_pickle(argument):
    assert pickle.loads(pickle.dumps(InputFile.from_path(argument))).argument == argument


def test_temporary_copy_keeps_the_display_name():
    Path("file").write_text("text")
    with copy_to_temporary_file(InputFile.from_path("file")) as copy:
        assert (str(copy), list(read_lines(copy))) == ("file", ["text"])
    assert not copy.path.exists()
