"""Spelling suggestions for an unknown word."""

from unicodedata import normalize

from w2v.model.vocabulary import WORD_TERMINATOR, Vocabulary

MAX_WORD_LENGTH = 200
MIN_SIMILARITY = 0.6  # 1 - edit distance / the greater length.


def suggest_words(vocabulary: Vocabulary, word: str, n: int = 3) -> list[str]:
    """Return up to `n` words of `vocabulary` that resemble `word`, by edit distance, then by descending count."""
    if len(word) > MAX_WORD_LENGTH:
        return []
    from rapidfuzz import process  # Only a failed lookup pays for this import.
    from rapidfuzz.distance import OSA  # Counts a transposition as one edit.

    query = _decompose_text(word)
    # Normalizing the packed words as one string is faster than normalizing each word.
    terminator = WORD_TERMINATOR.decode(errors="surrogateescape")
    candidates = _decompose_text(vocabulary.packed.decode(errors="surrogateescape")).split(terminator)[:-1]
    matches = process.extract(
        query, candidates, scorer=OSA.normalized_similarity, score_cutoff=MIN_SIMILARITY, limit=None
    )
    ranked = sorted((OSA.distance(query, candidate), -vocabulary.counts[row], row) for candidate, _, row in matches)
    return [vocabulary[row] for *_, row in ranked[:n]]


def _decompose_text(text: str) -> str:
    """Case-fold and apply NFD, so that a wrong accent, or one wrong letter of a Hangul syllable, is one small edit."""
    return normalize("NFD", text.casefold())
