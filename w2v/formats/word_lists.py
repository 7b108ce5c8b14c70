"""Reads the file of words that accompanies a bare matrix."""

import re
from urllib.parse import unquote

from w2v.errors import W2VError
from w2v.files.input import InputFile, read_lines
from w2v.formats.escaping import escape_words
from w2v.formats.members import find_member
from w2v.formats.registry import VECTOR_FORMATS, ReadOptions

_WORD_AND_COUNT = re.compile(r"(.*)[ \t]([0-9]{1,18})")


def read_word_list(file: InputFile, format_name: str, options: ReadOptions) -> tuple[list[str], list[int] | None]:
    """Return the words of the matrix `file` of `format_name`, with the escapes of `export` decoded, and any counts.

    Raises `W2VError` if their file is missing or not in `options.encoding`.
    """
    vector_format, counts = VECTOR_FORMATS[format_name], None
    list_file = InputFile.from_literal_path(path := vector_format.get_vocabulary_path(file.display_name))
    if not path.exists() and not (list_file := find_member(list_file, lambda *_: False)):  # type: ignore[assignment]
        raise W2VError(f"{file} is a matrix without words: list them in {path}, one per row")
    words = list(read_lines(list_file, options.encoding))
    while words and not words[-1]:
        words.pop()
    if "{count}" in vector_format.vocabulary_line:
        if all(matches := list(map(_WORD_AND_COUNT.fullmatch, words))):
            words, counts = [match[1] for match in matches if match], [int(match[2]) for match in matches if match]
    elif words and "\t" in words[0]:  # The Projector's metadata has a header if it has several columns.
        words = [line.partition("\t")[0] for line in words[1:]]
    if not options.unescape:
        words = [_decode_word(word, vector_format.unsafe_pattern) if "%" in word else word for word in words]
    return words, counts


def _decode_word(word: str, unsafe_pattern: str) -> str:
    """Another tool's word, such as part of a URL, may have percent sequences that `export` would not have written."""
    decoded_word = unquote(word)
    return decoded_word if escape_words([decoded_word], unsafe_pattern, always=True) == [word] else word


def make_row_count_error(file: InputFile, format_name: str, word_count: int) -> W2VError:
    """Return the error for a matrix `file` of `format_name` that does not have `word_count` rows."""
    path = VECTOR_FORMATS[format_name].get_vocabulary_path(file.display_name)
    return W2VError(f"{file} does not have one row for each of the {word_count:,} words in {path}: export both again")
