"""What baskets and sequences share: each line of the input is one group of items."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.holdout import is_held_out
from w2v.corpus.id_stream import LINE_START, IdStreamWriter
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, CountedItems
from w2v.corpus.readers.item_interner import ItemInterner
from w2v.corpus.source import Source
from w2v.corpus.tokens.hash_table import UInt32Array
from w2v.corpus.tokens.python_lists import encode_values, format_integers
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.files.scratch import SpillFile
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int32Array, Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

ITEM_BATCH_SIZE = 1 << 16
MAX_READER_THREADS = 4  # More would wait for the interner's lock.
SAMPLE_LINE_COUNT = 1000

_BRACKETED_LIST = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\('[^()]*\)")

logger = logging.getLogger("w2v")


class ItemLines(NamedTuple):
    """Whole lines of `items`, where `line_ends` has the index after each line's last item. Empty items are skipped."""

    items: StringArray
    line_ends: Int64Array


type LineLoader = Callable[[], ItemLines]
"""Parses one batch. It runs on a worker thread, which uses the result before it runs another."""


@kernel
def _remap_lines(
    ids: UInt32Array, line_ends: Int64Array, rows: Int32Array, last_lines: Int64Array, first_line: int
) -> tuple[UInt32Array, Int64Array]:
    """Return `ids` mapped through `rows` without those that map to -1, and the new size of each line.

    Unless `last_lines` is empty, it tracks the last line that had each row, and repeats within a line are dropped.
    """
    kept_ids, sizes = np.empty_like(ids), np.zeros_like(line_ends)
    start = kept_count = 0
    for line in range(len(line_ends)):
        for index in range(start, line_ends[line]):
            row = rows[ids[index]]
            if row < 0:
                continue
            if len(last_lines):
                if last_lines[row] == first_line + line:
                    continue
                last_lines[row] = first_line + line
            kept_ids[kept_count] = row
            kept_count += 1
            sizes[line] += 1
        start = line_ends[line]
    return kept_ids[:kept_count], sizes


def read_item_lines(
    iter_loaders: Callable[[Source, Settings], Iterable[LineLoader]],
    source: Source | None,
    test_source: Source | None,
    settings: Settings,
    *,
    keep_group_names: bool,
    format_hint: str,
) -> CountedItems:
    """Read the lines that `iter_loaders` finds in each source, with the other parameters of `read_items`.

    A line's group name is its one-based number. In unordered input, items are stripped of whitespace and count once per
    line. Raises W2VError for malformed input, and with `format_hint` if no line has two items.
    """
    is_ordered = settings.input_traits.is_ordered
    interner, spill_file = ItemInterner(), SpillFile(settings.scratch)

    def intern_batch(load_lines: LineLoader) -> tuple[int, int, int, int]:
        items, line_ends = load_lines()
        if (is_empty := items.spans[:, 0] == items.spans[:, 1]).any():
            items, line_ends = items[~is_empty], line_ends - np.searchsorted(np.flatnonzero(is_empty), line_ends)
        return spill_file.append(interner.add(items)), len(items), spill_file.append(line_ends), len(line_ends)

    thread_count = min(settings.thread_count, MAX_READER_THREADS)
    batches = [
        (is_test, *location)
        for is_test, current_source in ((False, source), (True, test_source))
        if current_source is not None
        for location in map_in_threads(intern_batch, iter_loaders(current_source, settings), thread_count)
    ]
    item_names, rows = interner.build_vocabulary(strip_whitespace=not is_ordered and settings.word_rules > 1)
    last_lines = np.full(0 if is_ordered else len(item_names), -1, np.int64)
    writer, packed_names = IdStreamWriter(settings.scratch), bytearray()
    line_count = group_count = item_count = 0
    for is_test, ids_offset, id_count, ends_offset, end_count in batches:
        ids, line_ends = spill_file.read(ids_offset, id_count, np.uint32), spill_file.read(ends_offset, end_count, int)
        ids, sizes = _remap_lines(ids, line_ends, rows, last_lines, line_count)
        if keep_group_names:
            packed_names += format_integers(line_count + 1 + np.flatnonzero(sizes)).to_bytes()
        sizes = sizes[sizes > 0]
        if is_test:
            ids |= HELD_OUT_BIT
        elif settings.holdout and is_ordered:
            ids[_select_line_tails(sizes, item_count, settings.holdout)] |= HELD_OUT_BIT
        elif settings.holdout:
            ids[np.repeat(is_held_out(group_count + np.arange(len(sizes)), settings.holdout), sizes)] |= HELD_OUT_BIT
        ids[np.cumsum(sizes) - sizes] |= LINE_START
        writer.append(ids)
        line_count, group_count, item_count = line_count + end_count, group_count + len(sizes), item_count + len(ids)
    spill_file.close()
    if not group_count or (item_count == group_count and not keep_group_names):
        raise W2VError(format_hint)
    group_names = Vocabulary(bytes(packed_names), np.zeros(group_count)) if keep_group_names else None
    return CountedItems(item_names, writer.finish_stream(), settings.scratch, group_names)


