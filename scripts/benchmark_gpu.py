"""Compare --device cuda with the CPU on this machine, and print the tables of docs/gpu.md."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from benchmarking.quality import QualityEvaluator

import w2v

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from markov_chain import MarkovChain

DEVICES = ("cpu", "cuda")
LARGE_CORPUS_COPIES = 10
STANDARD_OPTIONS = {"dim": 128, "window": 5, "negatives": 5, "sample": 1e-3, "lr": 0.025, "epochs": 5}
QUALITY_CASES: dict[str, dict[str, Any]] = {
    "ns": {},
    "nce": {"loss": "nce"},
    "sampled-softmax": {"loss": "sampled-softmax"},
    "CBOW": {"arch": "cbow", "lr": 0.05},
    "subwords": {"subwords": "3-6", "lr": 0.05},
}
CHAIN_OPTIONS = {"loss": "nce", "window": 1, "sample": 0, "dim": 32, "epochs": 5, "lr": 0.025}
CHAIN_CASES = {  # Token count and line length.
    "600,000 words": (600_000, 1000),
    "17 million words": (17_000_000, 1000),
    "100 kB": (30_000, 1000),
    "Lines of three words": (600_000, 3),
}
# FULL-W2V's window is fixed, so 3 gives as many pairs as a sampled window of 5.
FULL_W2V_OPTIONS = "-size 128 -window 3 -negative 5 -sample 1e-3 -alpha 0.025 -epoch 5 -binary 1 -debug 0"


def print_row(*cells: object) -> None:
    """Print `cells` as a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    """Start a Markdown table whose columns have these `names`."""
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def train_timed(corpus: Path, **options: Any) -> tuple[w2v.Model, float]:
    """Return a model of `corpus`, and the loop's tokens per second from its first report to its last."""
    reports: list[tuple[float, int]] = []
    model = w2v.train(corpus, progress=lambda now: reports.append((time.perf_counter(), now.done)), **options)
    return model, (reports[-1][1] - reports[0][1]) / (reports[-1][0] - reports[0][0])


def train_full_w2v(program: Path, corpus: Path, directory: Path) -> tuple[w2v.Model, float]:
    """Return the vectors that FULL-W2V's `program` learns from `corpus`, and the tokens per second that it reports."""
    output_path = directory / "full-w2v.bin"
    command = [program, "-train", corpus, "-output", output_path, *FULL_W2V_OPTIONS.split()]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return w2v.load(output_path), float(re.findall(r"Overall Words Per Second: ([\d.]+)", output)[0])


def print_runs(labels: Iterable[str], train: Callable[[], tuple[w2v.Model, float]], count: int, evaluator: Any) -> None:
    """Print the median speed and the mean scores of `count` calls of `train`, after the cells `labels`."""
    speeds, scores = [], []
    for _ in range(count):
        model, speed = train()
        speeds.append(speed)
        scores.append(np.array(list(evaluator.compute_embedding_scores(model.embeddings).values()), float))
    print_row(*labels, f"{median(speeds) / 1e6:,.0f}", *(f"{score:.3f}" for score in np.mean(scores, 0)))


def time_command(corpus: Path, device: str, directory: Path) -> float:
    """Return the seconds that `w2v train` takes on `corpus` and `device`, from its start to the saved model."""
    output_path = directory / "timed.w2v"
    output_path.unlink(missing_ok=True)
    options = [f"--{name}={value}" for name, value in (STANDARD_OPTIONS | {"device": device}).items()]
    command = [sys.executable, "-m", "w2v", "train", corpus, "-o", output_path, *options]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time


def print_calibration(directory: Path) -> None:
    """Print each device's error against the true log P of a 40-word Markov chain."""
    print_header("Text from 40 words", *(f"Error in nats, {device}" for device in DEVICES))
    chain, corpus = MarkovChain(), directory / "chain.txt"
    for name, sizes in CHAIN_CASES.items():
        corpus.write_text(chain.generate_text(*sizes), "utf-8")
        models = (w2v.train(corpus, device=device, **CHAIN_OPTIONS) for device in DEVICES)
        print_row(name, *(f"{chain.compute_rms_error(chain.compute_scores(model)):.3f}" for model in models))


def run_benchmark(arguments: argparse.Namespace, directory: Path) -> None:
    """Print the tables that `arguments` selects, with temporary files in `directory`."""
    evaluator, text, repeats = QualityEvaluator(arguments.benchmarks), arguments.text, arguments.repeats
    large_text = directory / "large.txt"
    large_text.write_bytes(text.read_bytes() * LARGE_CORPUS_COPIES)
    columns = ("Million words a second", *(path.stem for path in evaluator.benchmarks))
    if "speed" in arguments.tables:
        print_header("Large corpus", *columns)
        for name, options in {"cuda": {}, "cuda, --seed": {"seed": 1}, "cpu": {"device": "cpu"}}.items():
            train = partial(train_timed, large_text, **STANDARD_OPTIONS | {"device": "cuda"} | options)
            print_runs([name], train, 1 if options else repeats, evaluator)
        if arguments.full_w2v:
            print_runs(["FULL-W2V"], partial(train_full_w2v, arguments.full_w2v, large_text, directory), 1, evaluator)
    if "command" in arguments.tables:
        print_header("Whole command", "Seconds")
        for device in DEVICES:
            print_row(device, ", ".join(f"{time_command(large_text, device, directory):.2f}" for _ in range(repeats)))
    if "quality" in arguments.tables:
        print_header("Case", "Device", *columns)
        for name, options in QUALITY_CASES.items():
            for device in DEVICES:
                train = partial(train_timed, text, **STANDARD_OPTIONS | options, device=device)
                print_runs([name, device], train, repeats, evaluator)
    if "calibration" in arguments.tables:
        print_calibration(directory)


if __name__ == "__main__":
    table_names = ["speed", "command", "quality", "calibration"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help=f"100 MB of text. The large corpus is {LARGE_CORPUS_COPIES} copies.")
    parser.add_argument("--benchmarks", type=Path, help="A directory of analogy and similarity files.")
    parser.add_argument("--full-w2v", type=Path, help="FULL-W2V's executable, to compare with it.")
    parser.add_argument("--repeats", type=int, default=3, help="Runs per row.")
    parser.add_argument("--tables", nargs="+", choices=table_names, default=table_names, help="The tables to print.")
    with tempfile.TemporaryDirectory(prefix="w2v-") as temporary_directory:
        run_benchmark(parser.parse_args(), Path(temporary_directory))
