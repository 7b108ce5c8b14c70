"""`w2v train`"""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from w2v.cli.options import DEFAULT_MODEL_PATH, add_setting_options, force_option
from w2v.settings import SETTING_FIELDS

CLEANUP_TIMEOUT_SECONDS = 0.4
RAY_CLEANUP_TIMEOUT_SECONDS = 30


@click.command("train")
@click.argument("corpus", nargs=-1, required=True, type=click.Path())
@click.option(
    "-o",
    "--output",
    "-m",
    "--model",
    type=click.Path(),
    metavar="MODEL",
    envvar="W2V_MODEL",
    default=DEFAULT_MODEL_PATH,
    help=f"Output model file.  [default: $W2V_MODEL, or {DEFAULT_MODEL_PATH}]",
)
@force_option
@click.option("--init", type=click.Path(), metavar="MODEL", help="Continue training from this model or vector file.")
@add_setting_options(*SETTING_FIELDS)
def command(corpus: tuple[str, ...], output: str, **options: Any) -> None:
    """Train a model on text, baskets or events.

    CORPUS is a file, directory or pipe, compressed or not; - is standard input.
    """
    from w2v.cli.progress import ProgressReporter
    from w2v.cli.signals import exit_on_signal

    timeout_seconds = RAY_CLEANUP_TIMEOUT_SECONDS if options["ray"] else CLEANUP_TIMEOUT_SECONDS
    with exit_on_signal(timeout_seconds), closing(ProgressReporter()) as reporter:
        from w2v.api.training import train  # A slow import, so the signal handlers are installed first.

        corpus_paths = [Path(name) for name in corpus]
        train(corpus_paths, output, callback=reporter.report_epoch, progress=reporter.report_progress, **options)
