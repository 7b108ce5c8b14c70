"""Tokenizes text with a user's regular expression."""

import re
from collections.abc import Iterable, Iterator

from w2v.model.vocabulary import WORD_TERMINATOR
from w2v.tokenization import find_matches

MAX_FRAGMENT_BYTES = 1 << 20  # A longer line is matched in fragments, which bounds the memory for its tokens.


def match_blocks(blocks: Iterable[bytes], pattern: re.Pattern[str], tokenizer: str) -> Iterator[bytes]:
    """Yield the matches of `pattern`, which is that of `tokenizer`, in each line of the UTF-8 `blocks`.

    WORD_TERMINATOR follows each token, and an empty token ends a line. The last block must end with a line feed.
    """
    for fragment, is_line_end in _split_lines(blocks):
        text = "\n".join([*find_matches(fragment.decode(), pattern, tokenizer), "\n" * is_line_end])
        yield text.encode().replace(b"\n", WORD_TERMINATOR)


def _split_lines(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each line, or each fragment of a long one, and whether it ends the line. Block sizes do not affect them."""
    remainder = bytearray()
    for block in blocks:
        for segment in block.splitlines(keepends=True):
            if remainder.endswith(b"\r") and segment != b"\n":  # The CR at the end of a block was not part of CRLF.
                yield bytes(remainder[:-1]), True
                remainder.clear()
            remainder += segment
            while len(remainder) > MAX_FRAGMENT_BYTES and (stop := remainder.find(b" ", MAX_FRAGMENT_BYTES) + 1):
                yield bytes(remainder[:stop]), False
                del remainder[:stop]
            if segment.endswith(b"\n"):
                yield bytes(remainder.rstrip(b"\r\n")), True
                remainder.clear()
