"""`w2v tune`"""

from pathlib import Path
from typing import Any

import click

import w2v
from w2v.cli.options import POSITIVE_INT, add_setting_options, json_option
from w2v.cli.output import escape_control_characters, print_json, print_table, split_baselines
from w2v.settings import SETTING_FIELDS, TRAIN_ONLY_SETTINGS


@click.command("tune", short_help="Search for the best hyperparameters within a time budget.")
@click.argument("corpus", nargs=-1, required=True, type=click.Path())
@click.option("--budget", default="2m", metavar="TIME", show_default=True, help="Time limit, including reading.")
@click.option("--trials", type=POSITIVE_INT, metavar="N", help="Stop early, once the study has N trials.")
@click.option("--benchmark", type=click.Path(), metavar="FILE", help="Score trials on analogies or word pairs.")
@click.option("--study", default="tune.jsonl", metavar="FILE", show_default=True, help="File that stores the trials.")
@click.option("--resume", is_flag=True, default=None, help="Resume from the stored trials (the default).")
@click.option("--restart", is_flag=True, default=None, help="Discard the stored trials.")
@json_option
@add_setting_options(*(name for name in SETTING_FIELDS if name not in (*TRAIN_ONLY_SETTINGS, "resume", "restart")))
def command(corpus: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Search the loss, noise exponent, window, subsampling, learning rate, dimension, epochs and, for items, direction.

    A setting that you specify stays fixed. A fifth of the corpus is held out: half as validation data, which selects
    the best trial, and half as test data, which gives the reported metrics.
    """
    result = w2v.tune([Path(name) for name in corpus], **options)
    if as_json:
        print_json(result.to_dict())
        return
    metrics, baselines = split_baselines(result.figures)
    columns = {"tuned": metrics, "defaults": result.default_figures, **dict(sorted(baselines.items()))}
    print(f"The best of {result.trials:,} trials, evaluated on held-out test data:")
    rows = ([name.replace("_", " "), *(f"{column[name]:.4f}" for column in columns.values())] for name in metrics)
    print_table([["", *columns], *rows])
    print(escape_control_characters(result.command))
