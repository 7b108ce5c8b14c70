"""Train on random small corpora and settings with bounds checks enabled: python fuzz_training.py CASE_COUNT"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import w2v
from w2v.settings.losses import LOSS_SPECS

OPTION_VALUES = {
    "loss": list(LOSS_SPECS),
    "arch": ["skipgram", "cbow"],
    "subwords": [None, "1-3"],
    "direction": ["both", "ahead"],
    "window": [1, 2, 5, 13, 200],
    "negatives": [1, 5, 1000],
    "dim": [1, 16, 33],
    "sample": [0, 0.01],
    "threads": [1, 3],
    "seed": [None, 1],
}


def run_case(case_index, directory):
    generator = np.random.default_rng(case_index)
    vocabulary_size, max_line_length = generator.choice([2, 7, 300]), generator.choice([2, 9, 3000])
    corpus = [["w0", "w1"] * 20]
    for _ in range(5):
        word_ids = generator.zipf(1.3, generator.integers(1, max_line_length + 1)) % vocabulary_size
        corpus.append([f"w{word_id}" for word_id in word_ids])
    options = {name: values[generator.integers(len(values))] for name, values in OPTION_VALUES.items()}
    if case_index % 5 == 1:
        options |= {"format": "baskets", "subwords": None, "direction": "both"}
    elif case_index % 5 == 2:
        events = [f"{group},{item},{generator.random()}" for group, line in enumerate(corpus) for item in line]
        corpus = Path(directory) / "events.csv"
        corpus.write_text("t,g,i,w\n" + "".join(f"{timestamp},{event}\n" for timestamp, event in enumerate(events)))
        options |= {"format": "events", "group": "g", "item": "i", "time": "t", "weight": "w", "subwords": None}
    try:
        if case_index % 5 == 3:
            options["init"] = w2v.train([["x", "w1", "y"] * 99], epochs=1, lr=1e-4, **options | {"sample": 0})
        model = w2v.train(corpus, min_count=1, epochs=2, lr=0.01, **options)
    except w2v.W2VError as error:
        assert "subsampling left no pairs" in str(error), (case_index, options, error)
    else:
        assert np.isfinite(model.vectors).all(), (case_index, options)


with tempfile.TemporaryDirectory() as temporary_directory:
    for index in range(int(sys.argv[1])):
        run_case(index, temporary_directory)
