"""The tokenizer rules. Queries call them directly, and `corpus.tokens.scanner` builds lookup tables from them.

A raw token is a maximal sequence of non-separator characters. The `space` tokenizer keeps it unchanged, and `words` and
`cased` normalize it. A pattern tokenizer returns the matches of a regular expression instead.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

TOKENIZER_NAMES = ("words", "cased", "space")
PATTERN_PREFIXES = ("regex:", "lower-regex:")
WORD_RULES_VERSION = 2
"""Stored with each model, checkpoint and phrases file. Those without it have version 1."""
VERSION_1_WORDS = "words-1"
"""`words` under version 1, in which spelling marks and infix marks are separators, and İ keeps its dot."""

MAX_TOKEN_BYTES = 1000  # Of UTF-8, before normalization. A longer token is skipped, not truncated.
ASCII_WHITESPACE = " \t\n\r\v\f"
LINE_TERMINATORS = "\n\r\x85\u2028\u2029"  # For `words` and `cased`; the others recognize only the first two.
JOINERS = "'’_"  # Kept inside a token and stripped from its ends.
INFIX_MARKS = '\xb7\u0387\u055f\u05f4\u2027"'
"""Kept between two letters, and otherwise separators: UAX #29's MidLetter without its colons, and its Double_Quote."""

