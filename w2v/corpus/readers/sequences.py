"""The reader of `--format sequences`: one ordered sequence of exact items per line, separated by whitespace."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from w2v.corpus.readers.baskets import split_delimited_lines
from w2v.corpus.readers.counted_items import CountedItems
from w2v.corpus.readers.item_lines import ItemLines, LineLoader, iter_list_loaders, read_item_lines, sample_lines
from w2v.corpus.source import FileSource, IterableSource, Source, TableSource
from w2v.corpus.tokens.scanner import Scanner
from w2v.errors import W2VError
from w2v.files.input import InputFile
from w2v.files.line_chunks import align_to_lines, read_line_chunks
from w2v.settings import Settings

logger = logging.getLogger("w2v")


def read_sequences(
    source: Source | None, settings: Settings, *, test_source: Source | None = None, keep_group_names: bool = False
) -> CountedItems:
    """Read sequences from files, strings, lists or a two-dimensional array, with the parameters of `read_items`.

    Raises W2VError for malformed input, or if no sequence has two items.
    """
    hint = "no sequence has two items: write one per line, with spaces or tabs between items, or pass --delimiter"
    return read_item_lines(
        _iter_loaders, source, test_source, settings, keep_group_names=keep_group_names, format_hint=hint
    )


def _iter_loaders(source: Source, settings: Settings) -> Iterator[LineLoader]:
    match source:
        case FileSource(files) if settings.delimiter:
            return chain.from_iterable(split_delimited_lines(file, settings) for file in files)
        case FileSource(files):
            chunks: Iterable[bytes] = chain.from_iterable(_read_file(file, settings) for file in files)
        case IterableSource(lines):
            iterator = iter(lines)
            first_line = next(iterator, "")
            if iterator is lines or not hasattr(lines, "__len__"):
                lines = chain([first_line], iterator)
            if not isinstance(first_line, str):
                return iter_list_loaders(lines, "sequence")
            chunks = align_to_lines(map(_encode_line, lines))
        case TableSource():
            raise W2VError("a table has one row per item: use --format events with --group, --item and --time")
    scanner = Scanner("space")
    return (partial(_split_chunk, scanner, chunk) for chunk in chunks)


def _read_file(file: InputFile, settings: Settings) -> Iterator[bytes]:
    """Yield the chunks of `file`. Raises W2VError if commas, and not only whitespace, separate its items."""
    chunks = read_line_chunks(file, settings.encoding, settings.encoding_errors)
    first_chunk = next(chunks, b"\n")
    lines = sample_lines(first_chunk, file.display_name)
    for delimiter in ",;|":
        if sum(f"{delimiter} " in line for line in lines) > len(lines) / 2:
            raise W2VError(f"{file} has {delimiter!r} before its spaces: pass --delimiter {delimiter!r}, or space")
    if sum("\t" in line and " " in line for line in lines) > len(lines) / 2:
        logger.warning(f"Splitting {file} at both tabs and spaces. If item names have spaces, pass --delimiter tab.")
    yield first_chunk
    yield from chunks


def _split_chunk(scanner: Scanner, chunk: bytes) -> ItemLines:
    return ItemLines(*scanner.split_chunk(chunk))


def _encode_line(line: str) -> bytes:
    try:
        return str.encode(line).removesuffix(b"\n") + b"\n"
    except TypeError, UnicodeEncodeError:
        raise W2VError(f"the sequence {line!r:.60} is not valid text: pass only strings, or only lists") from None
