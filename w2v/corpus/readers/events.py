"""The reader of `--format events`: turns unordered event tables into one line per group, sorted by time."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.id_stream import IdStreamWriter
from w2v.corpus.readers.counted_items import HELD_OUT_BIT, CountedItems
from w2v.corpus.readers.event_groups import GroupKeys
from w2v.corpus.readers.event_order import EventRules, build_events
from w2v.corpus.readers.event_store import EventStore, StoredBatch
from w2v.corpus.readers.event_times import find_holdout_cutoff, scale_gap, unify_time_units
from w2v.corpus.readers.item_interner import ItemInterner
from w2v.corpus.source import FileSource, IterableSource, Source, TableSource
from w2v.corpus.tables.input_table import TableInput
from w2v.corpus.tables.iso_dates import parse_iso_dates
from w2v.corpus.tables.number_column import DeferredColumn, DeferredValues, Numbers, parse_integers
from w2v.corpus.tables.opening import TableOpener
from w2v.corpus.tables.row_batch import RowBatch
from w2v.corpus.tables.value_parsers import NUMBER_PARSERS, get_time_parsers
from w2v.corpus.tokens.string_array import StringArray
from w2v.errors import W2VError
from w2v.files.scratch import SpillFile
from w2v.model.arrays import Int64Array
from w2v.settings import Settings
from w2v.system.threads import map_in_threads

INVALID_NUMBER = "which is not a number in the format of the preceding rows"
INVALID_TIME = "which is not a time in the format of the preceding rows: use numbers, or dates such as 2024-01-31 18:30"

logger = logging.getLogger("w2v")


def read_events(
    source: Source | None, settings: Settings, *, test_source: Source | None = None, keep_group_names: bool = False
) -> CountedItems:
    """Read events from files or in-memory tables, with the parameters of `read_items`.

    Raise `W2VError` for a malformed table, a missing column, or an invalid time or weight.
    """
    event_log = _EventLog(settings, keep_group_names=keep_group_names)
    with TableOpener(settings) as opener:
        event_log.load_tables(opener, _get_table_inputs(source), is_test=False)
        event_log.load_tables(opener, _get_table_inputs(test_source), is_test=True)
        event_log.parse_deferred_values(opener)
    return event_log.sort_events(holdout=settings.holdout if test_source is None else 0)


def _get_table_inputs(source: Source | None) -> Sequence[TableInput]:
    match source:
        case FileSource(files):
            return files
        case TableSource(tables):
            return tables
        case IterableSource(items):
            raise W2VError(f"events must be files, or a pandas, Polars or Arrow table, not a {type(items).__name__}")
    return ()


class _LoadedBatch(NamedTuple):
    stored: StoredBatch
    deferred: dict[str, tuple[DeferredValues, int]]
    """By field, the values for DuckDB, and the offset of their events' positions."""
    skipped_count: int
    first_skipped_location: str


