"""Write docs/api.md from the docstrings of the public names: python -m scripts.build_api_reference"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import capmetrics_lightning
from capmetrics_lightning import compat
from capmetrics_lightning.support.atomic import write_text

PAGE = Path(__file__).parents[1] / "docs/api.md"
INTRODUCTION = """# API reference

Every public name. Import them from `capmetrics_lightning`, and those of the last section from its `compat`. Inherited
methods stand with their base class. `python -m scripts.build_api_reference` builds this page from the docstrings."""
# The first of these that a name's module starts with gives its section.
SECTIONS = {
    "callbacks": "Callbacks",
    "metrics.lexical": "Counting metrics",
    "metrics.semantic": "Metrics of meaning",
    "metrics.visual": "Visual metrics",
    "metrics.learned": "Learned metrics",
    "metrics.dense": "Metrics over timed events",
    "metrics.diagnostic": "Diagnostics",
    "metrics": "Evaluation and reports",
    "rewards": "Rewards",
    "analysis": "Analysis",
    "encoders": "Encoders",
    "data": "Data",
    "text": "Text",
    "compat": "pycocoevalcap's interface",
}
WIDTH = 116


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith("capmetrics_lightning.")


def call(name: str, function: Any) -> str:
    """Return the call without annotations, whose spelling changes with the version of Python."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = re.sub(r"<function ([\w.]+) at 0x\w+>", r"\1", f"{name}{inspect.Signature(parameters)}")
    return "```text\n" + textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def as_markdown(docstring: str) -> str:
    """Convert Google's style. The examples are run where they stand, as doctests."""
    parts = re.split(r"^(Args|Attributes|Returns|Raises|Example):\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    blocks = [parts[0].strip()]
    for title, indented in zip(parts[1::2], parts[2::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            blocks.append(f"```py\n{body}\n```")
        elif title == "Returns":
            blocks.append(f"**Returns:** {body}")
        else:
            items = re.sub(r"^([^\s:][^:\n]*):", r"- `\1`:", body, flags=re.MULTILINE)
            blocks.append(items if title == "Args" else f"**{title}**\n\n{items}")
    return re.sub(r"(?<!`)``(?!`)", "`", "\n\n".join(blocks))


def members(kind: type, public: set[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the documented methods and properties that no public base class shows."""
    shown_elsewhere = {base for parent in kind.__mro__[1:] if parent in public for base in parent.__mro__}
    foreign = {name for base in kind.__mro__ if not is_ours(base) for name in vars(base)}
    seen = set()
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items() if base not in shown_elsewhere else ():
            function = getattr(member, "__func__", getattr(member, "fget", member))
            is_hook = name in foreign and name not in ("update", "forward", "compute")
            if inspect.isfunction(function) and function.__doc__ and not (name[0] == "_" or is_hook or name in seen):
                seen.add(name)
                yield name, member if isinstance(member, property) else function


def entry(name: str, thing: Any, public: set[Any]) -> Iterator[str]:
    yield f"### {name}"
    constructor = thing.__init__ if inspect.isclass(thing) else thing
    if is_ours(constructor):
        yield call(name, constructor)
    yield as_markdown(thing.__doc__)
    for member_name, member in members(thing, public) if inspect.isclass(thing) else ():
        yield f"#### {name}.{member_name}"
        if not isinstance(member, property):
            yield call(member_name, member)
        yield as_markdown(member.__doc__)


def page() -> str:
    things = {name: getattr(package, name) for package in (capmetrics_lightning, compat) for name in package.__all__}
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS.values()}
    for name, thing in things.items():
        home = thing.__module__.removeprefix("capmetrics_lightning.")
        sections[next(title for start, title in SECTIONS.items() if home.startswith(start))].append(name)
    contents = (
        f"| {title} | {', '.join(f'[{name}](#{name.lower()})' for name in names)} |"
        for title, names in sections.items()
    )
    blocks = [INTRODUCTION, "\n".join(["| Section | Names |", "|---|---|", *contents])]
    for title, names in sections.items():
        blocks += [f"## {title}", *(part for name in names for part in entry(name, things[name], set(things.values())))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    write_text(PAGE, page())
