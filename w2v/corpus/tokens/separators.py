"""Reduces the word tokenizers to whitespace splitting, by replacing their separators in UTF-8 text."""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from w2v.corpus.tokens.string_array import PADDING_BYTES
from w2v.jit.byte_intrinsics import BLOCK_BYTES, count_trailing_zeros, match_byte_range
from w2v.jit.compiler import inline_function, kernel
from w2v.model.arrays import UInt8Array
from w2v.tokenization import INFIX_MARKS, LINE_TERMINATORS, can_adjoin_infix, is_separator

LINE_FEED, SPACE, QUOTE, APOSTROPHE, UNDERSCORE, DIGIT_ZERO, LOWERCASE_A = b"\n \"'_0a"
LOWERCASE_BIT = 32

# A character's class is one of these, or the byte that replaces it.
UNCLASSIFIED, REQUESTED, KEEP, LETTER, HEBREW_LETTER, INFIX = range(6)


@inline_function
def _look_up_character(text: UInt8Array, offset: int, character_classes: UInt8Array) -> tuple[int, int]:
    """Return the class and the length of the character at `offset`, and request its class if it has none."""
    code_point, length = np.int64(text[offset]), 1
    if code_point >= 0xC0:
        length = 2 + int(code_point >= 0xE0) + int(code_point >= 0xF0)
        code_point &= 0x7F >> length
        for continuation_offset in range(offset + 1, offset + length):
            code_point = code_point << 6 | text[continuation_offset] & 0x3F
    if character_classes[code_point] == UNCLASSIFIED:
        character_classes[code_point] = REQUESTED
    return int(character_classes[code_point]), length


@inline_function
def _resolve_infix_mark(text: UInt8Array, offset: int, length: int, character_classes: UInt8Array) -> int:
    """Return KEEP if the mark of `length` bytes at `offset` joins two letters, SPACE if not, or REQUESTED."""
    if not offset:
        return SPACE
    previous_offset = offset - 1
    while text[previous_offset] & 0xC0 == 0x80:
        previous_offset -= 1
    before, _ = _look_up_character(text, previous_offset, character_classes)
    after, _ = _look_up_character(text, offset + length, character_classes)
    if min(before, after) < KEEP:
        return REQUESTED
    min_class = HEBREW_LETTER if text[offset] == QUOTE else LETTER
    return KEEP if min(before, after) >= min_class and max(before, after) <= HEBREW_LETTER else SPACE


@kernel
def _mask_characters(text: UInt8Array, character_classes: UInt8Array, lowercase_bit: int) -> bool:
    """Replace separators, and set `lowercase_bit` in ASCII letters, in place.

    Returns False if any characters are REQUESTED: the caller classifies them and calls it again.
    """
    for offset in range(len(text)):  # Branchless, so that it is vectorized.
        byte = text[offset]
        is_letter = np.uint8(np.uint8(byte | LOWERCASE_BIT) - LOWERCASE_A) < 26
        is_kept = (byte >= 128) | (np.uint8(byte - DIGIT_ZERO) < 10) | (byte == QUOTE)
        is_kept |= (byte == LINE_FEED) | (byte == APOSTROPHE) | (byte == UNDERSCORE)
        text[offset] = np.uint8(byte | lowercase_bit) if is_letter else byte if is_kept else np.uint8(SPACE)
    is_complete = True
    for block_offset in range(0, len(text) - PADDING_BYTES, BLOCK_BYTES):
        lookup_mask = match_byte_range(text, block_offset, 0xC0, 0xFF)
        lookup_mask |= match_byte_range(text, block_offset, QUOTE, QUOTE)
        while lookup_mask:
            offset = block_offset + count_trailing_zeros(lookup_mask)
            lookup_mask &= lookup_mask - 1
            character_class, length = _look_up_character(text, offset, character_classes)
            if character_class == INFIX:
                character_class = _resolve_infix_mark(text, offset, length, character_classes)
            if character_class < KEEP:
                is_complete = False
            elif character_class > INFIX:
                text[offset] = character_class
                for continuation_offset in range(offset + 1, offset + length):
                    text[continuation_offset] = SPACE
    return is_complete


class SeparatorMasker:
    """Replaces ASCII separators, and the other characters that `classify_character` maps to a byte.

    Characters are classified on demand: classifying all of Unicode in Python takes longer than reading most corpora.
    """

    def __init__(self, classify_character: Callable[[str], int], *, keep_case: bool = False) -> None:
        self._classify_character = classify_character
        self._lowercase_bit = 0 if keep_case else LOWERCASE_BIT
        self._character_classes = np.zeros(sys.maxunicode + 1, np.uint8)

    def mask_text(self, text: UInt8Array) -> None:
        """Replace the characters in the padded UTF-8 `text` and, unless `keep_case`, lower-case ASCII, in place."""
        while not _mask_characters(text, self._character_classes, self._lowercase_bit):
            for code_point in np.flatnonzero(self._character_classes == REQUESTED).tolist():
                self._character_classes[code_point] = self._classify_character(chr(code_point))


@cache
def get_separator_masker(tokenizer: str) -> SeparatorMasker:
    """Return the masker of the word tokenizer `tokenizer`, which all threads share."""

    def classify_character(character: str) -> int:
        if is_separator(character, tokenizer):
            return LINE_FEED if character in LINE_TERMINATORS else SPACE
        if character in INFIX_MARKS:
            return INFIX
        if can_adjoin_infix(character, '"'):
            return HEBREW_LETTER
        return LETTER if can_adjoin_infix(character, INFIX_MARKS[0]) else KEEP

    return SeparatorMasker(classify_character, keep_case=tokenizer == "cased")
