"""Add the current format's files to this directory: PYTHONPATH=tests python tests/stored/make.py

Run it once, when the format version increases. Earlier formats' files represent users' files, and never change.
"""

import json
from contextlib import chdir, suppress
from pathlib import Path

from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines, write_lines

import w2v
from w2v.model.container import FORMAT_VERSION

LINES = [
    line.replace("w1 ", "café ")
    for line in generate_topic_lines(200, vocabulary_size=24, topic_count=4, line_length=10)
]
EVENTS = [
    f"{user},Item {word},{time}" for user, line in enumerate(LINES[:100]) for time, word in enumerate(line.split())
]
BASE_OPTIONS = {"dim": 6, "seed": 1, "threads": 1, "epochs": 10}
MODEL_OPTIONS = BASE_OPTIONS | {"sample": 0}
EVENT_OPTIONS = {"format": "events", "group": "user", "item": "item", "time": "time"}
WORD_QUERIES = [("similar", "CAFÉ"), ("analogy", "w0", "w4", "w2"), ("predict", "w3")]
MODELS = {
    "plain": ("corpus.txt", {"holdout": 0.1}, WORD_QUERIES),
    "subwords-hs": ("corpus.txt", {"loss": "hs", "subwords": "2-3"}, [*WORD_QUERIES, ("similar", "w234")]),
    "cbow": ("corpus.txt", {"loss": "nce", "arch": "cbow"}, WORD_QUERIES),
    "items": (
        "events.csv",
        {"loss": "nce", **EVENT_OPTIONS},
        [("similar", "Item w2"), ("recommend", ["Item w0", "Item w4"])],
    ),
    "refreshed": ("events.csv", {"init": "items.w2v", "fade": 0.75}, [("recommend", ["Item w0", "Item w4"])]),
}


def write_models():
    for name, (corpus, options, queries) in MODELS.items():
        model = w2v.train(corpus, f"{name}.w2v", **MODEL_OPTIONS | options)
        answers = []
        for method, *arguments in queries:
            query_options = {"rank": "cosine"} if method in ("similar", "analogy") else {}
            answers.append((method, arguments, getattr(model, method)(*arguments, n=3, **query_options)))
        expected = {"info": model.info(), "vocab": model.vocab(), "last": model.vectors[-1].tolist()}
        write_lines(f"{name}.json", [json.dumps(expected | {"answers": answers}, ensure_ascii=False)])
    with suppress(AbortTraining):
        w2v.train(
            "corpus.txt", "plain-again.w2v", progress=abort_at_fraction(0.85), **MODEL_OPTIONS | MODELS["plain"][1]
        )


def write_studies():
    """Write one study for each kind of benchmark, because the benchmark is part of the study's name."""
    indices = range(2, 18)
    write_lines(
        "analogies.txt", [": topics", *(f"w{index} w{index + 4} w{index + 1} w{index + 5}" for index in indices)]
    )
    scores = {1: 1, 2: 2, 4: 9}
    write_lines(
        "pairs.txt", [f"w{index}\tw{index + step}\t{score}" for index in indices for step, score in scores.items()]
    )
    options, expected = BASE_OPTIONS | {"loss": "nce"}, []
    for benchmark in (None, "analogies.txt", "pairs.txt"):
        result = w2v.tune("corpus.txt", study="tune.jsonl", trials=3, benchmark=benchmark, **options)
        expected.append({"benchmark": benchmark, "options": options, "result": result.to_dict()})
    write_lines("tune.json", [json.dumps(expected)])


def write_phrases():
    phrases = w2v.Phrases.learn("corpus.txt", passes=2, connectors=["w0"], scoring="npmi", threshold=0.35, min_count=3)
    phrases.save("phrases.json")
    Path("phrases-joined.txt").write_bytes(b"".join(phrases.join("corpus.txt")))


def main():
    directory = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    directory.mkdir()
    with chdir(directory):
        write_lines("corpus.txt", LINES)
        write_lines("events.csv", ["user,item,time", *EVENTS])
        write_models()
        write_studies()
        write_phrases()


if __name__ == "__main__":
    main()
