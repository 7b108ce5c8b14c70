import numpy as np

from w2v.corpus.tokens.hash_table import TokenHashTable
from w2v.corpus.tokens.string_array import StringArray


def test_counts_exceed_32_bits():
    table, words = TokenHashTable(), StringArray.from_terminated_bytes(b"a\xffa\xff")
    assert table.counts[table.add(words, np.array([2**32, 2**40]))[0]] == 2**32 + 2**40
