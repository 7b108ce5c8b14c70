"""`w2v info`"""

from typing import Any

import click

from w2v.cli.loading import load_model
from w2v.cli.options import json_option, model_or_vector_file_options
from w2v.cli.output import Metrics, print_json, print_table, split_baselines
from w2v.settings import SETTING_FIELDS, format_option, format_value
from w2v.settings.input_traits import INPUT_TRAITS

HIDDEN_WHEN_DEFAULT = ("encoding", "encoding_errors", "max_vocab", "freeze", "fade", "holdout")


@click.command("info", short_help="Show a model's size, settings and training metrics.")
@json_option
@model_or_vector_file_options
def command(as_json: bool, **load_options: Any) -> None:
    """Show a model's size, its settings with the rule for each corpus-dependent default, and each epoch's metrics."""
    info = load_model(**load_options).info()
    if as_json:
        print_json(info)
        return
    settings, history, rules = info.pop("settings"), info.pop("history"), info.pop("rules", {})
    ranking_weights = info.pop("ranking_weights", {})
    print_table(((name.replace("_", " "), _format_cell(value)) for name, value in info.items()), text_column_count=2)
    if settings:
        print()
        names = [name for name in settings if _is_relevant(name, settings)]
        rows = [(format_option(name), format_value(settings[name]), rules.get(name, "")) for name in names]
        print_table(rows, text_column_count=3)
    if ranking_weights:
        print()
        weight_rows = ([name.replace("_", " "), *map("{:.2f}".format, row)] for name, row in ranking_weights.items())
        print_table([["ranking weights", "1", "2", "3"], *weight_rows])
    if history:
        print()
        _print_history(history)


def _print_history(history: list[Metrics]) -> None:
    """Print one row per epoch, then one per baseline, since a baseline's metrics are the same in every epoch."""
    records = [split_baselines(metrics)[0] for metrics in history]
    columns = list(dict.fromkeys(name for record in records for name in record))
    _, baselines = split_baselines(history[-1])
    records += [{"epoch": name, **metrics} for name, metrics in baselines.items()]
    rows = [[_format_cell(record.get(name, "")) for name in columns] for record in records]
    print_table([[name.replace("_", " ") for name in columns], *rows], text_column_count=0)


def _is_relevant(name: str, settings: dict[str, Any]) -> bool:
    """Return whether the table shows the setting `name`. `--json` shows every setting."""
    if name == "buckets":
        return bool(settings["subwords"])
    if name == "tokenizer":
        return not INPUT_TRAITS[settings["format"]].has_items
    value = settings[name]
    return value is not None and not (name in HIDDEN_WHEN_DEFAULT and value == SETTING_FIELDS[name].default)


def _format_cell(value: Any) -> str:
    if isinstance(value, dict | list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    return f"{value:,}" if type(value) is int else str(value)
