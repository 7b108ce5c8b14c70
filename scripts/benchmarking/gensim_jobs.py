"""The tasks in gensim, for a Python that has it: gensim_jobs.py TASK SETTINGS_AS_JSON INPUT OPERAND"""

import json
import sys
from pathlib import Path
from typing import Any

from gensim.models import FastText, KeyedVectors, Phrases, Word2Vec
from gensim.models.word2vec import LineSentence


def train_model(settings: dict[str, Any], corpus_path: str, output_path: str) -> None:
    """Train on `corpus_path` with the equivalents of w2v's `settings`, and save the result to `output_path`."""
    options = {
        "sg": settings["arch"] == "skipgram",
        "hs": settings["loss"] == "hs",
        "vector_size": settings["dim"],
        "negative": settings["negatives"],
        "ns_exponent": settings["noise_exponent"],
        "alpha": settings["lr"],
        "workers": settings["threads"],
        **{name: settings[name] for name in ("window", "sample", "min_count", "epochs")},
    }
    if "subwords" in settings:
        min_length, max_length = map(int, settings["subwords"].split("-"))
        model = FastText(
            corpus_file=corpus_path, min_n=min_length, max_n=max_length, bucket=settings["buckets"], **options
        )
    else:
        model = Word2Vec(corpus_file=corpus_path, **options)
    model.wv.save_word2vec_format(output_path, binary=True)


def join_phrases(settings: dict[str, Any], corpus_path: str, output_path: str) -> None:
    """Learn phrases from `corpus_path` with `settings`, and write the joined text to `output_path`."""
    phrases = Phrases(LineSentence(corpus_path), **settings).freeze()
    with Path(output_path).open("w", encoding="utf-8") as file:
        file.writelines(" ".join(phrases[line]) + "\n" for line in LineSentence(corpus_path))


def load_vectors(path: str) -> KeyedVectors:
    """Return the vectors at `path`, which is a text export or gensim's own format."""
    return KeyedVectors.load_word2vec_format(path) if path.endswith(".txt") else KeyedVectors.load(path, mmap="r")


def print_similar(settings: dict[str, Any], model_path: str, word: str) -> None:
    """Print the neighbours of `word` in the model at `model_path`."""
    print(load_vectors(model_path).most_similar(word))


def export_text(settings: dict[str, Any], model_path: str, output_path: str) -> None:
    """Write the vectors at `model_path` to `output_path` in the word2vec text format."""
    load_vectors(model_path).save_word2vec_format(output_path)


def evaluate_analogies(settings: dict[str, Any], model_path: str, analogy_path: str) -> None:
    """Print the accuracy of the model at `model_path` on the questions at `analogy_path`."""
    print(load_vectors(model_path).evaluate_word_analogies(analogy_path, restrict_vocab=settings["among"])[0])


def convert_to_native(settings: dict[str, Any], binary: str, output_path: str) -> None:
    """Save the vectors in gensim's own format, which it loads fastest. This is not timed."""
    KeyedVectors.load_word2vec_format(binary, binary=True).save(output_path, separately=["vectors"])


if __name__ == "__main__":
    tasks = {
        "train": train_model,
        "phrases": join_phrases,
        "similar": print_similar,
        "export": export_text,
        "eval": evaluate_analogies,
        "convert": convert_to_native,
    }
    tasks[sys.argv[1]](json.loads(sys.argv[2]), *sys.argv[3:])
