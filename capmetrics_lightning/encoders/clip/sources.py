"""Where a model comes from: a name from which it can be loaded again, or a module that the user holds."""

import copy
import os
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from capmetrics_lightning.encoders.clip import from_open_clip, from_transformers
from capmetrics_lightning.encoders.clip.backbone import CLIPBackbone
from capmetrics_lightning.encoders.holder import Source, file_stamps
from capmetrics_lightning.encoders.pixels import NORMALIZATIONS
from capmetrics_lightning.support.transfer import CPU, upload

_FORMS = (
    "open_clip's 'ARCHITECTURE:TAG', 'ARCHITECTURE:FILE' or 'hf-hub:ORGANISATION/NAME', transformers' "
    "'ORGANISATION/NAME', a folder saved by either, or a loaded model"
)


@dataclass(frozen=True)
class Named(Source[CLIPBackbone]):
    """``path`` is the folder or the file of weights, if the model is local."""

    name: str
    path: Path | None = None
    quick_gelu: bool | None = None
    normalization: str | None = None

    def key(self) -> Hashable:
        return self, file_stamps(self.path)

    def load(self) -> CLIPBackbone:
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


@dataclass(frozen=True, eq=False)
class Held(Source[CLIPBackbone]):
    """The user's model is only ever read. Scores come from a copy, which can be cast, frozen and moved."""

    is_named: ClassVar[bool] = False

    model: nn.Module
    tokenizer: Any

    def key(self) -> Hashable:
        return id(self.model), id(self.tokenizer)

    def load(self) -> CLIPBackbone:
        libraries = {base.__module__.partition(".")[0] for base in type(self.model).__mro__}
        for library, adopt in (("open_clip", from_open_clip.adopt), ("transformers", from_transformers.adopt)):
            if library in libraries:
                return adopt(copy.deepcopy(self.model), self.tokenizer, f"{library} module")
        raise TypeError(
            f"A {type(self.model).__name__} is not a CLIP model of open_clip or transformers. If it wraps one, as "
            "torch.compile and DistributedDataParallel do, pass the model inside."
        )

    def has_changed(self, backbone: CLIPBackbone) -> bool:
        # Version counters miss writes through .data, which is how moving averages are kept, so values are compared.
        theirs, ours = self.model.state_dict(), backbone.model.state_dict()
        if theirs.keys() != ours.keys() or any(theirs[name].shape != ours[name].shape for name in ours):
            return True
        pairs = ((weights, upload(theirs[name], weights.device).to(weights)) for name, weights in ours.items())
        if backbone.device == CPU:
            return not all(torch.equal(*pair) for pair in pairs)
        return bool(torch.stack([torch.ne(*pair).any() for pair in pairs]).any())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Held":
        # Where a module that holds both the model and the metric is being copied, the copies belong together.
        return Held(memo[id(self.model)], self.tokenizer) if id(self.model) in memo else self


def find_source(model: Any, tokenizer: Any, quick_gelu: bool | None, normalization: str | None) -> Named | Held:
    """Make sense of the ``model=`` option."""
    if normalization not in (None, *NORMALIZATIONS):
        raise ValueError(f"normalization must be one of {tuple(NORMALIZATIONS)}, not {normalization!r:.80}.")
    source = Held(model, tokenizer) if isinstance(model, nn.Module) else _named(model, quick_gelu, normalization)
    if tokenizer is not None and isinstance(source, Named):
        raise ValueError("tokenizer= goes with a loaded model. One that is given by name brings its own.")
    if quick_gelu is not None and not (isinstance(source, Named) and source.quick_gelu is not None):
        raise ValueError("quick_gelu= goes with 'ARCHITECTURE:FILE'. Other models know their activation.")
    if normalization is not None and not (isinstance(source, Named) and source.normalization is not None):
        raise ValueError("normalization= goes with 'ARCHITECTURE:FILE'. Other models bring their own.")
    return source


def _named(model: Any, quick_gelu: bool | None, normalization: str | None) -> Named:
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be {_FORMS}, not {model!r:.80}.")
    name = os.fspath(model).removeprefix("local-dir:")
    path = Path(name).expanduser()
    if name and path.is_dir():
        return Named("", path.resolve())
    if isinstance(model, str) and not path.is_file():
        architecture, colon, weights = name.partition(":")
        if colon and Path(weights).expanduser().is_file():
            return Named(architecture, Path(weights).expanduser().resolve(), quick_gelu, normalization)
        if colon or (name.count("/") == 1 and not name.startswith(("/", ".", "~"))):
            # A tag knows its activation, so both spellings of an architecture name one model.
            return Named(name.replace("-quickgelu:", ":"))
    raise ValueError(f"{name!r} is not a folder and names no model with weights. model must be {_FORMS}.")
