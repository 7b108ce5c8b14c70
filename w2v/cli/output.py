"""Tables and JSON on standard output, and log messages on standard error, with control characters escaped."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import combining, east_asian_width

from w2v.files.terminal import CONTROL_CHARACTER, escape_control_characters
from w2v.formats.escaping import escape_formulas

type Metrics = dict[str, Any]
type Ranking = Iterable[tuple[str, float]]

BASELINE_PREFIXES = ("popularity_", "counting_")
MAX_COLUMN_WIDTH = 60
_NUMBER_OR_OPTION = re.compile(r"[-+]?[\d.,%]*(e[-+]?\d+)?|--[a-z-]+", re.ASCII)


def escape_cell(text: str) -> str:
    """Return `text` as a table cell that no terminal interprets and, if redirected, no spreadsheet evaluates."""
    escaped_text = escape_control_characters(text)
    escaped_cell = escape_formulas(escaped_text, is_tsv=True)
    return escaped_cell if escaped_cell == escaped_text or not sys.stdout.isatty() else escaped_text


class StderrLogHandler(logging.Handler):
    """Prints log messages on standard error without corrupting an active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        line = escape_control_characters(record.getMessage())
        with suppress(OSError):  # A run continues after its terminal or the reader of standard error has closed.
            if tqdm_module := sys.modules.get("tqdm"):
                tqdm_module.tqdm.write(line, file=sys.stderr)
            else:
                print(line, file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    """Print each of `lines`, which the caller has escaped."""
    sys.stdout.writelines(f"{line}\n" for line in lines)


def print_json(value: Any) -> None:
    """Print `value` as one line of JSON. Non-ASCII text is escaped only if the line has control characters."""
    text = json.dumps(value, ensure_ascii=False)
    print(json.dumps(value) if CONTROL_CHARACTER.search(text) else text)


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(character) in "WF" else not combining(character) for character in text)


def print_table(rows: Iterable[Sequence[str]], *, text_column_count: int = 1) -> None:
    """Print `rows` with the first `text_column_count` columns left-aligned, and the others right-aligned."""
    escaped_rows = [[cell if _NUMBER_OR_OPTION.fullmatch(cell) else escape_cell(cell) for cell in row] for row in rows]
    widths = [min(MAX_COLUMN_WIDTH, max(map(_get_display_width, column))) for column in zip(*escaped_rows, strict=True)]

    def pad_cell(column_index: int, cell: str) -> str:
        padding = " " * (widths[column_index] - _get_display_width(cell))
        return cell + padding if column_index < text_column_count else padding + cell

    print_lines("  ".join(map(pad_cell, range(len(row)), row, strict=True)).rstrip() for row in escaped_rows)


def serialize_ranking(ranking: Ranking) -> list[dict[str, Any]]:
    """Return `ranking` as JSON objects with the keys `word` and `score`, and any other attributes of its entries."""
    return [{"word": entry[0], "score": entry[1], **getattr(entry, "__dict__", {})} for entry in ranking]


def print_ranking(ranking: Ranking, as_json: bool, *, score_format: str = ".4f") -> None:
    """Print `ranking` as JSON if `as_json`, and otherwise as a table with scores in `score_format`."""
    if as_json:
        print_json(serialize_ranking(ranking))
    else:
        print_table((word, format(score, score_format)) for word, score in ranking)


def split_baselines(metrics: Metrics) -> tuple[Metrics, dict[str, Metrics]]:
    """Split `metrics` into the model's own and, by baseline name, each baseline's with its key prefix removed."""
    model_metrics: Metrics = {}
    baselines: dict[str, Metrics] = {}
    for key, value in metrics.items():
        if key.startswith(BASELINE_PREFIXES):
            baseline_name, _, metric_name = key.partition("_")
            baselines.setdefault(baseline_name, {})[metric_name] = value
        else:
            model_metrics[key] = value
    return model_metrics, baselines
