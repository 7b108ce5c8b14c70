"""The compiled tokenizers, which implement the rules in `w2v.tokenization` on chunks of UTF-8.

`words` is `space` with two more steps: separators are replaced by spaces first, and tokens are normalized afterwards.
"""

import threading

import numpy as np

from w2v.corpus.id_stream import LINE_START
from w2v.corpus.tokens.file_ranges import FileRange
from w2v.corpus.tokens.hash_table import (
    CELL_BYTES,
    MISSING_ID,
    TableArrays,
    TokenHashTable,
    UInt32Array,
    hash_tokens,
    intern_tokens,
)
from w2v.corpus.tokens.separators import (
    APOSTROPHE,
    KEEP,
    LINE_FEED,
    SPACE,
    UNDERSCORE,
    SeparatorMasker,
    get_separator_masker,
)
from w2v.corpus.tokens.string_array import PADDING_BYTES, StringArray, copy_with_padding
from w2v.jit.byte_intrinsics import BLOCK_BYTES, count_set_bits, count_trailing_zeros, match_byte_range
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int64Array, UInt8Array
from w2v.tokenization import MAX_TOKEN_BYTES, is_normalized, normalize_tokens

TAB, CARRIAGE_RETURN = b"\t\r"
NORMALIZATION_BATCH_BYTES = 1 << 20  # The Python strings take several times as much memory.
BATCH_TOKENS = 1 << 10  # Their spans fit in the L1 cache, which leaves the L2 cache to the hash table.
OUTPUT_PADDING = 2 * BLOCK_BYTES  # Elements that one block may add to an output of `_split_on_whitespace`.


@kernel
def _split_on_whitespace(
    text: UInt8Array, start_offset: int, spans: Int64Array, line_starts: Int64Array
) -> tuple[int, int, int]:
    """Find the raw tokens from `start_offset` until the padded `text` ends or an output is full.

    Writes each token's start and end to `spans`, and the index of the token after each line feed to `line_starts`.
    Returns the token count, the line count, and the offset from which to continue.
    """
    boundaries, block_offset = spans.reshape(-1), start_offset
    boundary_count, line_count, carry = 0, 0, 1  # `carry` is 1 if the byte before the block is whitespace.
    while block_offset < len(text) - BLOCK_BYTES and max(boundary_count, line_count) + OUTPUT_PADDING <= len(
        boundaries
    ):
        whitespace_mask = match_byte_range(text, block_offset, TAB, CARRIAGE_RETURN)
        whitespace_mask |= match_byte_range(text, block_offset, SPACE, SPACE)
        boundary_mask = whitespace_mask ^ (whitespace_mask << 1 | carry)
        carry = whitespace_mask >> 63 & 1
        line_feed_mask = match_byte_range(text, block_offset, LINE_FEED, LINE_FEED)
        while line_feed_mask:
            preceding_mask = line_feed_mask ^ (line_feed_mask - 1)
            line_starts[line_count] = (boundary_count + count_set_bits(boundary_mask & preceding_mask)) >> 1
            line_count += 1
            line_feed_mask &= line_feed_mask - 1
        index = boundary_count
        boundary_count += count_set_bits(boundary_mask)
        while index < boundary_count:
            for _ in range(32):  # The excess writes cost less than a branch misprediction.
                boundaries[np.uint64(index)] = block_offset + count_trailing_zeros(boundary_mask)
                boundary_mask &= boundary_mask - 1
                index += 1
        block_offset += BLOCK_BYTES
    return boundary_count >> 1, line_count, boundaries[boundary_count - 1] if boundary_count & 1 else block_offset


@kernel
def _count_text(
    text: UInt8Array,
    offset: int,
    ids: UInt32Array,
    id_count: int,
    table: TableArrays,
    cell_count: int,
    buffers: tuple[Int64Array, Int64Array, UInt32Array, Int64Array],
) -> tuple[int, int, int]:
    """Count the tokens of `text` from `offset`, and write their ids from `ids[id_count]`, whose LINE_START is kept.

    Stops early if `table` must grow. Returns the new `offset`, `id_count` and `cell_count`.
    """
    spans, line_starts, hashes, unit_weights = buffers
    # Literal arguments would compile `intern_tokens` a second time.
    max_token_bytes, should_add = int(np.int64(MAX_TOKEN_BYTES)), bool(np.bool_(True))
    while offset < len(text) - BLOCK_BYTES:
        token_count, line_count, next_offset = _split_on_whitespace(text, offset, spans, line_starts)
        max_bytes = min(next_offset - offset, token_count * max_token_bytes)
        if cell_count + token_count + max_bytes // CELL_BYTES > len(table[-1]):
            break
        batch_spans, batch_ids, line_start = spans[:token_count], ids[id_count:], ids[id_count]
        hash_tokens(text, batch_spans, hashes)
        _, cell_count = intern_tokens(
            text, batch_spans, hashes, unit_weights, batch_ids, table, cell_count, max_token_bytes, should_add
        )
        batch_ids[token_count] = MISSING_ID
        batch_ids[0] |= line_start
        for line_index in range(line_count):
            batch_ids[line_starts[line_index]] |= LINE_START
        offset, id_count = next_offset, id_count + token_count
    return offset, id_count, cell_count


