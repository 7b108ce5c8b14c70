"""Decides whether the quotes of a delimited file are CSV quoting, or are part of its values."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from w2v.errors import W2VError
from w2v.files.delimited import UNIT_SEPARATOR
from w2v.files.scratch import SpillFile
from w2v.model.arrays import Int64Array, UInt8Array

ALWAYS_QUOTED_DELIMITERS = (",", ";")  # They are common in values, so every writer quotes.
LINE_FEED, QUOTE = b'\n"'


def resolve_quoting(
    chunks: Iterable[bytes], delimiter: str, width: int | None, scratch_directory: str | None
) -> Iterator[tuple[bytes, bool]]:
    """Yield each of the line-aligned `chunks`, and whether to parse its quotes.

    Many writers of tab-separated files never quote. A file is unquoted if a value starts with a quote without being a
    well-formed quoted value, and every line has `width` fields. The chunks from the first quote on are spooled to
    `scratch_directory` until that is known. Without a `width`, this applies only to tabs.
    """
    iterator = iter(chunks)
    may_be_unquoted = delimiter == "\t" if width is None else delimiter not in ALWAYS_QUOTED_DELIMITERS
    for chunk in iterator:
        if not may_be_unquoted or b'"' not in chunk:
            yield chunk, True
            continue
        with closing(SpillFile(scratch_directory)) as spool:
            locations, has_stray_quote = [], False
            while chunk and (may_be_unquoted := width is None or has_uniform_width(chunk, delimiter, width)):
                has_stray_quote = has_stray_quote or _has_stray_quote(chunk, delimiter)
                locations.append((spool.append(np.frombuffer(chunk, np.uint8)), len(chunk)))
                chunk = next(iterator, b"")
            for offset, size in locations:
                yield spool.read(offset, size, np.uint8).tobytes(), not (may_be_unquoted and has_stray_quote)
        if chunk:
            yield chunk, True


def has_uniform_width(chunk: bytes, delimiter: str, width: int) -> bool:
    """Return whether each non-blank line of `chunk` has `width` fields when quotes are ignored."""
    text, field_ends = _find_field_ends(chunk, delimiter)
    last_fields = np.flatnonzero(text[field_ends] == LINE_FEED)
    boundaries = np.append(0, field_ends[last_fields])
    other_lines = np.flatnonzero(np.diff(last_fields, prepend=-1) != width)
    return not any(text[boundaries[line] : boundaries[line + 1]].tobytes().strip() for line in other_lines)


def make_quote_error(location: str) -> W2VError:
    """Return the error for malformed quoting at `location`."""
    return W2VError(f'{location} has a stray quote: quote the whole value, and escape quotes inside it as ""')


def _find_field_ends(chunk: bytes, delimiter: str) -> tuple[UInt8Array, Int64Array]:
    text = np.frombuffer(chunk.replace(delimiter.encode(), UNIT_SEPARATOR.encode()), np.uint8)
    return text, np.flatnonzero((text == ord(UNIT_SEPARATOR)) | (text == LINE_FEED))


def _has_stray_quote(chunk: bytes, delimiter: str) -> bool:
    text, ends = _find_field_ends(chunk, delimiter)
    starts = np.append(0, ends[:-1] + 1)
    is_quoted = text[starts] == QUOTE
    starts, ends = starts[is_quoted], ends[is_quoted]
    if not len(starts) or ((ends - starts < 2) | (text[ends - 1] != QUOTE)).any():
        return bool(len(starts))
    is_inner_quote = text == QUOTE
    is_inner_quote[starts] = is_inner_quote[ends - 1] = False
    offsets = np.flatnonzero(is_inner_quote)
    offsets = offsets[np.searchsorted(starts, offsets) > np.searchsorted(ends, offsets)]  # Those in quoted values.
    return not np.array_equal(offsets[::2] + 1, offsets[1::2])
