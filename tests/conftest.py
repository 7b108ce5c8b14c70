"""Fixtures and options that all tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

REPOSITORY_ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail the run if a test is skipped, except for a GPU.")


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = [report for report in reporter.stats.get("skipped", []) if "needs a GPU" not in str(report.longrepr)]
    if session.config.getoption("--no-skips") and skipped:
        reporter.write_line("\nThe run fails, because tests were skipped under --no-skips.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("W2V_MODEL", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))


@pytest.fixture(autouse=True)
def use_command_line_messages(monkeypatch):
    """Tests assert messages as they are written. test_errors.py checks their translation for Python callers."""
    monkeypatch.setattr("w2v.errors.is_command_line", True)


class CliRunner:
    """Runs `w2v` in a subprocess. Keyword `options` go to `subprocess.run`."""

    command_prefix = (sys.executable, "-m", "w2v")

    def run(self, *arguments, **options):
        """Return the completed process, whatever its exit code."""
        command = [*self.command_prefix, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", **options)

    def __call__(self, *arguments, **options):
        """Assert success, and return standard output."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_json(self, *arguments, **options):
        """Add `--json`, assert success, and return the parsed output."""
        return json.loads(self(*arguments, "--json", **options))

    def run_failing(self, *arguments, **options):
        """Assert failure without a traceback, and return the error line."""
        result = self.run(*arguments, **options)
        assert result.returncode > 0
        assert "Traceback" not in result.stderr, result.stderr
        last_line = result.stderr.splitlines()[-1]
        assert last_line.startswith("Error: "), result.stderr
        return last_line


@pytest.fixture
def cli():
    return CliRunner()


@pytest.fixture(scope="session")
def run_gensim():
    """A function that runs Python code in gensim's interpreter, and returns its output parsed as JSON."""
    interpreter = os.environ.get("W2V_GENSIM_PYTHON")
    if not interpreter:
        pytest.skip("gensim needs Python 3.13: set W2V_GENSIM_PYTHON to an interpreter that has it")

    def run_code(code, *arguments):
        command = [interpreter, "-I", "-c", code, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run_code