class _EventLog:
    """Loads events into an `EventStore`."""

    def __init__(self, settings: Settings, *, keep_group_names: bool) -> None:
        self.settings, self.store = settings, EventStore(settings)
        self.items, self.groups = ItemInterner(), GroupKeys(keep_names=keep_group_names)
        self.group_columns = [settings.group] if isinstance(settings.group, str) else list(settings.group or ())
        names = {"time": settings.time, "weight": settings.weight}
        self.number_columns = {field: DeferredColumn(name, settings.scratch) for field, name in names.items() if name}
        self.fields_with_text: set[str] = set()
        self.positions_file = SpillFile(settings.scratch)
        self.position_offsets: dict[str, list[int]] = {field: [] for field in self.number_columns}
        self.time_extremes: list[float] = []
        self.has_dates = self.has_integer_times = False

    def load_tables(self, opener: TableOpener, table_inputs: Sequence[TableInput], *, is_test: bool) -> None:
        names = [*self.group_columns, self.settings.item or "", *(c.name for c in self.number_columns.values())]

        def iter_batches() -> Iterator[RowBatch]:
            for table_input in table_inputs:
                with opener.open_table(table_input, names) as table:
                    yield from table.iter_batches(list(map(table.get_column_index, names)))

        skipped_count, location = 0, ""
        for batch in map_in_threads(partial(self._load_batch, is_test), iter_batches(), self.store.thread_count):
            self.store.batches.append(batch.stored)
            for field, (values, offset) in batch.deferred.items():
                self.number_columns[field].append(values)
                self.position_offsets[field].append(offset)
            skipped_count, location = skipped_count + batch.skipped_count, location or batch.first_skipped_location
        if skipped_count:
            logger.warning(
                f"Skipped {skipped_count:,} {'row' if skipped_count == 1 else 'rows'} with no "
                f"{self._describe_keys(' or no ')}, starting at {location}."
            )

    def _describe_keys(self, conjunction: str) -> str:
        return conjunction.join(map(repr, [*self.group_columns, self.settings.item]))

    def _load_batch(self, is_test: bool, batch: RowBatch) -> _LoadedBatch:
        (columns, has_empty_value), key_count = batch.extract_columns(), len(self.group_columns) + 1
        row_numbers, skipped_numbers = batch.row_numbers, batch.row_numbers[:0]
        if has_empty_value:
            has_values = np.array([column.lengths > 0 for column in columns])
            is_complete = has_values[:key_count].all(0)
            skipped_numbers = row_numbers[~is_complete & has_values.any(0)]
            columns, row_numbers = [column[is_complete] for column in columns], row_numbers[is_complete]
        groups = self.groups.hash_keys(columns[: key_count - 1])
        items = self.items.add(columns[key_count - 1])
        if is_test:
            items |= HELD_OUT_BIT
        texts = dict(zip(self.number_columns, columns[key_count:], strict=True))
        numbers = {field: parse_integers(column) for field, column in texts.items()}
        deferred_rows = {field: self._complete_values(field, texts[field], numbers[field].values) for field in texts}
        # Without times, a test basket is later than any in the history, whose ids it may reuse.
        times = numbers.get("time") or Numbers(np.full(len(items), float(is_test)), np.zeros(len(items), np.int16))
        weights = numbers["weight"].values if "weight" in numbers else np.ones(len(items))
        events, bucket_starts, positions = build_events(groups, items, *times, weights)
        deferred = {}
        for field, rows in deferred_rows.items():
            values = DeferredValues(texts[field][rows], batch.location_prefix, row_numbers[rows])
            deferred[field] = values, self.positions_file.append(positions[rows])
        self._record_time_extremes(times.values)
        location = f"{batch.location_prefix}{skipped_numbers[0]}" if len(skipped_numbers) else ""
        stored = StoredBatch(self.store.write_events(events), bucket_starts)
        return _LoadedBatch(stored, deferred, len(skipped_numbers), location)

    def _complete_values(self, field: str, texts: StringArray, values: NDArray[np.float64]) -> Int64Array:
        """Add the ISO dates among `texts` to the integer `values`, and return the rows that DuckDB must parse.

        Those include the first integer and the first date, so that DuckDB rejects a column that mixes formats.
        """
        is_integer, is_date = values >= (0 if field == "weight" else -np.inf), np.zeros(len(values), bool)
        if field == "time" and is_integer.any():
            self.has_integer_times = True
        if field == "time" and not is_integer.all():
            dates = parse_iso_dates(texts)
            if (is_date := ~np.isnan(dates)).any():
                self.has_dates, values[is_date] = True, dates[is_date]
        is_deferred = ~(is_integer | is_date)
        if is_deferred.any():
            self.fields_with_text.add(field)
        if len(values):
            is_deferred[[is_integer.argmax(), is_date.argmax()]] = True
        return np.flatnonzero(is_deferred)

    def _record_time_extremes(self, times: NDArray[np.float64]) -> None:
        if len(times):
            self.time_extremes.extend((times.min(), times.max()))

    def parse_deferred_values(self, opener: TableOpener) -> None:
        """Replace the NaNs that stand for the times and weights that no kernel parsed."""
        if self.has_dates and self.has_integer_times:
            self.fields_with_text.add("time")
        for field in sorted(self.fields_with_text):
            column = self.number_columns[field]
            if field == "time":
                parsers = get_time_parsers(self.settings.date_order)
                self.has_dates = column.parse_values(opener.connection, parsers, INVALID_TIME).is_date
                self.time_extremes.clear()
            else:
                column.parse_values(opener.connection, NUMBER_PARSERS, INVALID_NUMBER)
                column.check_values("value BETWEEN 0 AND 1e30", "but a weight must be from 0 to 1e30")
            for batch, offset, numbers in zip(
                self.store.batches, self.position_offsets[field], column.iter_parsed_batches(), strict=True
            ):
                events = self.store.read_events(batch)
                positions = self.positions_file.read(offset, len(numbers.values), np.int32)
                events[field][positions] = numbers.values
                if field == "time":
                    events["remainder"][positions] += numbers.remainders
                    self._record_time_extremes(events["time"])
                batch.offset = self.store.write_events(events)

    def sort_events(self, holdout: float) -> CountedItems:
        """Return the lines. A `holdout` takes whole baskets, or all events after a cutoff: no future one is trained."""
        settings, (item_names, item_rows) = self.settings, self.items.build_vocabulary()
        if not len(item_names):
            raise W2VError(f"the table has no row with both {self._describe_keys(' and ')}")
        self.groups.warn_about_missing_markers()
        if settings.time:
            max_gap = self._resolve_time_unit()
            time_cutoff = find_holdout_cutoff(self.store, settings) if holdout else np.inf
            rules = EventRules(item_rows, time_cutoff, 0, max_gap, settings.word_rules > 1, merge_repeats=False)
        else:
            rules = EventRules(item_rows, np.inf, int(holdout * 2**64), 0.0, uses_remainders=False, merge_repeats=True)
        writer = IdStreamWriter(settings.scratch, weighted=bool(settings.weight))
        times_file, has_weight = SpillFile(settings.scratch), False
        for ids, times, weights in self.store.iter_sorted(rules):
            writer.append(ids, weights)
            has_weight = has_weight or bool(weights.any())
            if settings.time:
                times_file.append(times)
        if not has_weight:
            raise W2VError(f"every weight in {settings.weight!r} is 0: at least one must be positive")
        all_times = np.asarray(np.memmap(times_file.truncate(), np.float64, "r")) if settings.time else None
        return CountedItems(item_names, writer.finish_stream(), settings.scratch, self.groups.get_names(), all_times)

    def _resolve_time_unit(self) -> float:
        """Give all times one unit, and return --gap in it."""
        settings, time_range = self.settings, (min(self.time_extremes), max(self.time_extremes))
        if not self.has_dates and settings.word_rules > 1:
            unify_time_units(self.store, settings.time, *time_range)
        if settings.gap is None:
            return np.inf
        return float(settings.gap) if self.has_dates else scale_gap(settings, *time_range)
