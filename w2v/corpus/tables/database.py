"""The DuckDB connection, and the translation of its errors."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from w2v.errors import W2VError
from w2v.files.scratch import translate_scratch_errors
from w2v.settings import Settings
from w2v.system import DESCRIPTOR_PATH_PATTERN

type Connection = duckdb.DuckDBPyConnection

BYTES_PER_THREAD = 96 << 20  # For the buffers of the JSON reader, or a Parquet row group.
_SCRATCH_HINT = "set --scratch to a directory with free space"


@contextmanager
def open_database(settings: Settings) -> Iterator[Connection]:
    """Yield a private database that is limited to `settings.memory` and spills to `settings.scratch`.

    The default limit grows to serve every thread; an explicit one limits the threads instead.
    It installs no extensions. Exhausted memory or disk space inside the block raises `W2VError`.
    """
    min_thread_count = 2 if "memory" in settings.explicit_names else settings.thread_count
    # DuckDB's limit covers only its buffers.
    memory_limit = max(min_thread_count * BYTES_PER_THREAD, settings.memory * 6 // 10)
    with translate_scratch_errors(settings.scratch):
        spill_directory = tempfile.TemporaryDirectory(prefix="w2v-", dir=settings.scratch)
    config: dict[str, Any] = {
        "memory_limit": f"{memory_limit}B",
        "threads": min(settings.thread_count, memory_limit // BYTES_PER_THREAD),
        "temp_directory": spill_directory.name,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,  # Descriptor paths are reused for different files.
    }
    with spill_directory, duckdb.connect(config=config) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.OutOfMemoryException as error:
            raise W2VError(f"{summarize_error(error)}: raise --memory, or {_SCRATCH_HINT}") from error
        except duckdb.IOException as error:
            raise W2VError(f"{summarize_error(error)}: {_SCRATCH_HINT}") from error
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise


def summarize_error(error: Exception) -> str:
    """Return the first line of `error` without its class prefix and internal paths."""
    first_line = str(error).partition("\n")[0]
    return re.sub(rf"^[\w ]+ Error: | in file \S+| ?'?{DESCRIPTOR_PATH_PATTERN}'?", "", first_line)[:200]
