"""The `CountedCorpus` of a text: its counts, and its tokens under provisional ids until the vocabulary is known."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from w2v.corpus.id_stream import ID_MASK, LINE_START, IdStream
from w2v.corpus.tokens.chunking import TextChunks
from w2v.corpus.tokens.external_counter import ExternalCounter, SpilledTable
from w2v.corpus.tokens.file_ranges import FileRange
from w2v.corpus.tokens.hash_table import TokenIndex, UInt32Array
from w2v.corpus.tokens.string_array import StringArray
from w2v.files.scratch import SpillFile, translate_scratch_errors
from w2v.jit.compiler import kernel
from w2v.model.arrays import Int32Array, Int64Array
from w2v.model.vocabulary import Vocabulary
from w2v.settings import Settings
from w2v.system.threads import map_in_threads
from w2v.tokenization import MAX_TOKEN_BYTES

logger = logging.getLogger("w2v")


@kernel
def remap_ids(ids: UInt32Array, id_map: Int32Array) -> tuple[int, bool]:
    """Map `ids` through `id_map` in place, dropping those that map to -1.

    A dropped id passes its LINE_START flag to the next one. Returns the number kept, and whether a flag is pending.
    """
    kept_count, line_start = 0, np.int64(0)
    for index in range(len(ids)):
        provisional_id = np.int64(ids[index])
        row = np.int64(id_map[provisional_id & ID_MASK])
        line_start |= provisional_id & LINE_START
        ids[np.uint64(kept_count)] = row | line_start
        dropped_mask = row >> 63  # -1 or 0. A branch here would often be mispredicted.
        kept_count += int(1 + dropped_mask)
        line_start &= dropped_mask
    return kept_count, bool(line_start)


def log_skipped_tokens(skipped_count: int) -> None:
    """Log a warning that `skipped_count` overlong tokens were skipped, unless it is zero."""
    if skipped_count:
        noun = "token" if skipped_count == 1 else "tokens"
        logger.warning(f"Skipped {skipped_count:,} {noun} longer than {MAX_TOKEN_BYTES:,} bytes.")


@dataclass(frozen=True, slots=True)
class _StoredChunk:
    """The location of a chunk's provisional ids, and the table that assigned them."""

    table: SpilledTable
    offset: int
    id_count: int


class CountedText:
    """Tokenizes and counts `chunks` on construction, within the threads and memory that `settings` allows."""

    def __init__(self, chunks: TextChunks, settings: Settings) -> None:
        self.counter = ExternalCounter(settings, chunks.normalize_tokens)
        self.has_exact_tokens = chunks.has_exact_tokens
        self._scratch_directory = settings.scratch
        self._ids_file = SpillFile(settings.scratch)

        def count_chunk(chunk: bytes | FileRange) -> tuple[SpilledTable, UInt32Array]:
            with self.counter.acquire_table() as (table, spilled):
                return spilled, chunks.splitter.count_chunk(chunk, table)

        self._stored_chunks = [
            _StoredChunk(spilled, self._ids_file.append(ids), len(ids))
            for spilled, ids in map_in_threads(count_chunk, chunks, self.counter.thread_count)
        ]
        self.counter.finish_counting()
        self.token_count = sum(spilled.token_count for spilled in self.counter.spilled_tables)
        log_skipped_tokens(sum(spilled.skipped_count for spilled in self.counter.spilled_tables))

    def build_vocabulary(self, min_count: int, max_vocab: int) -> Vocabulary:
        """See `TokenCounts.build_vocabulary`."""
        return self.counter.build_vocabulary(min_count, max_vocab)

    def get_counts(self, vocabulary: Vocabulary) -> Int64Array:
        """See `TokenCounts.get_counts`."""
        return self.counter.get_counts(StringArray.from_terminated_bytes(vocabulary.packed))

    def encode_ids(self, vocabulary: Vocabulary) -> IdStream:
        """See `CountedCorpus.encode_ids`. The final ids overwrite the provisional ones, behind the read offset."""
        token_index = TokenIndex(StringArray.from_terminated_bytes(vocabulary.packed))
        thread_count = self.counter.thread_count
        last_chunks = {chunk.table: chunk for chunk in self._stored_chunks}  # In the order of each table's first chunk.
        new_id_maps = map_in_threads(
            partial(self.counter.build_id_map, token_index=token_index), last_chunks, thread_count
        )

        def attach_id_maps() -> Iterator[tuple[_StoredChunk, Int32Array]]:
            """The maps are built ahead, since a thread that stopped to build one would make all the others wait."""
            id_maps: dict[SpilledTable, Int32Array] = {}
            for chunk in self._stored_chunks:
                if chunk.table not in id_maps:
                    id_maps[chunk.table] = next(new_id_maps)
                yield chunk, id_maps.pop(chunk.table) if chunk is last_chunks[chunk.table] else id_maps[chunk.table]

        def remap_chunk(task: tuple[_StoredChunk, Int32Array]) -> tuple[UInt32Array, bool]:
            chunk, id_map = task
            ids = self._ids_file.read(chunk.offset, chunk.id_count, np.uint32)
            kept_count, ends_line = remap_ids(ids, id_map)
            return ids[:kept_count], ends_line

        self._ids_file.rewind()
        is_line_start = True
        for ids, ends_line in map_in_threads(remap_chunk, attach_id_maps(), thread_count):
            if is_line_start:
                ids[:1] |= LINE_START
            is_line_start = ends_line or (is_line_start and not len(ids))
            self._ids_file.append(ids)
        self.counter.close()
        with translate_scratch_errors(self._scratch_directory):
            return IdStream.from_files(self._ids_file.truncate())
