"""Inputs derived from the given corpora, cached in the results directory."""

import gzip
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, chain
from pathlib import Path

import numpy as np

import w2v
from benchmarking.cases import Case
from benchmarking.commands import GENSIM_SCRIPT, QUERY_WORD
from w2v.files.output import write_atomically
from w2v.model.embeddings import Embeddings
from w2v.model.vocabulary import Vocabulary

MODEL_VOCABULARY_SIZE = 1_000_000
GENERATED_TOKEN_COUNT = 17_000_000  # As in 100 MB of English.
VOCABULARY_SIZES = {"40 words": 40, "3M words": 3_000_000}
LINE_LENGTHS = {"lines of 3": 3, "lines of 6": 6}
SUFFIXES = {"gzip": ".txt.gz", "jsonl": ".jsonl", "baskets": ".baskets.csv", "events": ".events.csv"}


class InputCache:
    """Creates each case's input in `directory`, once, from `corpus_paths`, which are keyed by option name."""

    def __init__(self, directory: Path, corpus_paths: dict[str, Path | None]) -> None:
        self.directory, self.corpus_paths = directory, corpus_paths

    def get_corpus_name(self, case: Case) -> str:
        """Return the name of the option that gives the corpus of `case`."""
        return case.input if case.input in self.corpus_paths else "text"

    def get_corpus_path(self, case: Case) -> Path | None:
        """Return the corpus of `case`, or None if it was not given."""
        return self.corpus_paths[self.get_corpus_name(case)]

    def describe_input(self, case: Case) -> str:
        """Return a description that identifies the input of `case`."""
        if case.input.startswith("model"):
            return f"{case.input}, {round(MODEL_VOCABULARY_SIZE * case.scale):,} words"
        if case.input in VOCABULARY_SIZES:
            return "{:,} words generated from {:,}".format(*_get_generated_sizes(case))
        path = self.get_corpus_path(case)
        prefix = "" if case.scale == 1 else f"{case.scale:g} × "
        suffix = "" if case.input in self.corpus_paths else f" in {case.input}"
        return f"{prefix}{path.name}{suffix}, {round(path.stat().st_size * case.scale / 1e6, 2):,g} MB"

    def prepare_input(self, case: Case, tool: str, program: Path) -> Path:
        """Return the file that `tool`, whose executable is `program`, reads in `case`. Create it if it is missing."""
        if case.input.startswith("model"):
            return self._prepare_model(case, tool, program)
        text_path, description = self.get_corpus_path(case), self.describe_input(case)
        if case.input not in self.corpus_paths or case.scale != 1:
            text_path = self._create_once(
                description, ".txt", lambda path: _write_lines(path, self._iterate_text(case))
            )
        if tool != "w2v" or not (file_format := case.file_format):
            return text_path
        return self._create_once(
            description, SUFFIXES[file_format], lambda path: _convert_text(text_path, file_format, path)
        )

    def _create_once(self, description: str, suffix: str, write_file: Callable[[Path], object]) -> Path:
        path = self.directory / ("-".join(description.replace(",", "").replace("×", "of").split()) + suffix)
        if not path.exists():
            with write_atomically(path) as temporary_path:
                write_file(Path(temporary_path))
        return path

    def _iterate_text(self, case: Case) -> Iterable[bytes]:
        if case.input in VOCABULARY_SIZES:
            return _generate_zipf_lines(*_get_generated_sizes(case))
        lines = _read_scaled_lines(self.get_corpus_path(case), case.scale)
        if case.input in LINE_LENGTHS:
            tokens = chain.from_iterable(map(bytes.split, lines))
            return (b" ".join(line) + b"\n" for line in batched(tokens, LINE_LENGTHS[case.input], strict=False))
        return (line.replace(b"\n", b" ") for line in lines) if case.input == "one line" else lines

    def _prepare_model(self, case: Case, tool: str, program: Path) -> Path:
        corpus_path, vocabulary_size = self.get_corpus_path(case), round(MODEL_VOCABULARY_SIZE * case.scale)
        description = f"{vocabulary_size} words from {corpus_path.name} {corpus_path.stat().st_size}"
        model_path = self._create_once(
            description, ".w2v", lambda path: _build_model(corpus_path, vocabulary_size).save(path)
        )

        def export_model(suffix: str, format_name: str) -> Path:
            return self._create_once(
                description, suffix, lambda path: w2v.load(model_path).export(path, format=format_name)
            )

        if case.input == "model as text":
            return export_model(".txt", "text")
        if tool == "w2v":
            return model_path
        native_path = model_path.with_suffix(".gensim")
        if not native_path.exists():
            subprocess.run(
                [program, GENSIM_SCRIPT, "convert", "{}", export_model(".bin", "binary"), native_path], check=True
            )
        return native_path


