"""How a result key shows that a model is not the one of the metric's authors."""

import re
from collections.abc import Sequence
from typing import Any


def name_with_stand_ins(name: str | None, registry_name: str, stand_ins: Sequence[str]) -> str:
    """Return a metric's name. The bare one would claim the published numbers, even if the user asks for it."""
    return "_".join([registry_name, *stand_ins]) if name is None or str(name).lower() == registry_name else name


def own_backbone(backbone: Any, *, default_model: str) -> str:
    """Return what the key calls the user's own model. It must not pass for the metric's default one."""
    if backbone is None:
        return "custom"
    if not (isinstance(backbone, str) and re.fullmatch("[a-z0-9_]+", backbone)) or backbone == default_model:
        raise ValueError(
            "backbone must be a name for the key in lower-case letters, digits and underscores, other than "
            f"{default_model!r}, not {backbone!r:.80}."
        )
    return backbone
