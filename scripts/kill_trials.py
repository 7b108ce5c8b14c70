"""Kill training at random times, fill its disk, and race two runs for one path. No trial may lose or corrupt a file.

    python scripts/kill_trials.py CORPUS [--kills 200] [--small-disk DIRECTORY]

A corpus of 250 kB is enough. DIRECTORY must be on a dedicated file system of about 16 MB, which the trials fill.
"""

import argparse
import logging
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from w2v import W2VError, load, train
from w2v.model.container import open_container

TRAIN_OPTIONS = {"seed": 1, "threads": 2, "epochs": 2, "dim": 256}  # A large `dim` lengthens each save.
FORK_CONTEXT = multiprocessing.get_context("fork")  # With no start-up time, the signals arrive during training.


class FaultInjector:
    """Runs trials that train on `corpus_path` and write `model_path`. Each returns a description of its outcome."""

    def __init__(self, corpus_path: Path, model_path: Path) -> None:
        self.corpus_path, self.model_path = corpus_path, model_path
        train(corpus_path, model_path, **TRAIN_OPTIONS)
        self.expected_bytes, start_time = model_path.read_bytes(), time.monotonic()
        self._start_training().join()
        self.run_seconds = time.monotonic() - start_time
        model_path.unlink()

    def _start_training(self) -> Any:
        def run_training() -> None:
            with suppress(W2VError, KeyboardInterrupt):
                train(self.corpus_path, self.model_path, checkpoint_every=0, **TRAIN_OPTIONS)
                os._exit(0)
            os._exit(1)

        process = FORK_CONTEXT.Process(target=run_training)
        process.start()
        return process

    def _check_files(self) -> str:
        """Assert that the model and the checkpoint are each complete or absent, and list the files that exist."""
        file_kinds = []
        if self.model_path.exists():
            load(self.model_path)
            assert self.model_path.read_bytes() == self.expected_bytes
            file_kinds.append("model")
        if (checkpoint_path := Path(f"{self.model_path}.checkpoint")).exists():
            with open_container(checkpoint_path, "checkpoint") as (_, tensors):
                assert abs(tensors["matrix"]).max() < 100
            file_kinds.append("checkpoint")
        if any(self.model_path.parent.glob(".w2v-draft-*")):
            file_kinds.append("temporary file")
        return " and ".join(file_kinds) or "nothing"

    def check_resume(self) -> None:
        """Assert that --resume gives the expected model and leaves no other file, then delete the model."""
        train(self.corpus_path, self.model_path, resume=True, **TRAIN_OPTIONS)
        assert list(self.model_path.parent.iterdir()) == [self.model_path]
        assert self.model_path.read_bytes() == self.expected_bytes
        self.model_path.unlink()

    def kill_run(self) -> str:
        """Signal a run. A quarter of the trials wait for the final save, which a random delay would rarely hit."""
        signal_number = random.choice([signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT])
        process = self._start_training()
        if random.random() < 0.25:
            while process.is_alive() and not any(self.model_path.parent.glob(f".w2v-draft-*/{self.model_path.name}")):
                time.sleep(0.0002)
            time.sleep(random.uniform(0, 0.0005))
        else:
            time.sleep(random.uniform(0, self.run_seconds))
        if process.is_alive():
            os.kill(process.pid, signal_number)
        process.join()
        if process.exitcode == 0:  # The run finished before the signal: retry.
            self.model_path.unlink()
            return self.kill_run()
        return f"{signal_number.name} left {self._check_files()}"

    def fill_disk(self) -> str:
        """Start a run on a nearly full disk, or fill the disk completely during the run."""
        filler_path, starts_full = self.model_path.parent.with_name("filler"), random.random() < 0.5
        with filler_path.open("wb", buffering=0) as file:
            if starts_full:
                free_bytes = int(random.uniform(0, 3) * len(self.expected_bytes))
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(filler_path).free - free_bytes)
            process = self._start_training()
            if not starts_full:
                time.sleep(random.uniform(0, self.run_seconds))
                with suppress(OSError):
                    while True:
                        file.write(bytes(1 << 16))
            process.join()
        filler_path.unlink()
        assert process.exitcode == 1 or self.model_path.exists()
        condition, outcome = (
            "was nearly full" if starts_full else "filled",
            "failed" if process.exitcode else "finished",
        )
        return f"A run on a disk that {condition} {outcome}, and left {self._check_files()}"

    def race_runs(self) -> str:
        """Start two runs with the same output path."""
        first = self._start_training()
        time.sleep(random.choice([0, random.uniform(0, 1.5 * self.run_seconds)]))
        second = self._start_training()
        first.join()
        second.join()
        assert self._check_files() == "model"
        return f"Of two runs, {[first.exitcode, second.exitcode].count(0)} finished"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--small-disk", type=Path, metavar="DIRECTORY")
    options = parser.parse_args()
    logging.getLogger("w2v").setLevel(logging.ERROR)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    outcome_counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(dir=options.small_disk) as directory:
        Path(directory, "run").mkdir()
        injector = FaultInjector(options.corpus, Path(directory, "run", "model.w2v"))
        other_trials = [injector.race_runs] + [injector.fill_disk] * (2 if options.small_disk else 0)
        for run_trial in [injector.kill_run] * options.kills + other_trials * (options.kills // 10):
            outcome_counts[run_trial()] += 1
            injector.check_resume()
    for outcome, count in sorted(outcome_counts.items()):
        print(f"{count:4} {outcome}")
    print("After each trial, --resume gave the bytes of an uninterrupted run and left no other file.")


if __name__ == "__main__":
    main()
