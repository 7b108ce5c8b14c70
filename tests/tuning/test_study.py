import pytest

from w2v.evaluation.benchmark_reader import AnalogyBenchmark, SimilarityBenchmark
from w2v.settings import Settings
from w2v.tuning.study import compute_study_name


@pytest.mark.parametrize(
    ("benchmark", "expected_name"),
    [
        (None, "485fa821f7930d6d"),
        (AnalogyBenchmark("it's.txt", [["a", "b", "c", "é"]], ["capitals"]), "dd9da13387ff97a8"),
        (SimilarityBenchmark("pairs.tsv", [["a", "b"]], [6.5]), "6b2ef7944b50d00b"),
    ],
)
def test_study_name_matches_release_0_1_0(benchmark, expected_name):
    assert compute_study_name(123, Settings.from_options(dim=16, min_count=2), benchmark) == expected_name
