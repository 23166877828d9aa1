"""The entry point, and what becomes of errors and warnings."""

import warnings
from typing import Any

import click

from capmetrics_lightning._version import __version__
from capmetrics_lightning.cli.agreement import agreement
from capmetrics_lightning.cli.compare import compare
from capmetrics_lightning.cli.fit import fit
from capmetrics_lightning.cli.history import history
from capmetrics_lightning.cli.list_metrics import list_metrics
from capmetrics_lightning.cli.prepare import prepare
from capmetrics_lightning.cli.probe import probe
from capmetrics_lightning.cli.report import report
from capmetrics_lightning.cli.score import score
from capmetrics_lightning.cli.table import table
from capmetrics_lightning.cli.terminal import in_flags, say
from capmetrics_lightning.cli.upgrade import upgrade
from capmetrics_lightning.support.escaping import printable


class _PlainMessages(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        shown: set[str] = set()

        def show(message: Warning | str, *_: Any, **__: Any) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                say(f"Warning: {_one_line(str(message))}", err=True)

        with warnings.catch_warnings():
            # PYTHONWARNINGS=ignore is common on clusters, and must not hide that a score is misleading.
            warnings.filterwarnings("always", category=UserWarning)
            warnings.showwarning = show
            try:
                return super().invoke(ctx)
            except click.exceptions.NoArgsIsHelpError:
                raise
            except click.UsageError as error:
                message = "\n".join(map(printable, error.format_message().split("\n")))
                raise click.UsageError(message, error.ctx) from None
            except (click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except Exception as error:
                if ctx.params["traceback"]:
                    raise
                raise click.ClickException(printable(_one_line(_explained(error)))) from error


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}. `capmetrics --traceback ...` shows where."


def _one_line(message: str) -> str:
    return in_flags(" ".join(message.split("\n")))


@click.group(cls=_PlainMessages, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="capmetrics")
@click.option("--traceback", is_flag=True, help="Show where an error came from, for a bug report.")
def main(traceback: bool) -> None:
    """Score captions against references, and learn whether a difference is real and where it comes from."""


for command in (score, compare, table, history, report, agreement, probe, fit, list_metrics, prepare, upgrade):
    main.add_command(command)
