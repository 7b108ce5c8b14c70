"""SQL parsers for timestamps and numbers. One parser must accept a whole column, and the values determine which."""

from typing import NamedTuple

_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"]


class ValueParser(NamedTuple):
    """A SQL `template` that converts the text VALUE to a number, or to NULL. A date becomes seconds."""

    template: str
    is_date: bool = False

    def build_sql(self, column: str) -> str:
        """Return SQL that parses `column`."""
        return self.template.replace("VALUE", column)


type ParserGroups = list[list[ValueParser]]
"""Groups of candidate parsers, tried in order. Parsers of one group that accept a column must agree on its values."""


def _make_number_parser(text_sql: str) -> ValueParser:
    return ValueParser(f"CASE WHEN isfinite(try_cast({text_sql} AS DOUBLE)) THEN try_cast({text_sql} AS DOUBLE) END")


def _make_localized_number_parser(decimal_mark: str, thousands_separator: str) -> ValueParser:
    separators = f"[{thousands_separator} \u00a0\u202f’]"
    pattern = rf"\s*[-+]?(\d+|[1-9]\d{{0,2}}({separators}\d{{3}})+)([{decimal_mark}]\d+)?([eE][-+]?\d+)?\s*"
    plain_parser = _make_number_parser(f"replace(regexp_replace(VALUE, '{separators}', '', 'g'), ',', '.')")
    return ValueParser(f"CASE WHEN regexp_full_match(VALUE, '{pattern}') THEN {plain_parser.template} END")


def _make_date_parser(*date_formats: str) -> ValueParser:
    """A space in `date_formats` also matches a slash, period, hyphen or comma. Two-digit years are tried first."""
    normalized_sql = r"regexp_replace(trim(VALUE), '^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)[.,T]?\s*', '\1 \2 \3 ')"
    formats = [
        date_format.replace("%Y", year_format) + time_format
        for date_format in date_formats
        for year_format in (("%Y",) if date_format.startswith("%Y") else ("%y", "%Y"))
        for time_format in _TIME_FORMATS
    ]
    timestamp_sql = f"try_strptime(trim(replace({normalized_sql}, '\u202f', ' ')), {formats})"
    return ValueParser(f"epoch_us({timestamp_sql}) / 1e6", is_date=True)


def _make_protocol_date_parser() -> ValueParser:
    """Accept the dates of Twitter, mail, HTTP, server logs, JavaScript and `date`, without weekday and punctuation."""
    ignored = r"^\W*[A-Z][a-z]{2}[a-z]*day\b|^\W*(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b|\b(GMT|UTC)\b|\(.*\)|[][,/]"
    text_sql = f"trim(regexp_replace(regexp_replace(VALUE, '{ignored}', ' ', 'g'), ' +', ' ', 'g'))"
    templates = ["%b %d %H:%M:%S{} %Y", "%d %b %Y %H:%M:%S{}", "%d %b %Y:%H:%M:%S{}", "%b %d %Y %H:%M:%S{}"]
    formats = [template.format(zone) for template in templates for zone in (" %z", "")]
    return ValueParser(f"epoch_us(try_strptime({text_sql}, {formats})) / 1e6", is_date=True)


_PLAIN_NUMBER = _make_number_parser("VALUE")
_LOCALIZED_NUMBERS = [_make_localized_number_parser(".", ","), _make_localized_number_parser(",", ".")]
# A bare cast would parse 01-02-03 as the year 1, and "infinity" as a date.
_ISO_DATE = ValueParser(
    "CASE WHEN ltrim(VALUE) BETWEEN '1' AND '3' AND year(try_cast(VALUE AS TIMESTAMP)) > 999 "
    "THEN epoch_us(try_cast(VALUE AS TIMESTAMPTZ)) / 1e6 END",
    is_date=True,
)
_DATES_BY_ORDER = {"dmy": _make_date_parser("%d %m %Y"), "mdy": _make_date_parser("%m %d %Y")}
_MONTH_NAME_DATE = _make_date_parser("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_YEAR_FIRST_DATE = _make_date_parser("%Y %m %d")
_TIME_OF_DAY = ValueParser(r"epoch(try_cast(regexp_extract(VALUE, '^\s*\d+:[\d:.]+\s*$') AS TIME))", is_date=True)

NANOSECONDS_SQL = (
    r"CASE WHEN strlen(VALUE) > 26 THEN rpad(regexp_extract(VALUE, ':\d\d\.\d{6}(\d{1,3})', 1), 3, '0') ELSE '0' END"
)
"""The digits of a date's VALUE that follow the microseconds, which the parsers discard."""
NUMBER_PARSERS: ParserGroups = [[_PLAIN_NUMBER], _LOCALIZED_NUMBERS]


def get_time_parsers(date_order: str | None) -> ParserGroups:
    """Return the parsers for a time column. Without a `date_order`, both dmy and mdy are candidates."""
    dates = [_DATES_BY_ORDER[date_order]] if date_order else list(_DATES_BY_ORDER.values())
    return [
        [_PLAIN_NUMBER],
        [_ISO_DATE],
        dates,
        [_MONTH_NAME_DATE],
        [_YEAR_FIRST_DATE],
        [_make_protocol_date_parser()],
        [_TIME_OF_DAY],
        _LOCALIZED_NUMBERS,
    ]
