"""From ``--judge``, ``--judge-url`` and ``--set judge.OPTION=VALUE`` to the one judge of a command."""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from capmetrics_lightning.cli.assignments import read_options
from capmetrics_lightning.cli.options import find_modules_here
from capmetrics_lightning.cli.terminal import say

if TYPE_CHECKING:
    from capmetrics_lightning.judge.judge import Judge

JUDGE = "judge"


def make_judge(model: str | None, url: str | None, texts: Mapping[str, str]) -> "Judge":
    """Return the judge. What it has cost is shown when the command ends, even after an error."""
    from capmetrics_lightning.judge.judge import Judge
    from capmetrics_lightning.judge.keys import without_key

    options = read_options(JUDGE, texts, inspect.signature(Judge).parameters)
    model, url = texts.get("model", model), texts.get("base_url", url)
    if not model:
        raise ValueError("The judge needs its model's name. Give it with --judge.")
    found = model if url else _imported(model)
    if isinstance(found, Judge) and options.keys() - {"model"}:
        raise ValueError(f"{model} is a Judge that is made already, so --set judge.OPTION would have no effect.")
    try:
        judge = found if isinstance(found, Judge) else Judge(**{**options, "model": found, "base_url": url})
    except (TypeError, ValueError) as error:
        # A value that does not suit its option may be a key that was meant for another.
        raise ValueError(reduce(without_key, texts.values(), str(error))) from None
    if context := click.get_current_context(silent=True):
        context.call_on_close(lambda: say(f"Judge: {judge.usage}.", err=True))
    return judge


def _imported(name: str) -> Any:
    remedy = "A model needs --judge-url, the address of its server; a function is named as module:function."
    if ":" not in name:
        raise ValueError(remedy)
    find_modules_here()
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f"The judge {name!r} cannot be imported: {error}. {remedy}") from error
