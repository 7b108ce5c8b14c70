"""Value types, and the parser that validates every setting and query argument."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from w2v.errors import W2VError
from w2v.tokenization import PATTERN_PREFIXES, TOKENIZER_NAMES, VERSION_1_WORDS, compile_pattern

type WordsArgument = str | Iterable[str]


@dataclass(frozen=True)
class ValueType:
    """The values that a setting or argument accepts. Apply it with `parse_value`."""

    metavar: str
    """The placeholder in `--help`."""
    description: str
    """Completes the error message "NAME must be ..."."""
    convert: Callable[[Any], Any]
    """Converts a Python value or command-line text, and raises an exception if it is invalid."""


def parse_value(name: str, value: Any, value_type: ValueType) -> Any:
    """Return `value` converted to `value_type`. If it is invalid, raise `W2VError` naming the parameter `name`."""
    try:
        return value_type.convert(value)
    except ValueError, TypeError, LookupError, OverflowError:
        raise W2VError(f"{name} must be {value_type.description}, not {value!r}") from None


def parse_count(name: str, value: int, minimum: int = 1, maximum: int = 10**12) -> int:
    """Return `value` as an integer from `minimum` to `maximum`, or raise `W2VError` naming `name`."""
    return parse_value(name, value, make_int_type(minimum, maximum))


def parse_choice(name: str, value: str, choices: Iterable[str]) -> str:
    """Return `value` in lower case if it is one of `choices`, or raise `W2VError` naming `name`."""
    return parse_value(name, value, make_choice_type(choices))


def to_word_list(words: WordsArgument) -> list[str]:
    """Return `words` as a list. A string is one word, not a sequence of characters."""
    return list(words) if isinstance(words, Iterable) and not isinstance(words, str) else [words]


def _require_valid[T](value: T, is_valid: bool) -> T:
    if not is_valid:
        raise ValueError
    return value


def make_int_type(minimum: int, maximum: int) -> ValueType:
    """Return the type of the integers from `minimum` to `maximum` inclusive. It rejects booleans and floats."""

    def convert_int(value: Any) -> int:
        number = int(_require_valid(value, isinstance(value, str | Integral) and not isinstance(value, bool)))
        return _require_valid(number, minimum <= number <= maximum)

    return ValueType("N", f"an integer from {minimum:,} to {maximum:,}", convert_int)


def make_float_type(minimum: float, maximum: float, *, exclusive_minimum: bool = False) -> ValueType:
    """Return the type of the numbers from `minimum` to `maximum`. `exclusive_minimum` rejects `minimum` itself."""

    def convert_float(value: Any) -> float:
        number = float(_require_valid(value, isinstance(value, str | Real)))
        return _require_valid(number, minimum <= number <= maximum and not (exclusive_minimum and number == minimum))

    lower_bound = f"above {minimum:g}, up" if exclusive_minimum else f"from {minimum:g}"
    return ValueType("X", f"a number {lower_bound} to {maximum:g}", convert_float)


def make_choice_type(choices: Iterable[str]) -> ValueType:
    """Return the type that accepts the lower-case strings in `choices`, case-insensitively."""
    names = tuple(choices)

    def convert_choice(value: Any) -> str:
        return _require_valid(str(value).lower(), str(value).lower() in names)

    return ValueType("|".join(names), f"one of {', '.join(names)}", convert_choice)


def make_string_type(metavar: str) -> ValueType:
    """Return the type of non-empty strings and paths, shown as `metavar` in `--help`."""
    return ValueType(metavar, "a non-empty string", lambda value: os.fspath(_require_valid(value, value != "")))


def make_quantity_type(metavar: str, description: str, unit_factors: Mapping[str, int], minimum: int) -> ValueType:
    """Return the type of numbers with a suffix from `unit_factors`, converted to at least `minimum` base units."""

    def convert_quantity(value: Any) -> int:
        number, unit = re.split(r"\s*(?=[a-z]*$)", str(value).strip().lower(), maxsplit=1)
        quantity = round(float(number) * unit_factors[unit])
        return _require_valid(quantity, quantity >= minimum)

    return ValueType(metavar, description, convert_quantity)


def _convert_column(value: Any) -> str:
    is_number = isinstance(value, Integral) and not isinstance(value, bool)
    return str(_require_valid(value, is_number or (isinstance(value, str) and value != "")))


def _convert_columns(value: Any) -> str | tuple[str, ...]:
    names = tuple(map(_convert_column, value if isinstance(value, list | tuple) else [value]))
    return names if len(names) > 1 else names[0]


def _convert_delimiter(value: Any) -> str:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(value, value)
    return _require_valid(delimiter, bool(re.fullmatch(r'[^"\r\n\ud800-\udfff]{1,8}', delimiter)))


def _convert_length_range(value: Any) -> tuple[int, int]:
    bounds = [int(bound) for bound in (value.split("-") if isinstance(value, str) else value)]
    return _require_valid((bounds[0], bounds[-1]), len(bounds) <= 2 and 1 <= bounds[0] <= bounds[-1] <= 16)


def _convert_tokenizer(value: Any) -> str:
    if isinstance(value, re.Pattern):  # Its flags become inline flags, so that the model can store it as text.
        inline_flags = "".join(letter for letter in "aimsx" if value.flags & re.RegexFlag[letter.upper()])
        value = "regex:" + (f"(?{inline_flags})" if inline_flags else "") + value.pattern
    try:
        pattern = compile_pattern(str(value))
    except re.PatternError as error:
        raise W2VError(f"--tokenizer has an invalid regular expression: {error}") from None
    if pattern:
        return _require_valid(value, pattern.pattern != "")
    return make_choice_type([*TOKENIZER_NAMES, VERSION_1_WORDS]).convert(value)


_BYTE_UNITS = {prefix + unit: 1024**power for power, prefix in enumerate(["", *"kmgt"]) for unit in ("", "b", "ib")}
_TIME_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_TOKENIZER_FORMS = (*TOKENIZER_NAMES, *(f"{prefix}PATTERN" for prefix in PATTERN_PREFIXES))

TOKENIZER = ValueType("words|cased|space|regex:PATTERN", f"one of {', '.join(_TOKENIZER_FORMS)}", _convert_tokenizer)
FLAG = ValueType("", "True or False", lambda value: bool(_require_valid(value, value in (True, False))))
SIZE = make_quantity_type("SIZE", "a size of 64M or more, such as 500M or 2G", _BYTE_UNITS, 64 << 20)
DURATION = make_quantity_type("TIME", "a duration such as 90s, 30m, 2h or 1d", _TIME_UNITS, 0)
LENGTH_RANGE = ValueType("MIN-MAX", "two lengths from 1 to 16, such as 3-6", _convert_length_range)
COLUMN = ValueType("COLUMN", "a column's name or number", _convert_column)
COLUMNS = ValueType("COLUMN", "a column's name or number, or a list of them", _convert_columns)
DELIMITER = ValueType("TEXT", "tab, space, or up to 8 characters other than quotes and line ends", _convert_delimiter)
