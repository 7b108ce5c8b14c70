"""--init: the settings that a run takes from an existing model or vector file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from w2v.corpus.source import Source, get_input_files, has_columns
from w2v.errors import W2VError
from w2v.files.input import InputFile, read_utf8_chunks
from w2v.model.embeddings import Embeddings
from w2v.settings import DIALECT_SETTINGS, SETTING_FIELDS, Settings, format_option, format_value
from w2v.settings.input_traits import INPUT_TRAITS
from w2v.settings.validation import parse_choice

PER_RUN_SETTINGS = frozenset({"epochs", "lr", "seed", "holdout", "freeze", "fade"})
"""Every other stored setting is inherited."""


def inherit_settings(options: Mapping[str, Any], initial_model: Embeddings | None, source: Source) -> Settings:
    """Return the settings for `options`, with the others from `initial_model` where they apply to `source`.

    Inherited settings count as explicit, so that corpus-dependent defaults do not replace them. Raises `W2VError` if
    `options` are invalid, change the input kind or the shape of the rows, or need a missing --init.
    """
    if initial_model is None:
        settings = Settings.from_options(**options)
        if settings.freeze or settings.fade < 1:
            raise W2VError(f"{'--freeze' if settings.freeze else '--fade'} needs --init MODEL")
        return settings
    saved = initial_model.settings
    inherited = (_select_inherited_values(saved, options, source) if saved else {}) | {"dim": initial_model.dim}
    if subwords := initial_model.subwords:  # A fastText model has these, but no settings.
        inherited |= {"subwords": subwords.ngram_lengths, "buckets": subwords.bucket_count}
    settings = Settings.from_options(**inherited | dict(options))
    if saved and settings.input_traits.is_ordered:
        settings = Settings.from_options(**inherited | {"direction": saved.direction} | dict(options))
    for name in ("dim", "subwords", "buckets") if initial_model.subwords else ("dim",):
        if name in inherited and getattr(settings, name) != inherited[name]:
            raise W2VError(
                f"{format_option(name)} must be {format_value(inherited[name])}, as in the --init model: omit it"
            )
    return replace(settings, ngram_hash=subwords.hash_name) if subwords else settings


def _select_inherited_values(saved: Settings, options: Mapping[str, Any], source: Source) -> dict[str, Any]:
    traits = INPUT_TRAITS[parse_choice("--format", options.get("format", saved.format), INPUT_TRAITS)]
    if saved.input_traits.has_items != traits.has_items:
        raise W2VError(f"the --init model was trained with --format {saved.format}: use that format")
    excluded_names = {*PER_RUN_SETTINGS, "direction", *set(saved.input_traits.option_names) - set(traits.option_names)}
    if not has_columns(source):
        excluded_names.update(["column"] if traits.has_items else ["column", *DIALECT_SETTINGS])
    # Any bytes are valid in a single-byte encoding, so inheriting one would silently garble a UTF-8 file.
    if saved.encoding == SETTING_FIELDS["encoding"].default or all(map(may_be_utf8, get_input_files(source))):
        excluded_names.add("encoding")
    stored_names = (name for name, spec in SETTING_FIELDS.items() if spec.is_stored)
    return {name: getattr(saved, name) for name in stored_names if name not in excluded_names}


def may_be_utf8(file: InputFile) -> bool:
    """Return whether `file` is valid UTF-8 without NUL bytes, or cannot be read twice to find out."""
    try:
        return file.path is None or all(b"\0" not in chunk for chunk in read_utf8_chunks(file, "utf-8", "strict"))
    except W2VError:
        return False