def _write_lines(path: Path, lines: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(lines)


def _read_scaled_lines(path: Path, scale: float) -> Iterator[bytes]:
    """Yield whole lines, cycling through the file, until they total `scale` times its size."""
    remaining_bytes = path.stat().st_size * scale
    while remaining_bytes > 0:
        with path.open("rb") as file:
            for line in file:
                yield line
                if (remaining_bytes := remaining_bytes - len(line)) <= 0:
                    return


def _get_generated_sizes(case: Case) -> tuple[int, int]:
    token_count = round(GENERATED_TOKEN_COUNT * case.scale)
    return token_count, min(VOCABULARY_SIZES[case.input], token_count // 5)


def _generate_zipf_lines(token_count: int, vocabulary_size: int) -> Iterator[bytes]:
    """Yield shuffled lines that contain each word once, with the remaining tokens drawn by Zipf's law."""
    random, weights = np.random.default_rng(0), 1 / np.arange(1, vocabulary_size + 1)
    counts = 1 + random.multinomial(token_count - vocabulary_size, weights / weights.sum())
    ranks = np.repeat(np.arange(vocabulary_size), counts)
    random.shuffle(ranks)
    words = np.array([b"w%05x" % rank for rank in range(vocabulary_size)])
    return (b" ".join(words[ranks[offset : offset + 1000]].tolist()) + b"\n" for offset in range(0, token_count, 1000))


def _convert_text(text_path: Path, file_format: str, output_path: Path) -> None:
    with text_path.open("rb") as lines:
        match file_format:
            case "gzip":
                with gzip.open(output_path, "wb", compresslevel=6) as file:
                    file.writelines(lines)
            case "jsonl":
                _write_lines(
                    output_path, (json.dumps({"text": line.decode().strip()}).encode() + b"\n" for line in lines)
                )
            case "baskets":
                _write_lines(output_path, (b",".join(line.split()) + b"\n" for line in lines))
            case "events":
                rows = (
                    b"%d,%s,%d\n" % (user, word, 1_000_000_000 + index)
                    for user, line in enumerate(lines)
                    for index, word in enumerate(line.split())
                )
                _write_lines(output_path, chain([b"user,item,time\n"], rows))


def _build_model(corpus_path: Path, vocabulary_size: int) -> w2v.Model:
    """Repeat trained rows with noise. Random rows would understate the time of `eval`, which exits early on a miss."""
    trained = w2v.train(corpus_path, tokenizer="space", dim=100, epochs=1, max_vocab=vocabulary_size)
    words = trained.words + ([] if QUERY_WORD in trained.words else [QUERY_WORD])
    words = [*words, *(f"word{index}" for index in range(vocabulary_size - len(words)))]
    vectors = np.resize(trained.vectors, (len(words), trained.dim))
    copies = vectors[len(trained) :]
    copies += np.random.default_rng(0).standard_normal(copies.shape, np.float32) * trained.vectors.std()
    return w2v.Model(Embeddings(Vocabulary.from_words(words, np.arange(len(words), 0, -1)), vectors))
