"""A name that starts with an underscore belongs to its module, and to subclasses through ``self`` and ``super()``."""

import ast
from pathlib import Path

import capmetrics_lightning

PACKAGE = Path(capmetrics_lightning.__file__).parent
# These of Python's own are documented despite their names.
DOCUMENTED = {"_asdict", "_fields", "_make", "_replace", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in DOCUMENTED


def crossings(source):
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name):
            own.add(node.id)
        elif isinstance(getattr(node, "ctx", None), ast.Store) and ast.unparse(node).startswith("self."):
            own.add(getattr(node, "attr", ""))
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, alias.name) for alias in node.names if is_private(alias.name))
        elif isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr not in own:
            owner = ast.unparse(node.value)
            if owner not in ("self", "cls", "super()"):
                yield node.lineno, ast.unparse(node)


def test_the_check_finds_imports_and_attributes():
    source = "from a import _b\nclass C:\n  def _d(self, e):\n    return self._f, super()._g, e._d, e._h"
    assert list(crossings(source)) == [(1, "_b"), (4, "e._h")]


def test_no_private_name_crosses_a_module():
    found = [
        f"{path.relative_to(PACKAGE)}:{line}: {name}"
        for path in sorted(PACKAGE.rglob("*.py"))
        for line, name in crossings(path.read_text(encoding="utf-8"))
    ]
    assert found == []
