"""Time w2v and its peers as whole processes, one at a time, and print the tables.

    python scripts/benchmark.py standard 'dim-*' --text text8 --benchmarks DIRECTORY --gensim PYTHON

Each result is appended to results.jsonl in --directory, and the tables show the latest for each case. With no CASE,
only the tables are printed. A peer runs only if its option is given and it has no result for the same workload, so a
later call can add cases or time w2v again.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarking.cases import CASES, Case
from benchmarking.commands import PEERS, build_command
from benchmarking.inputs import InputCache
from benchmarking.quality import QualityEvaluator
from benchmarking.report import Record, format_summary, format_tables
from benchmarking.timing import time_command

from w2v import W2VError

WARM_UP_SCALE = 0.001


class BenchmarkRunner:
    """Runs cases with the command-line `options`, and appends the results to `results_path`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.start_time = options, datetime.now().isoformat()
        self.results_path = options.directory / "results.jsonl"
        self.programs = {peer: getattr(options, peer.lower()) for peer in PEERS} | {"w2v": Path(sys.executable)}
        corpus_paths = {name: getattr(options, name) for name in ("text", "prose", "korean")}
        self.inputs = InputCache(options.directory, corpus_paths)
        self.evaluator = QualityEvaluator(options.benchmarks)
        self.warmed_up: set[str] = set()

    def read_records(self) -> list[Record]:
        """Return all stored results."""
        return list(map(json.loads, self.results_path.read_text().splitlines())) if self.results_path.exists() else []

    def get_missing_option(self, case: Case) -> str | None:
        """Return the option that `case` needs and that was not given, if any."""
        if case.task == "eval" and not self.evaluator.analogy_paths:
            return "--benchmarks with a file of analogies"
        return None if self.inputs.get_corpus_path(case) else f"--{self.inputs.get_corpus_name(case)}"

    def run_cases(self, cases: list[Case]) -> None:
        """Run `cases`. Those with the same workload share one run of each peer."""
        groups = defaultdict(list)
        for case in cases:
            groups[json.dumps(self._describe_workload(case), sort_keys=True)].append(case)
        for group in groups.values():
            self._run_group(group)

    def _describe_workload(self, case: Case) -> dict[str, Any]:
        """Return everything that a peer's run depends on."""
        configuration = {"settings": case.shared_settings, "environment": case.environment}
        return {"task": case.task, "input": self.inputs.describe_input(case), **configuration}

    def _run_group(self, group: list[Case]) -> None:
        """w2v runs before and after the peers, so that a drift in the machine's speed shows in its range."""
        override = self.options.repeats
        repeat_counts = {case.name: case.repeat_count if override is None else override for case in group}
        workload = self._describe_workload(group[0])
        records = (record for record in self.read_records() if record["workload"] == workload)
        measured_tools = {record["tool"] for record in records if "error" not in record}
        peer_cases = {peer: case for case in reversed(group) for peer in case.peers if self.programs[peer]}
        for repeat_index in range(max(1, *repeat_counts.values())):
            for case in group:
                if repeat_index < repeat_counts[case.name]:
                    self._record_run(case, "w2v")
            for peer, case in peer_cases.items():
                if repeat_index == 0 and (self.options.rerun_peers or peer not in measured_tools):
                    self._record_run(case, peer)

    def _record_run(self, case: Case, tool: str) -> None:
        # Each w2v case may compile its own kernels. A peer needs only its files in the page cache.
        if (key := case.name if tool == "w2v" else tool) not in self.warmed_up and not case.has_cold_cache:
            self.warmed_up.add(key)
            self._measure_run(replace(case, scale=WARM_UP_SCALE), tool, is_warm_up=True)
        metrics = self._measure_run(case, tool)
        if metrics["compiled"] and not case.has_cold_cache:  # The warm-up did not reach every kernel.
            metrics = self._measure_run(case, tool)
        record = {
            "case": case.name,
            "tool": tool,
            "start_time": self.start_time,
            "workload": self._describe_workload(case),
            "w2v_overrides": case.w2v_overrides,
        }
        with self.results_path.open("a") as file:
            print(json.dumps(record | metrics), file=file)
        print(f"{case.name}, {tool}: {format_summary(metrics)}", file=sys.stderr)

    def _measure_run(self, case: Case, tool: str, *, is_warm_up: bool = False) -> Record:
        with tempfile.TemporaryDirectory(dir=self.options.directory) as directory:
            program = self.programs[tool]
            input_path = self.inputs.prepare_input(case, tool, program)
            command, vectors_name = build_command(case, tool, program, input_path, self.evaluator.analogy_paths)
            environment = case.environment | ({"NUMBA_CACHE_DIR": directory} if case.has_cold_cache else {})
            metrics, output = time_command(command, Path(directory), environment, self.options.timeout)
            metrics["compiled"] = "Compiling for this CPU" in output
            if "error" in metrics or metrics["timed_out"] or is_warm_up:
                return metrics
            if case.task == "read":
                metrics["seconds"] = float(output.split()[-1])
            if vectors_name and case.is_scored:
                metrics["quality"] = self.evaluator.compute_scores(Path(directory, vectors_name))
            return metrics


