from fasttext_reference import hash_word
from hypothesis import given
from hypothesis import strategies as st

from w2v.model.subwords import hash_encoded_ngrams

WORDS = st.text(max_size=8).map(str.encode) | st.binary(max_size=6) | st.just(b"</s>")


@given(st.lists(WORDS, max_size=6, unique=True), st.integers(1, 4), st.integers(0, 9), st.integers(1, 2**30))
def test_buckets_match_the_scalar_reference(words, min_length, extra_length, bucket_count):
    lengths = min_length, min_length + extra_length
    word_indices, buckets = hash_encoded_ngrams(words, lengths, bucket_count)
    expected = [(i, bucket) for i, word in enumerate(words) for bucket in hash_word(word, lengths, bucket_count)]
    assert list(zip(word_indices.tolist(), buckets.tolist(), strict=True)) == expected
