import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_reader import patch_buffer_sizes, read_token_lists, write_file

from w2v import W2VError
from w2v.corpus.tokens.file_ranges import FileRange, PlainFile
from w2v.files.input import InputFile

BOUNDARY_BYTES = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


@given(st.lists(st.sampled_from(BOUNDARY_BYTES), min_size=1, max_size=4).map(bytes), st.sampled_from([0, 70]))
def test_validation_agrees_with_the_python_decoder(sequence, offset):
    data = b"a" * offset + sequence
    plain_file = PlainFile(InputFile.from_path(write_file("corpus", data)), "replace")
    text = FileRange(plain_file, 0, len(data)).read_padded_text()
    assert text.tobytes().strip(b" ") == data.decode(errors="replace").encode() + b"\n"


def test_first_invalid_byte_is_located():
    write_file("corpus", b"\xef\xbb\xbf" + b"one two\r\n" * 50 + b"caf\xe9 noir\n" * 50)
    with patch_buffer_sizes(), pytest.raises(W2VError, match=r"line 51 \(byte 457\), after '.*caf'"):
        read_token_lists("corpus", threads=4)


def test_ranges_and_streamed_files_keep_their_order():
    names = [write_file("a", "x"), write_file("b", "\ufeffone two\rthree four"), write_file("c", "y z")]
    with patch_buffer_sizes():
        assert read_token_lists(names, tokenizer="space") == [["x"], ["one", "two"], ["three", "four"], ["y", "z"]]
