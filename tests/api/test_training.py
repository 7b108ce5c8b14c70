import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("text", "arguments", "expected_cause"),
    [
        ("", [], "no words"),
        ("each word occurs only once", [], "--min-count"),
        ("a\nb\n" * 9, [], "no line contains two"),
        ("a b " * 9, ["--negatives", 0], "--negatives 0"),
        ("a b " * 9, ["--dim", 0], "--dim must be an integer from 1"),
        ("a b " * 9, ["--lr", "nan"], "--lr must be"),
        ("a b " * 9, ["--loss", "hinge"], "one of ns, nce"),
        ("a b " * 9, ["--sample", 1e-15], "raise --sample"),
        ("a,b\n" * 9, ["--format", "baskets", "--subwords", "3-6"], "--subwords can only be used"),
        ("a,b\n" * 9, ["--format", "baskets", "--direction", "ahead"], "--direction ahead"),
    ],
)
def test_invalid_input_fails_with_one_line_and_leaves_no_files(cli, text, arguments, expected_cause):
    Path("corpus.txt").write_text(text)
    assert expected_cause in cli.run_failing("train", "corpus.txt", *arguments)
    assert [path.name for path in Path().iterdir()] == ["corpus.txt"]


@pytest.mark.posix
def test_training_works_without_writable_jit_cache(cli):
    Path("corpus.txt").write_text("a b c " * 50)
    environment = {"NUMBA_CACHE_DIR": "/dev/null/cache", "XDG_CACHE_HOME": "/dev/null/cache", "HOME": "/dev/null"}
    result = cli.run("train", "corpus.txt", env=os.environ | environment)
    assert result.returncode == 0
    assert result.stderr.count("Compiling for this CPU") == 1
