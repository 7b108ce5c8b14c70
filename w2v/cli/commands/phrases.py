"""`w2v phrases`"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import click

from w2v.cli.options import add_count_option, add_setting_options, force_option, json_option
from w2v.cli.output import print_ranking
from w2v.errors import W2VError
from w2v.files.output import check_writable_directory, is_stdout, open_output
from w2v.files.overwriting import OutputKind, OverwritePolicy
from w2v.settings import format_option

LEARNING_OPTIONS = ("scoring", "threshold", "min_count", "passes", "connectors")
JOINED_TEXT = "text with these phrases joined"
SAMPLE_BYTES = 1 << 22


@click.command("phrases")
@click.argument("corpus", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("-o", "--output", type=click.Path(), metavar="FILE", help="Write the joined text to FILE.")
@click.option("--save", type=click.Path(), metavar="FILE", help="Save the phrases, for --apply.")
@force_option
@click.option("--apply", type=click.Path(), metavar="FILE", help="Join these saved phrases instead of learning any.")
@click.option("--list", "list_phrases", is_flag=True, help="Print the phrases and their scores instead of the text.")
@add_count_option(None, "With --list, the number of phrases to print.")
@json_option
@click.option("--scoring", metavar="classic|npmi", help="Scoring function for word pairs.  [default: classic]")
@click.option("--threshold", metavar="X", help="Join pairs that score above X.  [default: 10; npmi: 0.5]")
@click.option("--min-count", metavar="N", help="Ignore pairs that occur fewer than N times.  [default: 5]")
@click.option("--passes", metavar="N", help="Number of passes; each can extend earlier phrases.  [default: 1]")
@click.option("--connectors", metavar="WORDS", help="Words allowed only inside a phrase, such as of,the,and.")
@add_setting_options(
    "tokenizer", "encoding", "encoding_errors", "column", "delimiter", "no_header", "threads", "memory", "scratch"
)
def command(
    corpus: tuple[str, ...],
    output: str | None,
    save: str | None,
    force: bool,
    apply: str | None,
    list_phrases: bool,
    n: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Detect phrases such as new_york, and join them.

    The joined text goes to standard output, ready for `w2v train -`.
    """
    from w2v.api.phrases import PHRASES_KIND, Phrases
    from w2v.corpus.source import get_input_files, resolve_source

    options = {name: value for name, value in options.items() if value is not None}
    if apply and (invalid_options := [format_option(name) for name in LEARNING_OPTIONS if name in options]):
        raise W2VError(f"{invalid_options[0]} cannot be used with --apply, which learns nothing")
    list_phrases = list_phrases or as_json or n is not None
    text_path = output or (os.devnull if list_phrases else "-")
    has_same_path = save and os.path.realpath(save) == os.path.realpath(text_path)
    if has_same_path or (list_phrases and (is_stdout(text_path) or (save and is_stdout(save)))):
        raise W2VError("the text, the list and the saved phrases need separate destinations: change -o or --save")
    source = resolve_source([Path(name) for name in corpus])
    policy = OverwritePolicy([apply, *(file.origin for file in get_input_files(source))], force)
    if save:
        policy.check(save, PHRASES_KIND)
    policy.check(text_path, OutputKind(JOINED_TEXT, _is_tokenized_text))  # The full test needs the phrases.
    check_writable_directory(text_path)

    if apply:
        phrases = Phrases.load(apply)
        chunks = phrases.join(source, **options)
    else:
        phrases, chunks = Phrases.learn_and_join(source, **options)
    if save:
        phrases.save(save, force=force)
    if output or not list_phrases:
        _write_joined_text(text_path, chunks, phrases.scores, policy)
    if list_phrases:
        print_ranking(islice(phrases.scores.items(), n), as_json)


def _is_tokenized_text(stream: IO[bytes]) -> bool:
    return not re.search(rb"[\t\r]|[ \n] | \n", stream.read(SAMPLE_BYTES))


def _write_joined_text(path: str, chunks: Iterator[bytes], phrases: Iterable[str], policy: OverwritePolicy) -> None:
    """Plain text has no signature, so an earlier output is one that has one of `phrases` or equals the new output."""
    leading_bytes = b""
    while len(leading_bytes) < SAMPLE_BYTES and (chunk := next(chunks, None)) is not None:
        leading_bytes += chunk

    def is_joined_text(stream: IO[bytes]) -> bool:
        sample = stream.read(SAMPLE_BYTES)
        is_identical = len(sample) < SAMPLE_BYTES and sample == leading_bytes
        return is_identical or not set(sample.split()).isdisjoint(map(str.encode, phrases))

    with open_output(path, OutputKind(JOINED_TEXT, is_joined_text), policy) as file:
        file.writelines(chain([leading_bytes], chunks))
