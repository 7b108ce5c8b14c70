import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_reader import patch_buffer_sizes, read_token_lists, write_file

from w2v import W2VError
from w2v.files.input import InputFile
from w2v.files.json_arrays import read_json_array


@given(
    st.lists(st.text() | st.integers() | st.lists(st.text()), min_size=1),
    st.sampled_from([None, 2]),
    st.integers(3, 50),
)
def test_elements_are_those_of_json_loads(elements, indent, read_size):
    file = InputFile.from_path(write_file("a.json", json.dumps(elements, indent=indent) + "\n"))
    with patch_buffer_sizes(read_size):
        assert list(read_json_array(file, "utf-8", "strict")) == elements


@pytest.mark.parametrize("text", ['["a", "b"', '["a", "b', '["a" "b"]', '["a"]\n["b"]'])
def test_malformed_array_is_an_error(text):
    with pytest.raises(W2VError, match="not a valid JSON array"):
        read_token_lists(write_file("a.json", text))


def test_array_is_read_as_strings_or_token_lists():
    assert read_token_lists(write_file("a.json", json.dumps(["Café\tnoir", None, "x"]))) == [["café", "noir"], ["x"]]
    assert read_token_lists(write_file("a.json", json.dumps([["New York", "C++"]]))) == [["New York", "C++"]]
    with pytest.raises(W2VError, match="--column"):
        read_token_lists(write_file("a.json", json.dumps([{"text": "a b"}])))
