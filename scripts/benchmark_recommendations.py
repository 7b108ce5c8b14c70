"""Measures the hit rate at 10 of default recommendations on a log, for the tables in docs/recommending.md.

    python scripts/benchmark_recommendations.py beauty.txt --format sequences --split last --skip-first-field
    python scripts/benchmark_recommendations.py ratings.csv --columns userId movieId timestamp --split time
    python scripts/benchmark_recommendations.py baskets.csv --format baskets --split baskets

The split, the cases and the baselines are computed here, independently of `w2v eval`.
"""

import argparse
import csv
import json
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import w2v

CUTOFF, HISTORY_LENGTH, COUNTING_WINDOW = 10, 50, 15
TEST_FRACTION, RECENT_SECONDS = 0.1, 30 * 86_400


class Event(NamedTuple):
    time: float
    item: str


type Case = tuple[list[str], str]
"""A history and its target."""


def read_groups(arguments: argparse.Namespace) -> list[list[Event]]:
    """Return each group's events in order. Simultaneous events are shuffled, since file order may reveal the item."""
    with arguments.log.open(encoding="utf-8", newline="") as file:
        if arguments.format != "events":
            lines = csv.reader(file) if arguments.format == "baskets" else map(str.split, file)
            return [[Event(0, item) for item in line[arguments.skip_first_field :] if item] for line in lines]
        rows = list(csv.DictReader(file, delimiter="\t" if arguments.log.suffix == ".tsv" else ","))
    group_column, item_column, time_column = arguments.columns
    groups = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(rows)):
        groups[rows[index][group_column]].append(Event(float(rows[index][time_column]), rows[index][item_column]))
    return [sorted(events, key=lambda event: event.time) for events in groups.values()]


def split_groups(groups: list[list[Event]], split: str) -> tuple[list[list[Event]], list[Case]]:
    """Return the training groups and the test cases."""
    lines = [[event.item for event in events] for events in groups]
    if split == "baskets":
        cases = [([other for other in line if other != item], item) for line in lines[::5] for item in line]
        return [events for index, events in enumerate(groups) if index % 5], [case for case in cases if case[0]]
    if split == "time":
        cutoff = np.quantile([event.time for events in groups for event in events], 1 - TEST_FRACTION)
        training_lengths = test_starts = [sum(event.time <= cutoff for event in events) for events in groups]
    else:
        omitted_count, target_count = (2, 1) if split == "last" else (5, 5)
        training_lengths = [max(0, len(line) - omitted_count) for line in lines]
        test_starts = [len(line) - target_count for line in lines]
    cases = [
        (line[:index], line[index])
        for line, start in zip(lines, test_starts, strict=True)
        for index in range(max(1, start), len(line))
    ]
    return [events[:length] for events, length in zip(groups, training_lengths, strict=True) if length], cases


def train_model(groups: list[list[Event]], arguments: argparse.Namespace) -> tuple[w2v.Model, float]:
    """Return the model of `groups`, and the seconds that reading and training took."""
    options = {"format": arguments.format, **json.loads(arguments.options)}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv" if arguments.format != "sequences" else "log.txt")
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=" " if arguments.format == "sequences" else ",")
            if arguments.format == "events":
                options |= {"group": "group", "item": "item", "time": "time"}
                writer.writerow(["group", "time", "item"])
                writer.writerows((index, *event) for index, events in enumerate(groups) for event in events)
            else:
                writer.writerows([event.item for event in events] for events in groups)
        start_time = time.monotonic()
        return w2v.train(path, **options), time.monotonic() - start_time


