"""Fuzz the text reader against the reference, with bounds checks: python tests/fuzz_reading.py [START_SEED] STOP"""

import logging
import os
import random
import sys
import tempfile
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Numba reads it at import time.
sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import pytest
from reference_reader import EDGE_CASE_STRINGS, assert_corpus_matches, count_corpus, patch_buffer_sizes, tokenize_lines

from w2v import Phrases, W2VError
from w2v.corpus.tokens.string_array import StringArray


def generate_bytes(rng):
    generators = [
        lambda: rng.choice(EDGE_CASE_STRINGS).encode(),
        lambda: chr(rng.randrange(1 << rng.choice([7, 11, 16, 20]))).encode(errors="ignore"),
        lambda: rng.choice(EDGE_CASE_STRINGS[:14]).encode() * rng.choice([8, 16, 17, 64, 334, 1000, 1001]),
        lambda: rng.choice([b"a ", b"\n", b"a\n"]) * rng.randrange(100),
        lambda: rng.randbytes(rng.randrange(5)),
    ]
    weights = [20, rng.choice([0, 20]), rng.choice([0, 1]), rng.choice([0, 1]), rng.choice([0, 0, 0, 2])]
    return b" " * 200 + b"".join(generate() for generate in rng.choices(generators, weights, k=rng.randrange(300)))


def check_seed(seed, path):
    rng = random.Random(seed)
    path.write_bytes(data := generate_bytes(rng))
    options = {"tokenizer": rng.choice(["words", "words", "space", "cased"]), "threads": rng.randint(1, 4)}
    text = data.decode(errors="replace")
    lines = tokenize_lines(text, options["tokenizer"])
    with patch_buffer_sizes(*(rng.randint(minimum, 1 << rng.randint(7, 14)) for minimum in (3, 1, 2, 1))):
        if text.encode() != data:
            with pytest.raises(W2VError):
                count_corpus(path, **options)
            options["encoding_errors"] = "replace"
        assert_corpus_matches(count_corpus(path, **options), lines, rng.randint(1, 3))
        _, joined = Phrases.learn_and_join(path, min_count=1, threshold=0, connectors="b", passes=2, **options)
        expected = "".join(
            " ".join(line) + "\n" for line in (lines if text.endswith(("\n", "\r")) else [*lines, []])[:-1]
        )
        assert b"".join(joined).decode().replace("_", " ") == expected.replace("_", " ")


if __name__ == "__main__":
    logging.getLogger("w2v").setLevel(logging.ERROR)
    with pytest.raises(IndexError):  # Verifies that bounds checks are enabled.
        StringArray(np.zeros(9, np.uint8), np.array([[0, 1]])).pack()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(*map(int, sys.argv[1:])):
            try:
                check_seed(seed, Path(directory) / "corpus")
            except BaseException as error:
                error.add_note(f"with seed {seed}")
                raise
