"""Scores every tool's vectors with the same code."""

from dataclasses import replace
from pathlib import Path

import w2v
from w2v.evaluation.benchmark_metrics import DEFAULT_AMONG, evaluate_benchmark
from w2v.evaluation.benchmark_reader import AnalogyBenchmark, read_benchmark
from w2v.model.embeddings import Embeddings

ANALOGY_CANDIDATE_COUNT = 30_000


class QualityEvaluator:
    """The analogy and similarity benchmarks in `directory`."""

    def __init__(self, directory: Path | None) -> None:
        paths = sorted(directory.glob("[!.]*")) if directory else []
        self.benchmarks = {path: read_benchmark(path, "utf-8") for path in paths}
        self.analogy_paths = [path for path in paths if isinstance(self.benchmarks[path], AnalogyBenchmark)]

    def compute_scores(self, vectors_path: Path) -> dict[str, float | None]:
        """Return each benchmark's score for `vectors_path`."""
        return self.compute_embedding_scores(w2v.load(vectors_path).embeddings)

    def compute_embedding_scores(self, embeddings: Embeddings) -> dict[str, float | None]:
        """Return each benchmark's score for `embeddings`. N-grams are ignored, because peers' files have none."""
        embeddings = replace(embeddings, subwords=None)
        scores = {}
        for path, benchmark in self.benchmarks.items():
            among = ANALOGY_CANDIDATE_COUNT if path in self.analogy_paths else DEFAULT_AMONG
            scores[path.stem] = evaluate_benchmark(embeddings, benchmark, among)["score"]
        return scores