# Soft hyphens, direction marks, word joiners, variation selectors and misplaced byte-order marks.
_INVISIBLE_CHARACTER = re.compile("[\xad\u061c\u200e\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_JOIN_CONTROLS = "\u200c\u200d"  # Persian and Indic orthography needs these zero-width characters.
# The punctuation and modifier symbols in UAX #29's ALetter, Mongolian's vowel separator, and two more apostrophes.
_SPELLING_MARK = re.compile(
    "[\u02c2-\u02c5\u02d2-\u02d7\u02de\u02df\u02e5-\u02eb\u02ed\u02ef-\u02ff\u055a-\u055c\u055e\u058a\u05f3\u070f"
    "\ua708-\ua716\ua720\ua721\ua789\ua78a\uab5b\u180e\u2018\uff07]"
)
_INFIX_MARK = re.compile(f"[{INFIX_MARKS}]")
_LEADING_NON_ALPHANUMERICS = re.compile(r"\n(?:[^\w\n]|_)+")
_TRAILING_JOINERS = re.compile(r"['_](?<!['_]{2})['_]*+\n")
_DOTTED_I = re.compile("i\u0307+")  # The lower case of Turkish İ.
_NON_ALPHANUMERIC = re.compile(r"\W")
_ASCII_BYTES = bytes(range(128))
_LINE_END = re.compile("\r\n?|\n")


def apply_word_rules(tokenizer: str, version: int) -> str:
    """Return the tokenizer that implements the setting `tokenizer` under `version` of the word rules."""
    return VERSION_1_WORDS if (tokenizer, version) == ("words", 1) else tokenizer


def compile_pattern(tokenizer: str) -> re.Pattern[str] | None:
    """Return the regular expression of `tokenizer`, or None if it has none. Raises `re.PatternError` if invalid."""
    return re.compile(tokenizer.partition(":")[2]) if tokenizer.startswith(PATTERN_PREFIXES) else None


def is_separator(character: str, tokenizer: str) -> bool:
    """Return whether `character` ends a token under `tokenizer`, whatever its neighbours are."""
    if tokenizer == "space":
        return character in ASCII_WHITESPACE
    return not (
        character.isalnum()
        or character in JOINERS + _JOIN_CONTROLS
        or unicodedata.category(character).startswith("M")
        or _INVISIBLE_CHARACTER.match(character)
        or (tokenizer != VERSION_1_WORDS and (character in INFIX_MARKS or _SPELLING_MARK.match(character)))
    )


def can_adjoin_infix(character: str, mark: str) -> bool:
    """Return whether `character` is a letter that the infix `mark` joins to another.

    Only Hebrew spells words with a double quote. Chinese, Japanese and Korean separate words with a middle dot.
    """
    if mark == '"':
        is_in_script = "\u0591" <= character <= "\u05f2" or "\ufb1d" <= character <= "\ufb4f"
    else:
        is_in_script = character < "\u1100" or "\u1200" <= character < "\u2e80" or "\ufb00" <= character <= "\ufb4f"
    return is_in_script and unicodedata.category(character)[0] in "LM"


def _mask_infix_mark(match: re.Match[str]) -> str:
    mark, neighbours = match[0], (match.string[match.start() - 1], match.string[match.end()])
    return mark if all(can_adjoin_infix(neighbour, mark) for neighbour in neighbours) else " "


def convert_to_lower_case(text: str) -> str:
    """Return `text` in lower case and NFC. Unlike case folding, this keeps "maße" distinct from "masse"."""
    text = unicodedata.normalize("NFC", text.lower())
    return unicodedata.normalize("NFC", _DOTTED_I.sub("i", text)) if "\u0307" in text else text


def normalize_tokens(raw_tokens: str, tokenizer: str) -> str:
    """Trim and NFC-normalize `raw_tokens`, and lower-case them unless `tokenizer` is "cased".

    A line feed follows each token, in the argument and in the result. A token may become empty.
    """
    return _fold_tokens(_trim_tokens(raw_tokens), tokenizer)


def _trim_tokens(raw_tokens: str) -> str:
    tokens = _INVISIBLE_CHARACTER.sub("", raw_tokens).replace("’", "'").replace("‘", "'").replace("\uff07", "'")
    return _TRAILING_JOINERS.sub("\n", _LEADING_NON_ALPHANUMERICS.sub("\n", "\n" + tokens))[1:]


def _fold_tokens(tokens: str, tokenizer: str) -> str:
    if tokenizer == "words":
        return convert_to_lower_case(tokens)
    return unicodedata.normalize("NFC", tokens if tokenizer == "cased" else tokens.lower())


def is_normalized(character: str) -> bool:
    """Return True only if `normalize_tokens` leaves every token made of characters like `character` unchanged."""
    may_compose = "\u1100" <= character <= "\u11ff" or character > "\uffff"  # Hangul jamo, and some rare letters.
    return character.isalnum() and not may_compose and unicodedata.normalize("NFC", character.lower()) == character


def find_matches(line: str, pattern: re.Pattern[str], tokenizer: str) -> list[str]:
    """Return the non-empty matches of `pattern`, which is that of `tokenizer`, in the NFC form of `line`."""
    line = unicodedata.normalize("NFC", line)
    matches = [match[0] for match in pattern.finditer(line)] if pattern.groups else pattern.findall(line)
    if tokenizer.startswith("lower-"):
        matches = convert_to_lower_case("\n".join(matches)).split("\n")
    return list(filter(None, matches))


def _drop_overlong_tokens(tokens: list[str]) -> list[str]:
    return [token for token in tokens if 0 < len(token.encode(errors="surrogatepass")) <= MAX_TOKEN_BYTES]


def tokenize(text: str, tokenizer: str) -> list[str]:
    """Return the tokens of `text` under `tokenizer`, which is a value of --tokenizer or VERSION_1_WORDS."""
    if pattern := compile_pattern(tokenizer):
        lines = _LINE_END.split(text)
        return _drop_overlong_tokens([token for line in lines for token in find_matches(line, pattern, tokenizer)])
    return list(filter(None, tokenize_to_lines([text], tokenizer).split(" ")))


def tokenize_to_lines(texts: Iterable[str], tokenizer: str) -> str:
    """Return a line for each of `texts`, with one or more spaces around each token. `tokenizer` has no pattern.

    Each step covers all the texts, which is much faster than a loop over them.
    """
    lines, marks = _mask_separators(texts, tokenizer)
    span = MAX_TOKEN_BYTES // 8  # An overlong token covers a whole span.
    if not all(" " in lines[start : start + span] for start in range(0, len(lines) - span + 1, span)):
        lines = lines if tokenizer == "space" else _INFIX_MARK.sub(_mask_infix_mark, lines)
        lines = "\n".join(
            line if len(line) <= 2 * span else " ".join(["", *_drop_overlong_tokens(line.split(" ")), ""])
            for line in lines.split("\n")
        )
    if tokenizer == "space":
        return lines
    parts = re.split(f"([{re.escape(marks)}][^ ]*)", lines)  # Only the few tokens with a mark need trimming.
    for index in range(1, len(parts), 2):
        parts[index - 1], _, prefix = parts[index - 1].rpartition(" ")
        parts[index] = _trim_raw_token(prefix + parts[index])
    return _fold_tokens("".join(parts), tokenizer)


@lru_cache(1 << 14)
def _trim_raw_token(raw_token: str) -> str:
    masked_token = _INFIX_MARK.sub(_mask_infix_mark, f" {raw_token} ")
    return " " + _trim_tokens(masked_token.replace(" ", "\n")).replace("\n", " ")


@cache
def _make_ascii_mask(tokenizer: str) -> bytes:
    """Return a table that maps the ASCII separators to a space, and 0xFF, which UTF-8 never uses, to a line feed."""
    return bytes(32 if byte < 128 and is_separator(chr(byte), tokenizer) else byte for byte in range(255)) + b"\n"


def _mask_separators(texts: Iterable[str], tokenizer: str) -> tuple[str, str]:
    """Return `texts` as space-padded lines with spaces for separators, and the non-alphanumerics that may remain."""
    encoded = b" \xff ".join([text.encode("utf-8", "surrogatepass") for text in texts])
    encoded = b" %b " % encoded.translate(_make_ascii_mask(tokenizer))  # Many times faster than `str.translate`.
    lines, marks = encoded.decode("utf-8", "surrogatepass"), "\"'_"
    non_ascii_text = encoded.translate(None, _ASCII_BYTES).decode("utf-8", "surrogatepass")
    for character in sorted(set(_NON_ALPHANUMERIC.findall(non_ascii_text))):
        if is_separator(character, tokenizer):
            lines = lines.replace(character, " ")
        else:
            marks += character
    return lines, marks
