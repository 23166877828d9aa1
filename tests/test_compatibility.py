"""Programs written against a release keep working. To record a new one: python -m tests.test_compatibility"""

import inspect
import json
from pathlib import Path

import click

import capmetrics_lightning
from capmetrics_lightning import compat
from capmetrics_lightning.cli.main import main
from capmetrics_lightning.scoring.names import METRICS

RECORD = Path(__file__).with_name("released_interface.json")


def parameters(function):
    """Describe each parameter with all that a caller may rely on: its position, if it has one, and its default."""
    for position, found in enumerate(inspect.signature(function).parameters.values()):
        place = f"{position}:" if found.kind is found.POSITIONAL_OR_KEYWORD else ""
        default = "" if found.default is found.empty else f"={found.default!r}"
        yield f"**{found.name}" if found.kind is found.VAR_KEYWORD else f"{place}{found.name}{default}"


def callables():
    for package in (capmetrics_lightning, compat):
        for name in package.__all__:
            thing = getattr(package, name)
            members = vars(thing).items() if inspect.isclass(thing) else ()
            yield name, thing.__init__ if inspect.isclass(thing) else thing
            yield from ((f"{name}.{member}", getattr(thing, member)) for member, _ in members if member[0] != "_")


def commands(name, command):
    yield name, [flag for option in command.params for flag in option.opts]
    for child, subcommand in command.commands.items() if isinstance(command, click.Group) else ():
        yield from commands(f"{name} {child}", subcommand)


def described(function):
    return list(parameters(function)) if inspect.isfunction(function) or inspect.ismethod(function) else []


def test_every_released_name_argument_default_and_flag_is_kept():
    present = {"metrics": list(METRICS), **dict(commands("capmetrics", main))}
    lost = {}
    for name, promised in json.loads(RECORD.read_text()).items():
        if name not in present and not name.startswith("capmetrics"):
            owner, _, member = name.partition(".")
            thing = getattr(compat if owner in compat.__all__ else capmetrics_lightning, owner)
            constructor = thing.__init__ if inspect.isclass(thing) else thing
            present[name] = described(getattr(thing, member) if member else constructor)
        # An argument that was required may gain a default, since every call still means the same.
        if missing := set(promised) - set(present[name]) - {part.partition("=")[0] for part in present[name]}:
            lost[name] = missing
    assert lost == {}


if __name__ == "__main__":
    record = {name: described(function) for name, function in callables()}
    record |= {"metrics": list(METRICS), **dict(commands("capmetrics", main))}
    rows = (f"{json.dumps(name)}: {json.dumps(parts)}" for name, parts in record.items())
    RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n")
