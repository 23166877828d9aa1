"""One pooled vector a frame, from a ResNet of transformers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.encoders.picture_models import PictureEncoder, PictureModelSource, Pixels, Place, read_model
from capmetrics_lightning.encoders.weights import find_flaw, weights_checksum
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.video import Backend, Embeddings, Sampling

RESNET_152 = "microsoft/resnet-152"

# From this size on, the image processor of these models stretches a picture instead of cropping it.
_SMALLEST_STRETCHED = 384


@dataclass(frozen=True)
class ResNet:
    """``crop_share`` is how much of the short side the crop keeps."""

    model: Any
    pixels: Pixels
    crop_share: float
    label: str
    checksum: str
    flaw: str | None

    @property
    def layers(self) -> int:
        config = self.model.config
        return int(sum(config.depths) * (3 if config.layer_type == "bottleneck" else 2) + 2)

    def crop(self, frame: Tensor) -> Tensor:
        size = self.pixels.size
        if size >= _SMALLEST_STRETCHED:
            return self.pixels.resize(frame, size, size)
        height, width = (int(int(size / self.crop_share) * side / min(frame.shape[1:])) for side in frame.shape[1:])
        top, left = (height - size) // 2, (width - size) // 2
        return self.pixels.resize(frame, height, width)[:, top : top + size, left : left + size]


class ResNetEncoder(PictureEncoder):
    """A ResNet for ``LEIC``'s ``model=``, with options for how it is run and cached. Only the constructor is public.

    Args:
        model: A name on the Hugging Face hub, or a folder with the model and its image processor.

    The other options are those of ``CLIPEncoder``.
    """

    def __init__(
        self,
        model: PathLike = RESNET_152,
        *,
        allow_untrained: bool = False,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        batch_size: int = 32,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
    ) -> None:
        place = Place.of(model, "A ResNet")
        super().__init__(
            PictureModelSource(place, _read),
            allow_untrained=allow_untrained,
            cache_dir=cache_dir,
            cache_bytes=cache_bytes,
            batch_size=batch_size,
            decode_workers=decode_workers,
            video_backend=video_backend,
        )
        self.location = place.location

    def _prepare(self, backbone: ResNet, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        return map(backbone.crop, frames)

    def _encode_frames(self, backbone: ResNet, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        output = backbone.model(backbone.pixels.normalize(torch.stack(inputs).to(device)), return_dict=True)
        features: Tensor = output.pooler_output.flatten(1).cpu()
        if not features.isfinite().all():
            raise ValueError(f"The model {backbone.label} gave features that are not finite. Its weights are damaged.")
        return features.unbind()

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        # At the right width they could still be another model's, and the key would not say so.
        raise ValueError(
            f"The embeddings of {video.name} have {video.values.shape[-1]} dimensions, but LEIC was set up to encode "
            "pixels. Pass the video itself, or give LEIC your own as features=."
        )


def _read(transformers: Any, place: Place) -> ResNet:
    config = transformers.AutoConfig.from_pretrained(place.location, trust_remote_code=False)
    if config.model_type != "resnet":
        raise ValueError(
            f"The model {place.location} is a {config.model_type!r}. Use a ResNet of transformers, such as "
            f"{RESNET_152}, or pass the output of another model as features=."
        )
    stored, _ = transformers.ImageProcessingMixin.get_image_processor_dict(place.location)
    pixels, crop_share = Pixels.of(stored, place), stored.get("crop_pct") or 224 / 256
    model, missing = read_model(transformers.ResNetModel, place, config)
    missing = [name for name in missing if not name.endswith("num_batches_tracked")]
    checksum = weights_checksum(model, repr((pixels, crop_share)))
    return ResNet(model, pixels, crop_share, place.label, checksum, find_flaw(model, missing))