def _select_line_tails(sizes: Int64Array, start_offset: int, fraction: float) -> NDArray[np.bool_]:
    """Return a mask of the last `fraction` of each line, never its first item. Rounding errors carry across lines."""
    ends = np.cumsum(sizes)
    tail_sizes = np.diff((fraction * (start_offset + np.append(0, ends))).astype(np.int64)).clip(max=sizes - 1)
    return np.arange(sizes.sum()) >= np.repeat(ends - tail_sizes, sizes)


def sample_lines(chunk: bytes, file_name: str) -> list[str]:
    """Return the first non-blank lines of `chunk`, stripped. Raises W2VError if they are lists in brackets."""
    lines = [text for line in chunk.split(b"\n", SAMPLE_LINE_COUNT)[:-1] if (text := line.decode().strip())]
    if any("," in line for line in lines) and all(map(_BRACKETED_LIST.fullmatch, lines)):
        raise W2VError(
            f"{file_name} has lists in brackets, such as {lines[0]!r:.60}: "
            "remove the brackets and quotes, or pass parsed lists to `w2v.train`"
        )
    return lines


def iter_list_loaders(lists: Iterable[Any], noun: str) -> Iterator[LineLoader]:
    """Yield the lines of a two-dimensional array or an iterable of `lists`, each of which messages call a `noun`."""
    if type(lists) is np.ndarray and lists.ndim == 2 and lists.dtype.kind in "iu":
        row_count, width = lists.shape
        if (lists[:, -1:] < 0).any():
            logger.warning("Negative numbers are read as items. If they are padding, mask them with `numpy.ma`.")
        step = max(1, ITEM_BATCH_SIZE // max(1, width))
        for start in range(0, row_count, step):
            yield partial(_load_array, lists[start : start + step])
        return
    if hasattr(lists, "to_pylist"):  # Iterating over an Arrow array would give Arrow scalars.
        lists = lists.to_pylist()
    items, line_ends = list[Any](), list[int]()
    for line in lists:
        items += line if type(line) is list else _get_items(line, noun)
        line_ends.append(len(items))
        if len(items) + len(line_ends) >= ITEM_BATCH_SIZE:
            yield partial(_load_lists, items, line_ends)
            items, line_ends = [], []
    yield partial(_load_lists, items, line_ends)


def _get_items(line: Any, noun: str) -> Iterable[Any]:
    if isinstance(line, np.ndarray):
        if line.ndim == 1:
            return line.tolist()  # A masked value becomes None.
    elif isinstance(line, set | frozenset):  # The iteration order of strings differs between processes.
        return sorted(line, key=str)
    elif isinstance(line, Mapping):  # Iterating over a record would give its column names.
        raise W2VError(f"a {noun} is the mapping {line!r:.60}: pass its list of items, or a list of its keys")
    elif isinstance(line, Iterable):
        if not isinstance(line, str | bytes):
            return iter(line)  # `+=` would defer to the addition of a Series.
    elif not encode_values([line]).lengths.any():  # A missing value.
        return ()
    raise W2VError(f"a {noun} must be a list of items, not {line!r:.60}")


def _load_array(rows: NDArray[np.integer]) -> ItemLines:
    return ItemLines(format_integers(rows.ravel()), np.arange(1, len(rows) + 1) * rows.shape[1])


def _load_lists(items: list[Any], line_ends: list[int]) -> ItemLines:
    try:
        return ItemLines(encode_values(items), np.array(line_ends, np.int64))
    except UnicodeError as error:
        raise W2VError(f"an item is not valid Unicode text: {error}") from error
