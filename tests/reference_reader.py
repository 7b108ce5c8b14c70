"""A pure-Python reference implementation of the text reader, and helpers that compare the two."""

import re
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from hypothesis import strategies as st

from w2v.corpus.id_stream import ID_MASK, LINE_START
from w2v.corpus.readers import read_corpus
from w2v.corpus.source import resolve_source
from w2v.settings import Settings
from w2v.tokenization import tokenize

EDGE_CASE_STRINGS = [
    *("a", "b", "A", "é", "e\u0301", "\u0301", "İ", "Σ", "ß", "한", "\u1112\u1161\u11ab", "कि", "𐐀", "7", "x" * 15),
    *(" ", " ", " ", "\n", "\r", "\r\n", "\t", "\xa0", "\u2028", "\x85", "\x1c", ",", "—", "😀"),
    *("'", "’", "_", "\xad", "\u200d", "\ufe0f", "y" * 499, "é" * 250),
    *("·", '"', "א", "״", "׳", "‘", "\u0307"),
]
TEXT_STRATEGY = st.lists(
    st.sampled_from(EDGE_CASE_STRINGS) | st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=120
).map("".join)


def write_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def tokenize_lines(text, tokenizer):
    line_ending = "\r\n|[\r\n\x85\u2028\u2029]" if tokenizer in ("words", "cased") else "\r\n|[\r\n]"
    return [tokenize(line, tokenizer) for line in re.split(line_ending, text)]


def count_corpus(corpus, **options):
    return read_corpus(resolve_source(corpus), Settings.from_options(**options))


def decode_ids(stream, vocabulary):
    lines = []
    for token_id in stream.ids.tolist():
        if token_id & LINE_START:
            lines.append([])
        lines[-1].append(vocabulary.words[token_id & ID_MASK])
    return lines


def read_token_lists(corpus, **options):
    counted = count_corpus(corpus, **options)
    vocabulary = counted.build_vocabulary(1, 10**6)
    return decode_ids(counted.encode_ids(vocabulary), vocabulary)


def assert_corpus_matches(counted, lines, min_count=1, max_vocab=10**6):
    """Check the token count, vocabulary, counts and ids of `counted` against the token lists `lines`."""
    counts = Counter(word for line in lines for word in line)
    frequent_items = [item for item in counts.items() if item[1] >= min_count]
    expected_items = sorted(frequent_items, key=lambda item: (-item[1], item[0].encode()))[:max_vocab]
    vocabulary = counted.build_vocabulary(min_count, max_vocab)
    assert counted.token_count == counts.total()
    assert list(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True)) == expected_items
    assert counted.get_counts(vocabulary).tolist() == vocabulary.counts.tolist()
    known_words = set(vocabulary.words)
    expected_lines = ([word for word in line if word in known_words] for line in lines)
    assert decode_ids(counted.encode_ids(vocabulary), vocabulary) == list(filter(None, expected_lines))


@contextmanager
def patch_buffer_sizes(read_size=3, chunk_bytes=7, table_cells=5, range_bytes=11):
    """Shrink the buffers and hash tables, so that a few tokens cross every boundary."""
    sizes = {
        "files.input.READ_SIZE": read_size,
        "corpus.tokens.chunking.CHUNK_BYTES": chunk_bytes,
        "corpus.tokens.external_counter.MAX_TABLE_CELLS": table_cells,
        "corpus.tokens.external_counter.MERGE_BATCH_CELLS": 4 * table_cells,
        "corpus.readers.text.MAX_RANGE_BYTES": range_bytes,
        "corpus.readers.text.TOKEN_BATCH_SIZE": chunk_bytes,
        "corpus.tokens.scanner.BATCH_TOKENS": table_cells,
        "corpus.tokens.scanner.NORMALIZATION_BATCH_BYTES": chunk_bytes,
    }
    with ExitStack() as stack:
        for name, size in sizes.items():
            stack.enter_context(patch(f"w2v.{name}", size))
        yield
