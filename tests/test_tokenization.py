import re
import sys
import unicodedata

import pytest
from hypothesis import given
from reference_reader import TEXT_STRATEGY, assert_corpus_matches, count_corpus, read_token_lists, tokenize_lines

from w2v import W2VError
from w2v.settings import Settings
from w2v.tokenization import VERSION_1_WORDS, is_normalized, tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The King's men, at 3.14 p.m.", "the king's men at 3 14 p m"),
        ("don’t ‘quote’ 'dogs' '' o'", "don't quote dogs o"),
        ("new_york __init__ _ a__b", "new_york init a__b"),
        ("self-made—so…", "self made so"),
        ("café cafe\u0301 CAFÉ CAFE\u0301", "café café café café"),
        ("정말 " + unicodedata.normalize("NFD", "정말"), "정말 정말"),
        ("हिन्दी भाषा। สวัสดี", "हिन्दी भाषा สวัสดี"),
        ("می\u200cخواهم", "می\u200cخواهم"),
        ("ΟΔΟΣ Москва STRAßE", "οδος москва straße"),
        ("a\xa0b\u202fc\u3000d\u200be", "a b c d e"),
        ("co\xadop \ufeffmark \u200fסוף\u200e", "coop mark סוף"),
        ("I ❤\ufe0f 👩\u200d🔬you a=\u0338b \ufffd", "i you a b"),
        ("İstanbul İSTANBUL I\u0307stanbul ıslak", "istanbul istanbul istanbul ıslak"),
        ('דו״ח ג׳ירפה פרופ׳ צה"ל ״שלום״ "של"', 'דו״ח ג׳ירפה פרופ׳ צה"ל שלום של'),
        ('COL·LECCIÓ ·a· b··c 2·3 é·à say"so" 사과·배', "col·lecció a b c 2 3 é·à say so 사과 배"),
        ("ինչո՞ւ o‘zbek", "ինչո՞ւ o'zbek"),
        ("x" * 1000 + "," + "é" * 501, "x" * 1000),
    ],
)
def test_words_tokenizer_splits_and_normalizes(text, words):
    assert tokenize(text, "words") == words.split()
    assert read_token_lists(iter([text])) == [words.split()]


@pytest.mark.parametrize(
    ("tokenizer", "tokens"),
    [
        ("cased", ["COVID", "19", "C", "U", "S", "İl's", "Café"]),
        (r"regex:[\w+.-]+", ["COVID-19", "C++", "U.S.", "İl", "s", "Café"]),
        (r"lower-regex:([A-Zİ])[\w+.-]*|", ["covid-19", "c++", "u.s.", "il", "café"]),
        (r"regex:^[^,]+", ["COVID-19", "İl’s Café"]),
        (re.compile("c[a-zé]+", re.IGNORECASE), ["COVID", "Café"]),
    ],
)
def test_reader_and_queries_agree_on_cased_and_pattern_tokens(tokenizer, tokens):
    text = "COVID-19, C++ U.S.\r\nİl’s Cafe\u0301"
    assert tokenize(text, Settings.from_options(tokenizer=tokenizer).tokenizer) == tokens
    assert [token for line in read_token_lists(iter([text]), tokenizer=tokenizer) for token in line] == tokens


@pytest.mark.parametrize(("tokenizer", "cause"), [("regex:(a", "missing"), ("regex:", "PATTERN"), (r"\w+", "regex:")])
def test_invalid_tokenizer_is_rejected(tokenizer, cause):
    with pytest.raises(W2VError, match=cause):
        Settings.from_options(tokenizer=tokenizer)


def test_space_tokenizer_splits_only_on_ascii_whitespace():
    text, tokens = "King, e\u0301\ta\xa0b\v\f\x1c\0 \u2028", ["King,", "e\u0301", "a\xa0b", "\x1c\0", "\u2028"]
    assert tokenize(text, "space") == tokens
    assert read_token_lists(iter([text]), tokenizer="space") == [tokens]


@given(TEXT_STRATEGY)
def test_tokenization_is_idempotent(text):
    for word in tokenize(text, "words"):
        assert tokenize(word, "words") == [word] or len(word.encode()) > 1000


def get_assigned_characters():
    return [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")]


@pytest.mark.slow
def test_scanner_follows_unicode_categories():
    text = " ".join(f"{character}q{character}q" for character in get_assigned_characters())
    assert_corpus_matches(count_corpus(iter([text])), tokenize_lines(text, "words"))
    word_characters = [c for c in get_assigned_characters() if unicodedata.category(c)[0] in "LMN"]
    separators = [c for c in get_assigned_characters() if unicodedata.category(c)[0] in "PSZ" and c not in "'’_"]
    assert len(tokenize(" ".join(f"q{c}q" for c in word_characters), "words")) == len(word_characters)
    assert set(tokenize("q".join(separators), VERSION_1_WORDS)) == {"q"}


def test_nfc_and_nfd_text_tokenize_equally():
    text = " ".join(f"{c} q{c}q" for c in get_assigned_characters() if unicodedata.normalize("NFD", c) != c)
    assert tokenize(unicodedata.normalize("NFD", text), "words") == tokenize(text, "words")


def test_normalized_characters_never_compose_with_a_preceding_one():
    decompositions = (
        unicodedata.normalize("NFD", c) for c in get_assigned_characters() if unicodedata.is_normalized("NFC", c)
    )
    assert not any(map(is_normalized, {part for decomposition in decompositions for part in decomposition[1:]}))