def parse_existing_path(text: str) -> Path:
    """Make `text` absolute, for runs in another directory. Symlinks stay: a virtual environment's Python is one."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"no such file or directory: {text}")
    return Path(text).absolute()


def parse_setting(text: str) -> tuple[str, str]:
    """Split NAME=VALUE."""
    name, value = text.split("=", 1)
    return name.replace("-", "_"), value


def parse_options() -> argparse.Namespace:
    """Parse the command line, and exit if a pattern matches no case."""
    case_names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="cases: " + " ".join(case_names),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_option = parser.add_argument
    add_option("cases", nargs="*", metavar="CASE", help="names or patterns; '*' is all")
    for option, metavar, description in (
        ("--text", "FILE", "about 100 MB of words and spaces, in lines of up to 1,000 words"),
        ("--prose", "FILE", "raw text, for reading with --tokenizer words"),
        ("--korean", "FILE", "Korean text"),
        ("--benchmarks", "DIRECTORY", "analogy and similarity files, to score quality"),
        ("--gensim", "PYTHON", "a Python that has gensim"),
        ("--pword2vec", "BINARY", "the pWord2Vec executable"),
        ("--fasttext", "BINARY", "the fastText executable"),
    ):
        add_option(option, type=parse_existing_path, metavar=metavar, help=description)
    add_option("--directory", type=Path, default="benchmark-results", help="for the results and generated inputs")
    add_option("--scale", type=float, default=1.0, metavar="X", help="multiply each selected case's input size")
    add_option("--set", type=parse_setting, action="append", default=[], metavar="NAME=VALUE", help="for every tool")
    add_option("--repeats", type=int, metavar="N", help="w2v's runs per case; by default 3, or 1 for the longest")
    add_option("--rerun-peers", action="store_true", help="run the peers even if they have a result")
    add_option("--timeout", type=float, default=900.0, metavar="SECONDS", help="stop a run after this time")
    options = parser.parse_intermixed_args()
    options.directory = options.directory.absolute()
    for pattern in options.cases:
        if not any(fnmatch(name, pattern) for name in case_names):
            parser.error(f"no case matches {pattern}: --help lists them")
    return options


def main() -> None:
    options = parse_options()
    runner, selected_cases = BenchmarkRunner(options), []
    for case in CASES:
        if any(fnmatch(case.name, pattern) for pattern in options.cases):
            if missing_option := runner.get_missing_option(case):
                print(f"Skipping {case.name}: it needs {missing_option}", file=sys.stderr)
            else:
                selected_cases.append(case.apply_overrides(options.scale, dict(options.set)))
    if selected_cases:
        options.directory.mkdir(parents=True, exist_ok=True)
        runner.run_cases(selected_cases)
    if not (records := runner.read_records()):
        sys.exit(f"{runner.results_path} has no results: specify a case and its corpus")
    print(format_tables(records))


if __name__ == "__main__":
    try:
        main()
    except (OSError, W2VError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
