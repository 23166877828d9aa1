"""Text, tables and progress on a terminal. Whatever comes from a user's file is shown and never obeyed."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from capmetrics_lightning.support.escaping import printable

if TYPE_CHECKING:
    from rich.progress import Progress

Grid = Sequence[Sequence[str]]

_FLAGS = {
    r" \(in Python, References\.load\(path, split=\.\.\.\)\)": "",
    r"\bintersect=True": "--intersect",
    r"\bkeep_first=True": "--keep-first",
    r"\bsplit=": "--split",
    r"\bencoding=(?=[,.])": "--encoding",
    r"\(id_field in Python; (.*?)\)": r"with \1",
    r" \(in Python, read each side with its caption_field\)": "",
    r"\bcaption_field='(\w+)'": r"--reference-field \1",
    r"\braters='(\w+)'": r"--raters \1",
    r"\braters=": "--raters",
    r"\bunit=(?=[,.: ])": "--time-unit",
    r"\btokenizer=['\"](\w+)['\"]": r"--tokenizer \1",
    r"\bfrequencies='coco-val', or DocumentFrequencies\S* \((.*?) on the command line\)": (
        r"\1, or a table from `capmetrics prepare frequencies`"
    ),
    r" To score several captions of one clip, use metric\.score\(\)\.": "",
    r"\bcache_dir=": "--feature-cache",
    r"\bmodel= ": "--clip-model ",
    r"\bheadline=": "--headline ",
    r"(?:model=)?CLIPEncoder\(\.\.\., (\w+=\w+)\)": r"--set encoder.\1",
    r"\bJudge\(model, base_url=\.\.\.\)": "--judge MODEL --judge-url URL",
    r"\bhold_out=False": "--no-hold-out",
}


def in_flags(message: str, flags: Mapping[str, str] = _FLAGS) -> str:
    """Reword a message of the library, which names Python's arguments, for the command line."""
    for pattern, flag in flags.items():
        message = re.sub(pattern, flag, message)
    return message


@contextmanager
def errors_in_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Reword an error for arguments whose flags depend on what is being done, such as ``caption_field=``."""
    try:
        yield
    except ValueError as error:
        raise ValueError(in_flags(str(error), flags)) from error


def say(line: str = "", *, err: bool = False, bold: str | None = None) -> None:
    """Print one line as it is. On a terminal, what matches the pattern ``bold`` stands out."""
    stream = sys.stderr if err else sys.stdout
    text = _encodable(line, stream.encoding)
    if bold and stream.isatty():
        text = re.sub(bold, lambda found: click.style(found[0], bold=True), text)
    click.echo(text, file=stream)


def print_table(grid: Grid, *, numeric: bool = True, width: int = 100_000) -> None:
    """Print rows under the first. Numbers are never wrapped or cut, however narrow the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=width if numeric or not sys.stdout.isatty() else min(width, Console().width))
    header, *rows = ([Text(_encodable(cell, console.encoding)) for cell in row] for row in grid)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if numeric and position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Show progress on stderr if that is a terminal, and leave no trace of it."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    description = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    # Some versions of rich end even a disabled bar with an empty line.
    hidden = not sys.stderr.isatty()
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=hidden)
    with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
        yield progress


def _encodable(text: str, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)
