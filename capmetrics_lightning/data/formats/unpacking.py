"""Reading a spreadsheet or Parquet in a process of its own, which is stopped when it takes too much memory.

A few bytes of these formats can stand for gigabytes, and their libraries take the memory in one step, or abort.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from capmetrics_lightning.data.formats.typed_tables import parquet_text, spreadsheet_text
from capmetrics_lightning.data.limits import memory_to_unpack
from capmetrics_lightning.support.extras import import_extra

# The working folder must not come before the path that this process has.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import convert; convert(sys.argv[1])"
_POLL_SECONDS = 0.01
_BAD_FILE = 3


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15")


def typed_table_text(content: bytes) -> str:
    """Return a spreadsheet as tab-separated text, and Parquet as JSON."""
    psutil, limit = import_extra("psutil", "tables"), memory_to_unpack(len(content))
    import_extra("pyarrow" if is_parquet(content) else "python_calamine", "tables")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        path.write_bytes(content)
        command = [sys.executable, "-c", _PROGRAM, str(path), *map(str, sys.path)]
        with Path(folder, "errors").open("wb") as errors:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors)
        try:
            with suppress(psutil.NoSuchProcess):
                watched = psutil.Process(child.pid)
                # On Windows, a virtual environment's Python starts the real one as its child.
                while sum(one.memory_info().rss for one in [watched, *watched.children()]) <= limit:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(_POLL_SECONDS)
                        break
                else:
                    for one in [*watched.children(), watched]:
                        one.kill()
            child.wait()
        finally:
            child.kill()
        if child.returncode in (0, _BAD_FILE):
            text = path.read_bytes().decode("utf-8", "surrogatepass")
            if child.returncode:
                raise ValueError(text)
            return text
    raise ValueError(
        f"The file has {len(content):,} bytes, and unpacks to more than the limit of {limit:,} bytes of memory for its "
        "size, or than there is. Look for a stray cell far from the table, or a long text in very many rows. If it is "
        "what you mean, save it as CSV or JSON Lines."
    )


def convert(name: str) -> None:
    """Replace a file by its text, or by what is wrong with it."""
    path = Path(name)
    content, status = path.read_bytes(), 0
    try:
        text = parquet_text(content) if is_parquet(content) else spreadsheet_text(content)
    except MemoryError:
        raise
    # The spreadsheets' library panics on some damaged files, which is no Exception.
    except BaseException as error:
        text = str(error) if isinstance(error, ValueError) else f"The file is damaged ({error!r:.200})."
        status = _BAD_FILE
    path.write_bytes(text.encode("utf-8", "surrogatepass"))
    sys.exit(status)
