"""The unit of a numeric time column, and the moment at which --holdout splits a log."""

import logging
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.readers.event_store import EventStore
from w2v.errors import W2VError
from w2v.files.scratch import SpillFile
from w2v.settings import Settings

# Numbers that could be spreadsheet serial dates, YYYYMMDD or YYYYMMDDhhmmss, as well as seconds.
AMBIGUOUS_TIME_RANGES = [(25_000, 75_000), (19e6, 21e6), (19e12, 21e12)]
# Unix timestamps from these values upward are in milliseconds, microseconds and nanoseconds.
TIME_UNIT_THRESHOLDS = [1e11, 1e14, 1e17]
UNIT_NAMES = ["seconds", "milliseconds", "microseconds", "nanoseconds"]
# The first and last Unix timestamp of the years 1979 to 2103, in each unit.
UNIT_BOUNDARIES = np.outer(1000.0 ** np.arange(len(UNIT_NAMES)), [3e8, 4.2e9]).ravel()

logger = logging.getLogger("w2v")


def unify_time_units(store: EventStore, column_name: str | None, min_time: float, max_time: float) -> None:
    """If `store` has Unix timestamps in several units, convert them to the finest.

    Numbers between two units' ranges show that the column is a counter, which is left unchanged.
    """
    first_range, last_range = np.searchsorted(UNIT_BOUNDARIES, [min_time, max_time])
    if last_range - max(first_range, 1) < 2:
        return
    counts = np.zeros(len(UNIT_BOUNDARIES) + 1, np.int64)
    for batch in store.batches:
        np.add.at(counts, np.searchsorted(UNIT_BOUNDARIES, store.read_events(batch)["time"]), 1)
    units = np.flatnonzero(counts[1::2])
    if len(units) < 2 or counts[2 * units[0] + 2 : 2 * units[-1] + 1 : 2].any():
        return
    factors = np.ones(len(counts))
    factors[2 * units + 1] = 1000.0 ** (units[-1] - units)
    for batch in store.batches:
        events = store.read_events(batch)
        events["time"] *= factors[np.searchsorted(UNIT_BOUNDARIES, events["time"])]
        batch.offset = store.write_events(events)
    names = " and ".join(UNIT_NAMES[unit] for unit in units)
    logger.warning(f"{column_name!r} has Unix timestamps in {names}: all are read as {UNIT_NAMES[units[-1]]}.")


def scale_gap(settings: Settings, min_time: float, max_time: float) -> float:
    """Return --gap in the unit of a column of numbers in this range. Raises W2VError if the unit is ambiguous."""
    assert settings.gap is not None
    if any(low <= min_time and max_time < high for low, high in AMBIGUOUS_TIME_RANGES):
        raise W2VError(
            f"--gap needs the unit of {settings.time!r}, and {max_time:.15g} could be a date or seconds: "
            "use dates such as 2024-01-31 18:30, or Unix timestamps"
        )
    return settings.gap * 1000.0 ** bisect_right(TIME_UNIT_THRESHOLDS, max_time)


def find_holdout_cutoff(store: EventStore, settings: Settings) -> float:
    """Return the time after which --holdout of the events fall. Raises W2VError if all have the same time."""
    file = SpillFile(settings.scratch)
    for batch in store.batches:
        file.append(np.ascontiguousarray(store.read_events(batch)["time"]))
    times: NDArray[np.float64] = np.memmap(file.truncate(), np.float64)
    rank = len(times) - 1 - int(len(times) * settings.holdout)
    times.partition(rank)
    if times[rank] < times.max():
        return float(times[rank])
    if times[rank] == times.min():
        raise W2VError(f"--holdout selects the latest events, but all have the same {settings.time!r}")
    return float(np.nextafter(times[rank], -np.inf))
