"""Font fallback for labels in any script."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

DEFAULT_FAMILY = "DejaVu Sans"

logger = logging.getLogger("w2v")


def _find_supported_characters(font_path: str, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # The font was deleted, or FreeType cannot read it.
        font = FT2Font(font_path)
        return {character for character in characters if font.get_char_index(ord(character))}
    return set()


def select_font_families(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Return the font families for `texts` in fallback order, and the characters that have no glyph in any."""
    families = [DEFAULT_FAMILY]
    missing = {character for text in texts for character in text if character.isprintable()}
    missing -= _find_supported_characters(font_manager.findfont(DEFAULT_FAMILY), missing)
    # matplotlib's "Last Resort" font maps every character to a placeholder box.
    regular_fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal") and "Last Resort" not in font.name
    ]
    for font in sorted(regular_fonts, key=lambda font: (not ("Sans" in font.name or "Gothic" in font.name), font.name)):
        if missing and (supported := _find_supported_characters(font.fname, missing)):
            families.append(font.name)
            missing -= supported
    if missing:
        logger.warning(
            f"No installed font has {' '.join(sorted(missing)[:8])}, so such characters are drawn as escape sequences. "
            "Install a font that has them, such as Noto Sans CJK, and delete matplotlib's font cache."
        )
    return families, missing


def escape_label(text: str, missing_characters: set[str]) -> str:
    """Return `text` with escape sequences for `missing_characters` and for unprintable ones, which corrupt SVG."""
    return "".join(
        character if character.isprintable() and character not in missing_characters else ascii(character)[1:-1]
        for character in text
    )
