"""The entry point of the `w2v` command, which maps exceptions to messages and exit codes."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn, cast

import click

from w2v import __version__, errors, system
from w2v.cli.output import StderrLogHandler, escape_control_characters
from w2v.errors import W2VError
from w2v.settings.suggestions import suggest_option

COMMAND_NAMES = [
    "train",
    "similar",
    "analogy",
    "predict",
    "recommend",
    "similarity",
    "embed",
    "vocab",
    "info",
    "export",
    "eval",
    "tune",
    "compare",
    "plot",
    "phrases",
]


class LazyGroup(click.Group):
    """Imports each subcommand on first use, as `command` from the module `w2v.cli.commands.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMAND_NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"w2v.cli.commands.{cmd_name}").command if cmd_name in COMMAND_NAMES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.exceptions.NoSuchCommand as error:  # Click suggests only the commands that are already loaded.
            raise click.exceptions.NoSuchCommand(error.command_name, possibilities=COMMAND_NAMES, ctx=ctx) from None


@click.group("w2v", cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="w2v")
def root_command() -> None:
    """Train, query and export word and item vectors."""


def _describe_unknown_option(error: click.NoSuchOption) -> str:
    parameters = error.ctx.command.params if error.ctx else []
    names = [option.lstrip("-").replace("-", "_") for parameter in parameters for option in parameter.opts]
    option = error.option_name
    if not option.startswith("--"):  # Click reports the C tool's `-size` as `-s`.
        option = next((argument for argument in sys.argv if argument.startswith(option)), option)
    return f"No such option {option!r}: {suggest_option(option, names) or '--help lists the options'}"


def _exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    click.echo(f"Error: {escape_control_characters(message)}", err=True)
    sys.exit(exit_code)


def _configure_runtime() -> None:
    """Change process-wide defaults that slow short commands, which a library must not do."""
    # Importing numba creates many objects and no garbage. Scanning them, then and at exit, is wasted.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # After each product, OpenBLAS's threads spin for 2 to this power of cycles, by default 28, and delay w2v's own.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Freeing a block raises glibc's mmap threshold to its size, so that smaller buffers are reused without page faults.
    bytes(8 << 20)


def main() -> None:
    """Run the command in `sys.argv` and exit. An error that the user can fix prints one line on standard error."""
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    cast(TextIOWrapper, sys.stderr).reconfigure(encoding="utf-8", errors="backslashreplace")
    _configure_runtime()
    errors.is_command_line = True
    logger = logging.getLogger("w2v")
    logger.handlers, logger.propagate = [StderrLogHandler()], False
    logger.setLevel(logging.INFO)
    try:
        exit_code = root_command.main(prog_name="w2v", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.NoSuchOption as error:
        _exit_with_error(_describe_unknown_option(error), error.exit_code)
    except click.ClickException as error:
        _exit_with_error(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort:
        _exit_with_error("interrupted", 130)
    except W2VError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error("out of memory: use a smaller vocabulary or dimension, or a machine with more memory")
    except OSError as error:
        if system.is_broken_pipe(error):  # The reader, such as `head`, exited.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The flush at exit must not fail.
            sys.exit(1)
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