def make_scorers(model: w2v.Model, groups: list[list[Event]], is_ordered: bool) -> dict[str, Callable]:
    """Return, by name, functions from a history's rows, latest first, to the scores of the items of `model`."""
    rows = {item: row for row, item in enumerate(model.words)}
    events = [event for group in groups for event in group if event.item in rows]
    tie_breakers = np.bincount([rows[event.item] for event in events], minlength=len(rows)) / len(events)
    start_time = max(event.time for event in events) - RECENT_SECONDS
    recent_counts = np.bincount([rows[event.item] for event in events if event.time > start_time], minlength=len(rows))
    pairs = [Counter() for _ in rows]
    for group in groups:
        line = [rows[event.item] for event in group if event.item in rows]
        for index, row in enumerate(line):
            for distance, other in enumerate(line[index + 1 :][: COUNTING_WINDOW if is_ordered else None]):
                weight = COUNTING_WINDOW - distance if is_ordered else 1
                pairs[row][other] += weight
                pairs[other][row] += weight
    neighbours = [(np.array(list(pair), int), np.array(list(pair.values())) / max(1, pair.total())) for pair in pairs]
    with tempfile.TemporaryDirectory() as directory:
        for kind in ("query", "item"):
            model.export(Path(directory, f"{kind}.npy"), vectors=kind)
        query_vectors, item_vectors = (np.load(Path(directory, f"{kind}.npy")) for kind in ("query", "item"))

    def get_weights(history: list[int]) -> np.ndarray:
        return 1 / np.arange(1, min(len(history), HISTORY_LENGTH) + 1) if is_ordered else np.ones(len(history))

    def count_pairs(history: list[int], weights: np.ndarray) -> np.ndarray:
        scores = tie_breakers * 1e-7
        for row, weight in zip(history, weights, strict=False):
            scores[neighbours[row][0]] += weight * neighbours[row][1]
        return scores

    def score_vectors(history: list[int]) -> np.ndarray:
        weights = get_weights(history)
        query = np.average(query_vectors[history[: len(weights)]], 0, weights)
        query[:-1] *= np.cbrt(weights.sum())
        return item_vectors @ query.astype(np.float32)

    return {
        "vectors alone": score_vectors,
        "counting": lambda history: count_pairs(history, get_weights(history)),
        "counting, last five": lambda history: count_pairs(history, np.ones(5 if is_ordered else len(history))),
        "popularity": lambda history: tie_breakers.copy(),
        "popularity, 30 days": lambda history: recent_counts + tie_breakers,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--format", choices=["events", "sequences", "baskets"], default="events")
    parser.add_argument("--columns", nargs=3, metavar=("GROUP", "ITEM", "TIME"), help="of events; times in seconds")
    parser.add_argument("--skip-first-field", action="store_true", help="each line starts with a user id")
    parser.add_argument(
        "--split",
        choices=["last", "last-five", "time", "baskets"],
        required=True,
        help="train without each group's last two items and predict the last; or hold out each group's last five, "
        "the latest tenth of the events, or every fifth basket",
    )
    parser.add_argument("--options", default="{}", metavar="JSON", help="further arguments of w2v.train")
    arguments = parser.parse_args()
    groups, cases = split_groups(read_groups(arguments), arguments.split)
    model, seconds = train_model(groups, arguments)
    scorers, hit_counts = make_scorers(model, groups, arguments.format != "baskets"), Counter()
    rows = {item: row for row, item in enumerate(model.words)}
    for history, target in cases:  # An unknown target, or a history without a known item, is a miss for every method.
        if (known_items := [item for item in history if item in rows]) and target in rows:
            hit_counts["w2v"] += target in dict(model.recommend(known_items, CUTOFF))
            history_rows = [rows[item] for item in reversed(known_items)]
            for name, score_items in scorers.items():
                scores = score_items(history_rows)
                scores[history_rows] = -np.inf
                target_score = scores[rows[target]]
                rank = np.count_nonzero(scores > target_score) + np.count_nonzero(
                    scores[: rows[target]] == target_score
                )
                hit_counts[name] += rank < CUTOFF and target not in known_items
    hit_rates = ", ".join(f"{name} {count / len(cases):.4f}" for name, count in hit_counts.items())
    print(f"{arguments.log.name}: {len(cases):,} cases, {model.settings.direction}, {seconds:.1f} s; {hit_rates}")


if __name__ == "__main__":
    main()
