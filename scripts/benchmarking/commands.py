"""Each tool's command line for a case."""

import json
from pathlib import Path
from typing import Any

from benchmarking.cases import Case
from w2v.settings import format_option

PEERS = ("gensim", "pWord2Vec", "fastText")
GENSIM_SCRIPT, W2V_SCRIPT = Path(__file__).with_name("gensim_jobs.py"), Path(__file__).with_name("w2v_jobs.py")
QUERY_WORD = "king"

PWORD2VEC_FLAGS = {
    "dim": "-size",
    "window": "-window",
    "negatives": "-negative",
    "sample": "-sample",
    "lr": "-alpha",
    "min_count": "-min-count",
    "epochs": "-iter",
    "threads": "-threads",
}
FASTTEXT_FLAGS = {
    "loss": "-loss",
    "dim": "-dim",
    "window": "-ws",
    "negatives": "-neg",
    "sample": "-t",
    "lr": "-lr",
    "min_count": "-minCount",
    "epochs": "-epoch",
    "threads": "-thread",
    "buckets": "-bucket",
}


def build_command(
    case: Case, tool: str, program: Path, input_path: Path, analogy_paths: list[Path]
) -> tuple[list[str], str | None]:
    """Return the command that runs `case` with `tool`, and the vector file that it writes, if any.

    `program` is the tool's executable. The eval task uses the first of `analogy_paths`.
    """
    settings = case.shared_settings
    task_operands = {
        "similar": [QUERY_WORD],
        "export": ["vectors.txt"],
        "eval": analogy_paths[:1],
        "phrases": ["joined.txt"],
    }
    vectors_name = {"w2v": "model.w2v", "fastText": "model.vec"}.get(tool, "vectors.bin")
    operands = task_operands.get(case.task, [vectors_name])
    match tool:
        case "w2v":
            arguments = _build_w2v_arguments(case, input_path, operands)
        case "gensim":
            arguments = [GENSIM_SCRIPT, case.task, json.dumps(settings), input_path, *operands]
        case "pWord2Vec":
            arguments = ["-train", input_path, "-output", vectors_name, "-binary", 1, "-batch-size", 11, "-debug", 0]
            arguments += _format_flags(settings, PWORD2VEC_FLAGS)
        case "fastText":
            min_length, max_length = settings["subwords"].split("-")
            arguments = [
                settings["arch"],
                "-input",
                input_path,
                "-output",
                "model",
                "-minn",
                min_length,
                "-maxn",
                max_length,
            ]
            arguments += ["-verbose", 0, *_format_flags(settings, FASTTEXT_FLAGS)]
    return list(map(str, [program, *arguments])), vectors_name if case.task == "train" else None


def _build_w2v_arguments(case: Case, input_path: Path, operands: list[Any]) -> list[Any]:
    settings = case.w2v_settings
    if case.uses_api or case.task == "read":
        return [W2V_SCRIPT, case.task, json.dumps(settings), input_path, *operands]
    files = [input_path, "-o", *operands] if case.task in ("train", "phrases") else [*operands, "-m", input_path]
    return ["-m", "w2v", case.task, *files, *_format_flags(settings, {name: format_option(name) for name in settings})]


def _format_flags(settings: dict[str, Any], flags: dict[str, str]) -> list[Any]:
    return [part for name, flag in flags.items() for part in (flag, settings[name])]
