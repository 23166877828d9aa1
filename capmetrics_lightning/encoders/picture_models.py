"""What DETR, ResNet and ViLT share: where they come from, how they are checked, and how a picture is scaled."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.encoders.pretrained import find_folder, without_warnings
from capmetrics_lightning.encoders.shared import Loaded, Source, share
from capmetrics_lightning.encoders.weights import file_stamps
from capmetrics_lightning.support.extras import import_extra


@dataclass(frozen=True)
class Place:
    """A repository of the hub or a folder. ``label`` holds no path, since paths differ between machines."""

    label: str
    location: str
    folder: Path | None

    @classmethod
    def of(cls, model: Any, subject: str) -> "Place":
        folder = find_folder(model, subject, needs_organisation=True)
        return cls("transformers folder", str(folder), folder) if folder else cls(model, model, None)


@dataclass(frozen=True)
class PictureModelSource(Generic[Loaded]):
    """A model of transformers. ``read`` gets the library and the place."""

    # The detector, LEIC's model and that of the joint metrics.
    kept: ClassVar[int] = 3

    place: Place
    read: Callable[[Any, Place], Loaded]

    def key(self) -> Hashable:
        return self, file_stamps(self.place.folder)

    def load(self) -> Loaded:
        transformers = import_extra("transformers", "clip")
        with without_warnings(transformers.logging):
            return self.read(transformers, self.place)

    def has_changed(self, backbone: Loaded) -> bool:
        return False


class PictureEncoder(ImageEncoder):
    """Its backbone has a ``label``, a ``checksum`` and perhaps a ``flaw``, and must not change."""

    def __init__(self, source: Source[Any], *, allow_untrained: bool, **options: Any) -> None:
        super().__init__(**options)
        self.shared = share(source)
        self._allow_untrained = allow_untrained
        self._checksum = self.shared.backbone.checksum
        self.refresh()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shared.backbone.label!r})"

    @property
    def signature(self) -> dict[str, Any]:
        return {"model": self.shared.backbone.label, "checksum": self._checksum}

    def refresh(self) -> None:
        """Refuse untrained weights, and others than those with which a metric was made before it was pickled."""
        super().refresh()
        backbone = self.shared.backbone
        if backbone.flaw and not self._allow_untrained:
            raise ValueError(
                f"The model {backbone.label} is untrained or partly loaded: {backbone.flaw}. Save the whole trained "
                f"model again. If you mean to score with it anyway, pass {type(self).__name__}(..., "
                "allow_untrained=True)."
            )
        if backbone.checksum != self._checksum:
            raise ValueError(
                f"The weights of {backbone.label} have changed since this metric was made, so its signature would be "
                "wrong. Make the metric anew."
            )


@dataclass(frozen=True)
class Pixels:
    """The settings in a model's ``preprocessor_config.json``. ``resample`` is the number of a filter of Pillow."""

    size: int
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, stored: Mapping[str, Any], place: Place) -> "Pixels":
        size = stored.get("size")
        size = size.get("shortest_edge") if isinstance(size, Mapping) else size
        steps = [stored.get(step, True) for step in ("do_resize", "do_rescale", "do_normalize")]
        if not (isinstance(size, int) and all(steps) and {"image_mean", "image_std"} <= stored.keys()):
            raise ValueError(
                f"The image processor of {place.location} must resize the shortest edge, rescale and normalize. Save "
                "the one that the model was trained with beside it."
            )
        return cls(size, stored.get("resample", 3), tuple(stored["image_mean"]), tuple(stored["image_std"]))

    def resize(self, frame: Tensor, height: int, width: int) -> Tensor:
        """Resize uint8 ``[3, H, W]`` on the CPU, so that the pixels are the same for every device."""
        picture = import_extra("PIL.Image", "clip").fromarray(frame.permute(1, 2, 0).contiguous().numpy())
        return torch.from_numpy(np.array(picture.resize((width, height), self.resample))).permute(2, 0, 1).contiguous()

    def normalize(self, pictures: Tensor) -> Tensor:
        """Turn uint8 pictures into a model's float32 input."""
        mean, std = torch.tensor([self.mean, self.std], dtype=torch.float32, device=pictures.device)[..., None, None]
        return pictures.float().div(255).sub(mean).div(std)


def read_model(kind: Any, place: Place, config: Any) -> tuple[Any, list[str]]:
    """Return the frozen model, and the names of the weights that transformers had to make up."""
    model, report = kind.from_pretrained(
        place.location, config=config, dtype=torch.float32, weights_only=True, output_loading_info=True
    )
    return model.eval().requires_grad_(False), sorted(report["missing_keys"])
