from dataclasses import replace

import numpy as np
import pytest
from model_factory import get_words, make_random_model

import w2v


@pytest.mark.slow
def test_alignment_inverts_a_rotation_and_detects_moved_words():
    original = make_random_model(400)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 8)))[0]
    rotated_vectors = original.vectors @ rotation
    rotated = make_random_model(original.words[::-1], vectors=rotated_vectors[::-1])
    assert rotated.aligned_to(original).vectors[::-1] == pytest.approx(original.vectors, abs=1e-4)
    comparison = original.compare(rotated)
    assert (comparison.agreement, comparison.cosine) == pytest.approx((1, 1))

    aligned = original.aligned_to(rotated).embeddings
    assert aligned.input @ aligned.output.T == pytest.approx(original.vectors @ original.embeddings.output.T, abs=1e-4)

    rotated_vectors[7] *= -1
    padded_vectors = np.pad(rotated_vectors, ((0, 0), (0, 3))).astype(np.float32)
    comparison = w2v.Model(replace(original.embeddings, input=padded_vectors)).compare(original, 2)
    assert comparison.moved == [("w7", pytest.approx(-1, abs=0.01))]
    assert 0.9 < comparison.agreement < 1


def make_noisy_models(moved_rows):
    """Return two estimates of the same vectors, with more noise for rarer words, except at `moved_rows`."""
    rng, counts = np.random.default_rng(0), 9000 // np.arange(1, 1801)
    true_vectors = rng.standard_normal((1800, 40))
    first, second = true_vectors + rng.standard_normal((2, 1800, 40)) * (0.2 + 1 / np.sqrt(counts[:, None]))
    second[moved_rows] += 1.2 * rng.standard_normal((len(moved_rows), 40))
    return [
        make_random_model(1800, counts=counts * scale, vectors=vectors) for scale, vectors in [(1, first), (2, second)]
    ]


@pytest.mark.slow
def test_only_movement_beyond_the_noise_of_a_count_is_listed():
    first, second = make_noisy_models([])
    assert first.compare(second).moved == []
    first, second = make_noisy_models([9])
    (moved,) = first.compare(second).moved
    assert (moved.word, moved.counts) == ("w9", (900, 1800))
    assert moved.score < moved.expected


@pytest.mark.slow
def test_compare_command_shows_counts_and_neighbours(cli):
    models = make_noisy_models([9])
    for model, path in zip(models, "ab", strict=True):
        model.save(path)
    assert cli("compare", "a", "b").split()[-2:] == ["900", "1,800"]
    assert cli.run_json("compare", "a", "b")["moved"][0]["counts"] == [900, 1800]
    rows = [line.split() for line in cli("compare", "a", "b", "w9", "-n", 3).splitlines()[1:]]
    assert [[row[0] for row in rows], [row[2] for row in rows]] == [
        get_words(model.similar("w9", n=3)) for model in models
    ]
    assert "a: 'zzz' is not in" in cli.run_failing("compare", "a", "b", "zzz")
