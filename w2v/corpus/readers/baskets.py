"""The reader of `--format baskets`: one basket per line, with items delimited and quoted as in CSV."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from string import digits

from w2v.corpus.readers.counted_items import CountedItems
from w2v.corpus.readers.item_lines import ItemLines, LineLoader, iter_list_loaders, read_item_lines, sample_lines
from w2v.corpus.source import FileSource, IterableSource, Source, TableSource
from w2v.corpus.tables.field_splitter import split_rows
from w2v.corpus.tables.quoting import resolve_quoting
from w2v.errors import W2VError
from w2v.files.delimited import split_fields
from w2v.files.input import InputFile
from w2v.files.line_chunks import read_line_chunks
from w2v.settings import Settings

MIN_HEADER_SAMPLE_LINES = 20  # In fewer lines, real items need not recur.
# Each delimiter, in order of preference, with its occurrences that are unlike punctuation in a name.
CLEAR_DELIMITERS = {"\t": r"\t", ";": r";\S", ",": r"(?<!\d),\S|,[^\d\s]", "|": r"\|"}

logger = logging.getLogger("w2v")


def read_baskets(
    source: Source | None, settings: Settings, *, test_source: Source | None = None, keep_group_names: bool = False
) -> CountedItems:
    """Read baskets from files or an iterable of lists, with the parameters of `read_items`.

    Raise `W2VError` for malformed input, or if no basket has two items.
    """
    hint = (
        "no basket has two items: write one basket per line, with commas, semicolons or tabs between items, "
        "or pass --delimiter"
    )
    return read_item_lines(
        _iter_loaders, source, test_source, settings, keep_group_names=keep_group_names, format_hint=hint
    )


def _iter_loaders(source: Source, settings: Settings) -> Iterator[LineLoader]:
    match source:
        case FileSource(files):
            return chain.from_iterable(split_delimited_lines(file, settings) for file in files)
        case IterableSource(baskets):
            return iter_list_loaders(baskets, "basket")
        case TableSource():
            raise W2VError("a table has one row per item: use --format events with --group and --item, and no --time")


def split_delimited_lines(file: InputFile, settings: Settings) -> Iterator[LineLoader]:
    """Yield the lines of `file`, split at --delimiter or a detected one. Raises W2VError for a stray quote."""
    chunks = read_line_chunks(file, settings.encoding, settings.encoding_errors)
    first_chunk, delimiter = next(chunks, b"\n"), settings.delimiter
    if directive := re.match(rb"sep=([,\t;|])(?=\n)", first_chunk):  # Excel's delimiter directive.
        first_chunk, delimiter = first_chunk[directive.end() :], delimiter or directive[1].decode()
    lines = sample_lines(first_chunk, file.display_name)
    delimiter = delimiter or _detect_delimiter(lines)
    if _starts_with_column_names(lines, delimiter):
        logger.warning(f"The first line of {file} looks like column names, but is read as items: remove it if it is.")
    quoted_chunks = resolve_quoting(chain([first_chunk], chunks), delimiter, None, settings.scratch)
    for rows in split_rows(quoted_chunks, delimiter, file.display_name, skip_initial_space=True):
        yield partial(ItemLines, rows.fields, rows.row_ends)


def _starts_with_column_names(lines: list[str], delimiter: str) -> bool:
    """Return whether the first of `lines` has no item of the others, and has numbered names or heads an event log."""
    if len(lines) < MIN_HEADER_SAMPLE_LINES:
        return False
    names, *rows = (split_fields(line, delimiter) for line in lines)
    if len(names) < 2 or len(names) < max(map(len, rows)) or not set(filter(None, names)).isdisjoint(chain(*rows)):
        return False
    prefix = names[-1].rstrip(digits)
    numbered_names = [f"{prefix}{number}" for number in range(len(names) + 1)]
    is_numbered = len(names) > 2 and names[1:] in (numbered_names[:-2], numbered_names[1:-1], numbered_names[2:])
    has_uniform_id_rows = all(len(row) == len(names) and any(map(str.isdecimal, row)) for row in rows)
    return is_numbered or (has_uniform_id_rows and not any(map(str.isdecimal, names)))


def _detect_delimiter(lines: list[str]) -> str:
    """Return a tab or semicolon that clearly separates most lines, or else the delimiter under which items recur most.

    Counting the lines that each one splits would not do, because names such as `Milch 1,5%` contain commas.
    """
    unquoted_lines = [re.sub(r'(?:^|(?<=[\t;,|])) *"(?:[^"]|"")*+"', "_", line) for line in lines]
    candidates = [delimiter for delimiter in CLEAR_DELIMITERS if any(delimiter in line for line in unquoted_lines)]
    if len(candidates) < 2:
        return next(iter(candidates), ",")
    split_line_count = sum(any(delimiter in line for delimiter in candidates) for line in unquoted_lines)
    clear_counts = {
        delimiter: sum(bool(re.search(pattern, line)) for line in unquoted_lines)
        for delimiter, pattern in CLEAR_DELIMITERS.items()
    }

    def score_delimiter(delimiter: str) -> tuple[bool, int, int]:
        count = clear_counts[delimiter]
        is_clear = delimiter in "\t;" and count > clear_counts[","] and 2 * count >= split_line_count
        distinct_items = {item for line in lines for item in split_fields(line, delimiter)}
        return is_clear, -sum(len(item) + 1 for item in distinct_items), count

    return max(candidates, key=score_delimiter)
