"""The ways to name a CLIP or SigLIP model, and which library loads each."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from capmetrics_lightning.encoders.clip import from_open_clip, from_transformers
from capmetrics_lightning.encoders.clip.model import SharedCLIP

_FORMS = (
    "open_clip's 'ARCHITECTURE:TAG', 'ARCHITECTURE:FILE' or 'hf-hub:ORGANISATION/NAME', transformers' "
    "'ORGANISATION/NAME', a folder saved by either, or a loaded model"
)


class CLIPName(NamedTuple):
    """``path`` is the folder or the file of weights, if the model is local."""

    name: str
    path: Path | None = None
    quick_gelu: bool | None = None
    normalization: str | None = None

    def load(self) -> SharedCLIP:
        if self.path is None:
            if self.name.startswith("hf-hub:"):
                return from_open_clip.load_repository(self.name, self.name)
            if ":" in self.name:
                return from_open_clip.load_published(*self.name.split(":", 1))
            return from_transformers.load(self.name, self.name)
        if self.name:
            return from_open_clip.load_checkpoint(self.name, self.path, self.quick_gelu, self.normalization)
        if (self.path / "open_clip_config.json").is_file():
            return from_open_clip.load_repository(f"local-dir:{self.path}", "open_clip folder")
        return from_transformers.load(str(self.path), "transformers folder")


def parse_name(model: Any, quick_gelu: bool | None, normalization: str | None) -> CLIPName:
    """Make sense of a ``model=`` option that is no module. Only ``"ARCHITECTURE:FILE"`` takes the other two."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be {_FORMS}, not {model!r:.80}.")
    name = os.fspath(model).removeprefix("local-dir:")
    path = Path(name).expanduser()
    if name and path.is_dir():
        return CLIPName("", path.resolve())
    if isinstance(model, str) and not path.is_file():
        architecture, colon, weights = name.partition(":")
        if colon and Path(weights).expanduser().is_file():
            return CLIPName(architecture, Path(weights).expanduser().resolve(), quick_gelu, normalization)
        if colon or (name.count("/") == 1 and not name.startswith(("/", ".", "~"))):
            # A tag knows its activation, so both spellings of an architecture name one model.
            return CLIPName(name.replace("-quickgelu:", ":"))
    raise ValueError(f"{name!r} is not a folder and names no model with weights. model must be {_FORMS}.")
