"""Users' text stays text, in a terminal and in a spreadsheet."""

import os
import re
import subprocess

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from model_factory import make_random_model

from w2v.cli import root_command
from w2v.formats.escaping import escape_formulas


@pytest.mark.parametrize(
    "command",
    ["similar --all", "similar a", "vocab", "vocab --classes 2", "predict a", "recommend a", "recommend --all"],
)
def test_redirected_tables_have_no_live_formulas(command):
    make_random_model(["a", "=1+1", "@SUM(A1)", "b;-2+3"], format="baskets").save("model.w2v")
    output = CliRunner().invoke(root_command, command.split(), catch_exceptions=False).stdout
    assert all(escaped in output for escaped in ("'=1+1", "'@SUM(A1)", "b;'-2+3"))
    assert not re.search("(?<!')[=@]|'-0", output)


@given(st.text("a=-;,\t\n '\"", max_size=12), st.booleans())
def test_formula_escaping_matches_the_quadratic_pattern(cell, is_tsv):
    pattern = r"""(^|[%s;\t\r\n])(?=['"\s]*[-=])""" % ("," if is_tsv else "")
    assert escape_formulas(cell, is_tsv=is_tsv) == re.sub(pattern, r"\1'", cell)


def test_formula_escaping_handles_a_million_tabs():
    cell = "\t" * 1_000_000 + "a-b"  # A quadratic search would take hours.
    assert escape_formulas(cell) == cell


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["export", "export /dev/stdout", "export v.txt --vocab -", "recommend --all -o -", "vocab", "similar --all"],
)
def test_terminal_gets_no_escape_codes(cli, command):
    make_random_model(["a", "\x1b[2Jb", "\x9b1mc"], 2, format="baskets").save("model.w2v")
    controller, terminal = os.openpty()
    with os.fdopen(controller, "rb", buffering=0) as screen, os.fdopen(terminal, "wb") as stdout:
        subprocess.run([*cli.command_prefix, *command.split()], stdout=stdout, check=True)
        output = screen.read(4096).decode()
    assert r"\x1b[2Jb" in output and r"\x9b1mc" in output
    assert not re.search("[\x1b\x9b]", output)
