"""Reads the inputs of `Model`'s recommendation methods: item labels, and the groups of an event log."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.model.embeddings import Embeddings
from w2v.queries.recommendation import RecommendationRequest, make_history_request, shorten_history
from w2v.settings import Settings

if TYPE_CHECKING:
    from w2v.corpus.source import Source

type LabelsArgument = Mapping[str, str] | PathLike | None

LOG_OPTION_NAMES = ("group", "item", "time", "date_order", "delimiter", "no_header", "encoding", "memory", "scratch")
"""The settings that may differ between the training log and another event log."""

logger = logging.getLogger("w2v")


def resolve_labels(embeddings: Embeddings, source: LabelsArgument, encoding: str) -> Mapping[str, str]:
    """Return the titles by item id from `source`: a mapping, a table in `encoding`, or None for no titles.

    Raises `W2VError` if a table is unreadable or has no item of `embeddings`.
    """
    if source is None or isinstance(source, Mapping):
        return {} if source is None else source
    from w2v.corpus.readers.labels import read_labels

    item_column = embeddings.settings.item if embeddings.settings else None
    titles = read_labels(source, item_column, Settings.from_options(encoding=encoding))
    vocabulary = embeddings.vocabulary
    if all(vocabulary.find_row(item) < 0 for item in titles):
        contents = f"ids such as {next(reversed(titles))!r:.60}" if titles else "no rows"
        raise W2VError(
            f"the labels have {contents}, and match no item of the model, such as {vocabulary[0]!r:.60}: "
            "write the ids as in the training data, in a column of the same name or in the first column"
        )
    return titles


def make_log_settings(embeddings: Embeddings, log_options: Mapping[str, Any]) -> Settings:
    """Return the settings for reading another event log: those of `embeddings`, overridden by `log_options`.

    Raises `W2VError` for a model that was not trained on items, or an option outside `LOG_OPTION_NAMES`.
    """
    if not (embeddings.settings and embeddings.has_items):
        raise W2VError("an event log needs a model that was trained with --format events, baskets or sequences")
    if unknown_names := log_options.keys() - LOG_OPTION_NAMES:
        raise W2VError(f"unknown option {min(unknown_names)!r}: an event log takes {', '.join(LOG_OPTION_NAMES)}")
    overrides = {name: value for name, value in log_options.items() if value is not None}
    stored_values = embeddings.settings.get_stored_values()
    settings = Settings.from_options(**stored_values | {"holdout": None, "weight": None} | overrides)
    return replace(settings, word_rules=embeddings.word_rules)


def read_group_requests(
    embeddings: Embeddings, source: Source, settings: Settings, *, repeats: bool
) -> Iterator[tuple[str, RecommendationRequest]]:
    """Read `source` with `settings` now, and return an iterator of each group's name and request.

    A request excludes all the group's items or, with `repeats`, only its latest. A group without a known item has an
    empty query, and is counted in a warning. Raises `W2VError` if `source` is unreadable.
    """
    from w2v.corpus.readers.counted_items import read_items

    counted_items = read_items(source, replace(settings, gap=None), keep_group_names=True)

    def generate_requests() -> Iterator[tuple[str, RecommendationRequest]]:
        assert counted_items.group_names is not None
        rows_by_item, unknown_group_count = counted_items.find_rows(embeddings.vocabulary), 0
        is_ordered = settings.input_traits.is_ordered
        for group_index, items in enumerate(counted_items.iter_lines()):
            seen_rows = rows_by_item[items]
            seen_rows = seen_rows[seen_rows >= 0]
            unknown_group_count += not len(seen_rows)
            request = shorten_history(embeddings, make_history_request(seen_rows, is_ordered, repeats=repeats))
            yield counted_items.group_names[group_index], request
        if unknown_group_count:
            logger.warning(f"Groups with no item in the model get popular items: {unknown_group_count:,}.")

    return generate_requests()