def _allocate_outputs(token_capacity: int) -> tuple[Int64Array, Int64Array]:
    """Return the `spans` and `line_starts` of `_split_on_whitespace`."""
    row_count = token_capacity + OUTPUT_PADDING // 2 + 1
    return np.empty((row_count, 2), np.int64), np.empty(2 * row_count, np.int64)


_unnormalized_masker = SeparatorMasker(lambda character: KEEP if is_normalized(character) else SPACE)


class Scanner(threading.local):
    """Splits chunks by the rules of `tokenizer`, with reusable output buffers for each thread."""

    def __init__(self, tokenizer: str) -> None:
        self._masker = None if tokenizer == "space" else get_separator_masker(tokenizer)
        self._chunk_outputs = spans, line_starts = _allocate_outputs(BATCH_TOKENS)
        self._batch_buffers = (spans, line_starts, np.empty(len(spans), np.uint32), np.empty(0, np.int64))

    def _load_text(self, chunk: bytes | FileRange) -> UInt8Array:
        text = copy_with_padding(chunk) if isinstance(chunk, bytes) else chunk.read_padded_text()
        if self._masker:
            self._masker.mask_text(text)
        return text

    def split_chunk(self, chunk: bytes | FileRange) -> tuple[StringArray, Int64Array]:
        """See `Splitter.split_chunk`. The result is valid until the same thread's next call."""
        text = self._load_text(chunk)
        if 2 * len(self._chunk_outputs[0]) < len(text) + OUTPUT_PADDING:
            self._chunk_outputs = _allocate_outputs(len(text) * 9 // 16)
        spans, line_starts = self._chunk_outputs
        token_count, line_count, _ = _split_on_whitespace(text, 0, spans, line_starts)
        return StringArray(text, spans[:token_count]), line_starts[:line_count]

    def count_chunk(self, chunk: bytes | FileRange, table: TokenHashTable) -> UInt32Array:
        """See `Splitter.count_chunk`. One kernel does all steps, so that threads seldom wait for the GIL."""
        text = self._load_text(chunk)
        ids, offset, id_count = np.empty(len(text) // 2, np.uint32), 0, 0
        ids[0] = MISSING_ID
        while True:
            offset, id_count, table.cell_count = _count_text(
                text, offset, ids, id_count, table.arrays, table.cell_count, self._batch_buffers
            )
            if offset >= len(text) - BLOCK_BYTES:
                return ids[: id_count + 1]
            table.grow_arrays()


def normalize_token_array(raw_tokens: StringArray, tokenizer: str) -> StringArray:
    """Apply `normalize_tokens` for `tokenizer` to the scanner's `raw_tokens`. Some may become empty, and some equal."""
    tokens = raw_tokens.pack(b"\n")
    if not len(tokens):
        return tokens
    masked_text = copy_with_padding(tokens.unpadded_buffer.data)
    _unnormalized_masker.mask_text(masked_text)  # Python holds the GIL, so it gets only the tokens that may change.
    may_change = np.logical_or.reduceat(masked_text[:-PADDING_BYTES] == SPACE, tokens.spans[:, 0])
    for edge_bytes in (tokens.buffer[tokens.spans[:, 0]], tokens.buffer[tokens.spans[:, 1] - 1]):
        may_change |= (edge_bytes == APOSTROPHE) | (edge_bytes == UNDERSCORE)
    if not may_change.any():
        return tokens
    spans = tokens[may_change].spans
    batches = np.split(spans, np.flatnonzero(np.diff(spans[:, 0] // NORMALIZATION_BATCH_BYTES)) + 1)
    texts = (StringArray(tokens.buffer, batch).to_bytes(b"\n").decode() for batch in batches)
    normalized_text = b"".join(normalize_tokens(text, tokenizer).encode() for text in texts)
    normalized = StringArray.from_terminated_bytes(normalized_text, b"\n")
    tokens.spans[may_change] = normalized.spans + len(tokens.buffer)
    return StringArray(np.concatenate([tokens.buffer, normalized.buffer]), tokens.spans)
