import numpy as np
import pytest

from w2v.backends.cpu.kernels.noise_sampling import sample_noise
from w2v.settings import Settings
from w2v.training.alias_table import build_alias_table
from w2v.training.objective import Objective


def test_samples_follow_alias_table():
    probabilities = np.arange(1, 1001) ** -0.75 / (np.arange(1, 1001) ** -0.75).sum()
    word_ids = np.empty(200_000, np.int32)
    sample_noise(build_alias_table(probabilities), np.uint64(2**40), True, word_ids)
    expected = probabilities * len(word_ids)
    reduced_chi_squared = ((np.bincount(word_ids) - expected) ** 2 / expected).mean()
    assert reduced_chi_squared == pytest.approx(1, abs=0.15)


def test_golden_ratio_sequence_continues_across_calls_and_has_far_less_than_poisson_variance():
    probabilities = np.arange(1, 1001) ** -0.75 / (np.arange(1, 1001) ** -0.75).sum()
    word_ids = np.empty((200, 1000), np.int32)
    for index, job_ids in enumerate(word_ids):
        sample_noise(build_alias_table(probabilities), np.uint64(2**40 + 1000 * index), False, job_ids)
    expected = probabilities * word_ids.size
    assert ((np.bincount(word_ids.ravel()) - expected) ** 2 / expected).mean() < 0.05


@pytest.mark.parametrize("exponent", [-0.5, 0, 0.75])
def test_words_without_counts_are_rarely_sampled(exponent):
    counts = np.append(np.zeros(100_000, np.int64), np.arange(1, 100))
    objective = Objective(counts, Settings.from_options(noise_exponent=exponent))
    word_ids = np.empty(100_000, np.int32)
    sample_noise(objective.alias_table, np.uint64(1), True, word_ids)
    assert np.mean(counts[word_ids] == 0) < 0.015
    assert objective.unigram[counts == 0].sum() < 0.05
