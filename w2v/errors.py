"""Exceptions for errors that a user can fix. Each message is one line that names the cause and a remedy.

Errors and log messages are written with command-line options, and `localize_message` rewrites them for Python callers.
"""

import logging
import re
from importlib import import_module
from types import ModuleType

is_command_line = False
"""Whether messages keep their command-line syntax. The `w2v` command sets it."""
OPTION_METAVARS: dict[str, str] = {}
"""By parameter name, the `--help` placeholder, which is "a|b" for choices and "" for a flag. Declarations add to it."""

_OPTION_OR_QUOTATION = re.compile(
    r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
    r"|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)(?P<gap> (?P<value>\w+(?:[.-]\w+)*))?"
)
_METHOD_COMMAND = re.compile(r"`w2v (vocab|info|export)`")


def localize_message(message: str) -> str:
    """Return `message` in the caller's syntax: in Python, `--min-count 5` becomes `min_count=5`.

    Quoted text is unchanged, because it holds a user's data or another program's command.
    """
    if is_command_line:
        return message
    message = message.replace("`w2v train`", "`w2v.train`")
    return _METHOD_COMMAND.sub(r"`model.\1()`", _OPTION_OR_QUOTATION.sub(_format_parameter, message))


def _format_parameter(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name, value, following_text = match["name"].replace("-", "_"), match["value"] or "", match["gap"] or ""
    metavar = OPTION_METAVARS.get(name)
    if metavar == "":
        return f"`{name}=True`{following_text}"
    if value.isupper() or re.fullmatch(r"\d+(\.\d+)?(e-?\d+)?", value):
        return f"`{name}={value}`"
    if value[:1].isdigit() or (metavar and value in metavar.split("|")):
        return f'`{name}="{value}"`'
    return f"`{name}`{following_text}"


def _localize_record(record: logging.LogRecord) -> bool:
    record.msg = localize_message(str(record.msg))
    return True


logging.getLogger("w2v").addFilter(_localize_record)


class W2VError(Exception):
    """Invalid input, an invalid setting, or a run that cannot continue."""

    def __str__(self) -> str:
        return localize_message(Exception.__str__(self))  # For a subclass, KeyError.__str__ would add quotes.


class UnknownWordError(W2VError, KeyError):
    """The model has no vector for a requested word."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import and return the optional `module`. If it is missing, raise `W2VError` naming the `extra` to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise W2VError(
            f"this needs {module.partition('.')[0]}: install w2v's '{extra}' extra, "
            f"as with pip install '.[{extra}]' in its checkout"
        ) from error
