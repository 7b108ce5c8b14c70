"""Options that several commands share, and shell completion."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import click

from w2v.errors import W2VError
from w2v.settings import MAX_VOCABULARY_SIZE, SETTING_FIELDS, SettingSpec, format_option
from w2v.settings.validation import COLUMNS, DURATION, FLAG, SIZE

DEFAULT_MODEL_PATH = "model.w2v"
POSITIVE_INT = click.IntRange(min=1)
MAX_COMPLETIONS = 100

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all of `decorators`, which `--help` lists in the same order."""
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _format_default(spec: SettingSpec) -> str:
    if spec.is_adaptive:
        return "  [default: depends on the corpus]"
    if not spec.default or spec.default == MAX_VOCABULARY_SIZE:
        return ""
    if spec.value_type is SIZE:
        return f"  [default: {spec.default >> 30}G]"
    return f"  [default: {spec.default}{'s' if spec.value_type is DURATION else ''}]"


def _make_setting_option(name: str) -> Decorator:
    spec = SETTING_FIELDS[name]
    attributes: dict[str, Any] = {"is_flag": True} if spec.value_type is FLAG else {"metavar": spec.value_type.metavar}
    if spec.value_type is COLUMNS:
        attributes |= {"multiple": True, "callback": lambda context, parameter, names: names or None}
    return click.option(format_option(name), default=None, help=spec.help + _format_default(spec), **attributes)


def add_setting_options(*names: str) -> Decorator:
    """Add an option for each setting in `names`. Values stay unparsed, or None, for `Settings.from_options`."""
    return _combine_options(*map(_make_setting_option, names))


def add_count_option(default: int | None = 10, help: str = "Number of results.") -> Decorator:
    """Add `-n`, a positive integer with this `default` and `help` text."""
    return click.option("-n", type=POSITIVE_INT, default=default, metavar="N", show_default=True, help=help)


class _ModelPath(click.Path):
    def split_envvar_value(self, rv: str) -> list[str]:
        """W2V_MODEL is one path, even for a command that takes several."""
        return [rv]


_make_model_option = partial(click.option, "-m", "--model", type=_ModelPath(), metavar="FILE", envvar="W2V_MODEL")
model_option = _make_model_option(
    "path", default=DEFAULT_MODEL_PATH, help=f"Model file.  [default: $W2V_MODEL, or {DEFAULT_MODEL_PATH}]"
)
models_option = _make_model_option(
    "model_paths", multiple=True, default=[DEFAULT_MODEL_PATH], help="Model file; repeat for several."
)
vector_file_options = _combine_options(
    click.option(
        "--limit", type=POSITIVE_INT, metavar="N", help="Load only the N most frequent words, or a file's first N rows."
    ),
    click.option("--encoding", metavar="NAME", help="Encoding of the input text files, if not UTF-8."),
    click.option("--unescape", is_flag=True, help="Decode percent escapes in a vector file, as `export` writes them."),
)
model_or_vector_file_options = _combine_options(model_option, vector_file_options)
"""The keyword arguments of `w2v.load`, for a command that also accepts another tool's vector file."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option(
    "--force", is_flag=True, help="Replace an existing file even if it is not this kind of output."
)
among_option = click.option("--among", type=POSITIVE_INT, metavar="N", help="Search only the N most frequent words.")
rank_option = click.option(
    "--rank",
    type=click.Choice(["discounted", "cosine"]),
    default="discounted",
    show_default=True,
    help="Penalize words that are rarer than the query, or rank by plain cosine.",
)
pooling_option = click.option(
    "--pooling",
    type=click.Choice(["sif", "mean"]),
    default="sif",
    show_default=True,
    help="Weight a sentence's words by smooth inverse frequency and centre it, or take their plain mean.",
)
normalize_option = click.option("--normalize", is_flag=True, help="Scale each vector to unit length.")


def complete_word(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    """Return the most frequent words that start with `prefix`, for the shell; none if the model is unreadable."""
    from w2v.model.serialization import load_embeddings

    with suppress(W2VError, OSError):
        vocabulary = load_embeddings(context.params.get("path") or DEFAULT_MODEL_PATH, matrix_names=()).vocabulary
        words = map(vocabulary.words.__getitem__, vocabulary.get_most_frequent_rows())
        # The shell inserts a completion unquoted, so only alphanumeric words are offered.
        matches = (word for word in words if word.startswith(prefix) and word.replace("_", "").isalnum())
        return list(islice(matches, MAX_COMPLETIONS))
    return []


def read_item_list(path: str, encoding: str) -> list[str]:
    """Read one item per line, removing the CSV quotes that a spreadsheet adds to a name with a comma."""
    from w2v.files.input import InputFile, read_lines

    names = [line for line in read_lines(InputFile.from_path(path), encoding) if line.strip()]
    return [name[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")+"', name) else name for name in names]
