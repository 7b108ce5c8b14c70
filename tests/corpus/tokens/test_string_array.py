import random

import numpy as np

from w2v.corpus.tokens.string_array import StringArray
from w2v.model.vocabulary import Vocabulary


def test_argsort_breaks_ties_after_long_common_prefixes():
    rng = random.Random(0)
    words = list({"http://example/" * rng.randrange(3) + "".join(rng.choices("\0aé", k=n % 18)) for n in range(3000)})
    counts = np.array([rng.randrange(3) for _ in words])
    order = StringArray.from_terminated_bytes(Vocabulary.from_words(words).packed).argsort_by_count(counts)
    assert order.tolist() == sorted(range(len(words)), key=lambda row: (-counts[row], words[row].encode()))
