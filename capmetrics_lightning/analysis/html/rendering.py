"""From a template to a page that may load nothing from anywhere else."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2

from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.escaping import replace_surrogates
from capmetrics_lightning.support.storage import PathLike


def write_page(
    path: PathLike, template: str, script: str | None = None, more_style: str | None = None, **values: Any
) -> None:
    """``template``, ``script`` and ``more_style``, which follows page.css, name files of this package."""
    style = _asset("page.css") + (_asset(more_style) if more_style else "")
    source = _asset(script) if script else ""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.loader = jinja2.FunctionLoader(_asset)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    policy = (
        f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(source)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = environment.get_template(template).render(style=style, script=source, policy=policy, **values)
    write_text(path, replace_surrogates(page))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
