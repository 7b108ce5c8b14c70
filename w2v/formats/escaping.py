"""Escapes for characters that an output format cannot hold, or that a spreadsheet would evaluate."""

import re

UNSAFE_IN_FIELD = "[ \t\n\r\v\f]|^\ufeff"
"""The characters that a space-separated field cannot hold."""
_JAVASCRIPT_SPACE = "[ \t-\r\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]"
UNSAFE_IN_LABEL = f'[\t\n\r\v\f]|^[\ufeff "]|^[=+@-](?=.)|^(?={_JAVASCRIPT_SPACE}+$).'
"""The characters that a tab-separated field cannot hold, or that start a spreadsheet formula or a blank label.

The Projector drops a line that JavaScript's `trim()` empties, which would shift all later labels.
"""

_PERCENT_ESCAPE = "%(?=[0-9A-Fa-f]{2})"
_FORMULA_CHARACTER = re.compile("[-=+@＝＋－＠]")
# A formula can also start inside a cell, if the spreadsheet splits at other separators. CSV quotes its commas.
_SEPARATORS = {False: ";\t\r\n", True: ",;\t\r\n"}
# Each match consumes all that a spreadsheet skips before a formula, which keeps the search linear.
_CELL_STARTS = {is_tsv: re.compile(f"""(?:(^)|[{separators}])['"\\s]*""") for is_tsv, separators in _SEPARATORS.items()}


def escape_words(words: list[str], unsafe_pattern: str, *, always: bool) -> list[str]:
    """Percent-encode the matches of `unsafe_pattern` in `words`, so that `urllib.parse.unquote` restores them.

    Existing percent sequences are encoded too, but only if `always` is set or some word matches `unsafe_pattern`.
    """
    if not always and not any(map(re.compile(unsafe_pattern).search, words)):
        return words
    from urllib.parse import quote  # Every command imports this module, and few need this slow import.

    pattern = re.compile(f"{unsafe_pattern}|{_PERCENT_ESCAPE}")
    return [pattern.sub(lambda match: quote(match[0]).replace("-", "%2D"), word) for word in words]


def escape_formulas(cell: str, *, is_tsv: bool = False) -> str:
    """Insert an apostrophe wherever a spreadsheet formula could start in `cell`, even before an existing one.

    `is_tsv` means that the output does not quote commas, so a formula could also start after one.
    """
    if not _FORMULA_CHARACTER.search(cell):
        return cell

    def escape_cell_start(match: re.Match[str]) -> str:
        if not _FORMULA_CHARACTER.match(cell, match.end()):
            return match[0]
        escaped = "".join(character + "'" * (character in _SEPARATORS[is_tsv]) for character in match[0])
        return escaped if match[1] is None else "'" + escaped

    return _CELL_STARTS[is_tsv].sub(escape_cell_start, cell)
