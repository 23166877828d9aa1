"""Hooks with which ``mkdocs build`` adds the README, the changelog, the API reference and the examples."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PACKAGE = "capmetrics_lightning"
INTRODUCTION = """# API reference

Look up the arguments of any public class or function here. Import it from `capmetrics_lightning`, or from
`capmetrics_lightning.compat` if it is in the last section. The methods of all metrics are under `CaptionMetric`."""
# The first of these that a name's module starts with gives its section.
SECTIONS = {
    "callbacks": "Callbacks",
    "evaluation": "Callbacks",
    "metrics.counting": "Counting metrics and diagnostics",
    "metrics.lexical": "Counting metrics and diagnostics",
    "metrics.semantic": "Metrics of meaning",
    "metrics.judged": "Judged metrics",
    "metrics.visual": "Visual metrics",
    "metrics.learned": "Learned metrics",
    "metrics.dense": "Metrics over timed events",
    "metrics": "Evaluation and reports",
    "scoring": "Evaluation and reports",
    "rewards": "Rewards",
    "analysis": "Analysis",
    "encoders": "Encoders",
    "judge": "Encoders",
    "data": "Data",
    "video": "Data",
    "text": "Text",
    "support.warning_types": "Warnings",
    "support.pickling": "Checkpoints",
    "support": "Caches",
    "compat": "pycocoevalcap's interface",
}


class Examples(griffe.Extension):
    """Has a docstring's "Example" shown as code, which griffe does only under the heading "Examples"."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def public_objects() -> list[Any]:
    """Read the exports from the source, since importing them would take longer than the whole build."""
    package = griffe.load(PACKAGE, search_paths=[ROOT])
    imported = [member for module in (package, package["compat"]) for member in module.members.values()]
    ours = [member for member in imported if member.is_alias and member.target_path.startswith(f"{PACKAGE}.")]
    return [member.final_target for member in ours if not member.name.startswith("_")]


def entry(thing: Any, public: set[str]) -> Iterator[str]:
    yield f"::: {thing.path}"
    if thing.is_class:
        # A method of a public base class is shown there. Those of the other bases have no place but here.
        shown = {base.path for parent in thing.mro() if parent.path in public for base in (parent, *parent.mro())}
        members = [member.target for member in thing.inherited_members.values()]
        names = [member.name for member in members if member.docstring and member.parent.path not in shown]
        yield f"    options:\n      inherited_members: {[name for name in names if not name.startswith('_')]}"
    yield ""


def api_reference() -> str:
    things = public_objects()
    public = {thing.path for thing in things}
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS.values()}
    for thing in things:
        title = next(title for start, title in SECTIONS.items() if thing.path.startswith(f"{PACKAGE}.{start}"))
        sections[title] += entry(thing, public)
    return "\n\n".join([INTRODUCTION, *("\n".join([f"## {title}\n", *lines]) for title, lines in sections.items())])


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    changes = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changes))
    files.append(File.generated(config, "api.md", content=api_reference()))
    for path in (ROOT / "LICENSE", *ROOT.glob("recipes/*.py"), *ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Point the links that leave docs/ in a checkout at the site's copies."""
    return re.sub(r"\]\(\.\./", "](", markdown)
