import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import REPOSITORY_ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_reader import (
    TEXT_STRATEGY,
    assert_corpus_matches,
    count_corpus,
    decode_ids,
    patch_buffer_sizes,
    tokenize_lines,
    write_file,
)

from w2v import W2VError
from w2v.model.vocabulary import Vocabulary


@pytest.mark.slow
@settings(max_examples=200)
@given(
    TEXT_STRATEGY,
    st.sampled_from(["words", "cased", "space", r"lower-regex:^a|\w+( \w)?"]),
    st.tuples(st.integers(3, 300), st.integers(1, 3000), st.integers(2, 30), st.integers(1, 3000)),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(2, 30),
)
def test_result_is_independent_of_buffer_sizes_and_threads(text, tokenizer, sizes, threads, min_count, max_vocab):
    with patch_buffer_sizes(*sizes):
        counted = count_corpus(write_file("corpus", text), tokenizer=tokenizer, threads=threads)
        assert_corpus_matches(counted, tokenize_lines(text, tokenizer), min_count, max_vocab)


@pytest.mark.slow
@pytest.mark.parametrize("length", [3, 10**6], ids=["short lines", "one line"])
def test_counts_are_exact_after_spilling(length):
    ranks = np.random.default_rng(0).zipf(1.1, 400_000).tolist()
    tokens = [f"w{rank}" if rank % 3 else f"Long-Ünïcode-word-{rank}" for rank in ranks]
    lines = [tokens[start : start + length] for start in range(0, len(tokens), length)]
    counted = count_corpus(write_file("corpus", "\n".join(map(" ".join, lines))), tokenizer="space", memory="64M")
    assert len(counted.counter.spilled_tables) > 2
    assert_corpus_matches(counted, lines, min_count=2)


def test_encoding_with_an_external_vocabulary():
    counted, vocabulary = (
        count_corpus(["x a b", "x x", "b c"]),
        Vocabulary.from_words(["c", "", "z" * 70_000, "gone", "b"]),
    )
    assert counted.get_counts(vocabulary).tolist() == [1, 0, 0, 0, 2]
    assert decode_ids(counted.encode_ids(vocabulary), vocabulary) == [["b"], ["b", "c"]]


def test_scratch_files_are_anonymous_and_disk_full_is_reported(monkeypatch):
    Path("scratch").mkdir()
    counted = count_corpus(["a b", "c d"], scratch="scratch")
    assert counted.token_count == 4 and not list(Path("scratch").iterdir())

    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", raise_disk_full)
    with pytest.raises(W2VError, match=r"scratch files in scratch: No space left.*--scratch"):
        count_corpus(["a b", "c d"], scratch="scratch")


@pytest.mark.slow
def test_fuzzer_passes_with_bounds_checks():
    subprocess.run([sys.executable, REPOSITORY_ROOT / "tests" / "fuzz_reading.py", "25"], check=True)
