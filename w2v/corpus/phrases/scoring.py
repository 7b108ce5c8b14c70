"""Finds phrases: token pairs that occur much more often than their unigram counts predict.

Tokens and pairs are counted together, as text, with `_` inside a pair. So `new_york` `city` and `new` `york_city`
share one count, as they will share one token.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from w2v.corpus.phrases.joining import Connectors, OverlappingChunk, join_phrases, make_pairs
from w2v.corpus.tokens.external_counter import ExternalCounter, Partition
from w2v.corpus.tokens.separators import UNDERSCORE
from w2v.corpus.tokens.string_array import StringArray
from w2v.files.scratch import SpillFile
from w2v.model.arrays import Int64Array
from w2v.model.vocabulary import WORD_TERMINATOR
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

type PhraseScores = dict[tuple[str, ...], float]


def learn_phrases(
    text: Iterable[bytes], connectors: Connectors, scoring: str, threshold: float, settings: Settings
) -> tuple[PhraseScores, Iterator[bytes]]:
    """Run one pass over the tokenized `text`, which is buffered in a scratch file.

    Returns the phrases whose `scoring` ("classic" or "npmi") exceeds `threshold`, by descending score, and the text
    with them joined.
    """
    spill_file = SpillFile(settings.scratch)
    locations: list[tuple[int, int]] = []

    def spill_chunks() -> Iterator[bytes]:
        for chunk in text:
            locations.append((spill_file.append(np.frombuffer(chunk, np.uint8)), len(chunk)))
            yield chunk

    def reread_chunks() -> Iterator[bytes]:
        with closing(spill_file):
            yield from (spill_file.read(offset, size, np.uint8).tobytes() for offset, size in locations)

    phrases = _find_phrases(spill_chunks(), connectors, scoring, threshold, settings)
    return phrases, join_phrases(reread_chunks(), phrases, connectors, settings.thread_count)


def _find_phrases(
    text: Iterable[bytes], connectors: Connectors, scoring: str, threshold: float, settings: Settings
) -> PhraseScores:
    with closing(ExternalCounter(settings)) as counter:
        token_count = _count_tokens_and_pairs(text, connectors, counter)
        empty_partition = Partition(StringArray.from_terminated_bytes(b""), np.empty(0, np.int64), 0)
        partitions = [empty_partition, *counter.merge_partitions(settings.min_count)]
        candidates = StringArray.concatenate([partition.tokens for partition in partitions]).pack()
        candidate_indices, left_ends, right_starts = _enumerate_splits(candidates, connectors)
        left_starts, right_ends = candidates.spans[candidate_indices].T
        offsets = np.stack([left_starts, left_ends, right_starts, right_ends], 1)
        side_counts = counter.get_counts(StringArray(candidates.buffer, offsets.reshape(-1, 2))).reshape(-1, 2)

    is_valid = (side_counts > 0).all(axis=1)
    offsets, (left_counts, right_counts) = offsets[is_valid], side_counts[is_valid].T
    pair_counts = np.concatenate([partition.counts for partition in partitions])[candidate_indices[is_valid]]
    if scoring == "classic":
        distinct_count = sum(partition.distinct_count for partition in partitions)
        scores = (pair_counts - settings.min_count) / (left_counts.astype(float) * right_counts) * distinct_count
    else:
        probabilities = pair_counts / token_count
        independent_probabilities = left_counts / token_count * (right_counts / token_count)
        scores = np.log(probabilities / independent_probabilities) / -np.log(probabilities)

    data, is_phrase, phrases = candidates.buffer.tobytes(), scores > threshold, {}
    for (start, left_end, right_start, end), score in zip(offsets[is_phrase].tolist(), scores[is_phrase], strict=True):
        inner_tokens = data[left_end:right_start].decode().split("_")[1:-1]
        phrases[data[start:left_end].decode(), *inner_tokens, data[right_start:end].decode()] = float(score)
    return dict(sorted(phrases.items(), key=lambda item: (-item[1], item[0])))


def _count_tokens_and_pairs(text: Iterable[bytes], connectors: Connectors, counter: ExternalCounter) -> int:
    """Add the content tokens and their adjacent pairs to `counter`. Returns the number of tokens of any kind."""

    def count_chunk(chunk: OverlappingChunk) -> int:
        repeated_count = chunk.data.count(WORD_TERMINATOR, 0, chunk.start_overlap)
        tokens = StringArray.from_terminated_bytes(chunk.data)
        _, content_tokens = connectors.find_content_tokens(tokens)
        is_word = content_tokens.lengths > 0
        start = min(repeated_count, 1)  # An overlap has one content token, which the previous chunk counted.
        with counter.acquire_table() as (table, _):
            table.add(content_tokens[start:][is_word[start:]])
            table.add(make_pairs(content_tokens, UNDERSCORE)[is_word[:-1] & is_word[1:]])
        return int(np.count_nonzero(tokens.lengths)) - repeated_count

    token_count = sum(map_in_threads(count_chunk, connectors.overlap_chunks(text), counter.thread_count))
    counter.finish_counting()
    return token_count


def _enumerate_splits(candidates: StringArray, connectors: Connectors) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Find every way to split the packed `candidates` into a left token, zero or more connectors and a right token.

    Returns each split's candidate index, the end offset of its left token, and the start offset of its right token.
    """
    separator_offsets = np.flatnonzero(candidates.unpadded_buffer == UNDERSCORE)
    candidate_indices = np.searchsorted(candidates.spans[:, 1], separator_offsets)
    inner_separators = np.flatnonzero(candidate_indices[1:] == candidate_indices[:-1])  # All but each candidate's last.
    inner_spans = np.stack([separator_offsets[inner_separators] + 1, separator_offsets[inner_separators + 1]], 1)
    inner_tokens = StringArray(candidates.buffer, inner_spans)
    precedes_connector = np.zeros(len(separator_offsets), bool)
    precedes_connector[inner_separators] = connectors.token_index.find_indices(inner_tokens) >= 0
    # Element n of each list describes the splits that have n connectors.
    first_separators, last_separators = [np.arange(len(separator_offsets))], [np.arange(len(separator_offsets))]
    while (can_extend := precedes_connector[last_separators[-1]]).any():
        first_separators.append(first_separators[-1][can_extend])
        last_separators.append(last_separators[-1][can_extend] + 1)
    first, last = np.concatenate(first_separators), np.concatenate(last_separators)
    return candidate_indices[first], separator_offsets[first], separator_offsets[last] + 1
