"""The tasks that use w2v's Python API: w2v_jobs.py train|read SETTINGS_AS_JSON CORPUS MODEL"""

import json
import logging
import sys
import time
from pathlib import Path

import w2v
from w2v.corpus.readers import read_corpus
from w2v.corpus.source import CorpusArgument, resolve_source
from w2v.settings import Settings


def time_reading(corpus: CorpusArgument, settings: Settings) -> float:
    """Return the seconds taken to read and count `corpus`, build the vocabulary and write the ids."""
    start_time = time.perf_counter()
    counted_corpus = read_corpus(resolve_source(corpus), settings)
    counted_corpus.encode_ids(counted_corpus.build_vocabulary(settings.min_count, settings.max_vocab))
    return time.perf_counter() - start_time


if __name__ == "__main__":
    task, options, corpus_path, model_path = sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3]), sys.argv[4]
    logging.basicConfig(level=logging.INFO)  # The compilation message marks a run that must be repeated.
    if task == "train":
        w2v.train(corpus_path, model_path, **options)
    else:
        settings = Settings.from_options(**options)
        time_reading(["load the kernels"] * 5, Settings.from_options(tokenizer=settings.tokenizer))
        print(time_reading(corpus_path, settings))
