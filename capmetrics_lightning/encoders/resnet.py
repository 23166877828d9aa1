"""One pooled vector a frame, from a ResNet of transformers."""

from collections.abc import Iterable

import torch
from torch import Tensor

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.encoders.pixels import Pixels, normalized
from capmetrics_lightning.encoders.pretrained import Place, Pretrained
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import moved
from capmetrics_lightning.video import Backend, Embeddings, Sampling

RESNET_152 = "microsoft/resnet-152"

# From this size on, the image processor of these models stretches an image instead of cropping it.
_SMALLEST_STRETCHED = 384


class ResNet(Backbone):
    """``crop_share`` is how much of the short side the crop keeps."""

    def __init__(self, place: Place) -> None:
        remedy = (
            f"Use a ResNet of transformers, such as {RESNET_152}, or pass the output of another model as features=."
        )
        config, stored = place.require_type("resnet", remedy), place.image_options()
        self.pixels, self.crop_share = Pixels.of(stored, place.location), stored.get("crop_pct") or 224 / 256
        model, missing = place.model("ResNetModel", config=config)
        super().__init__(model, place.label, repr((self.pixels, self.crop_share)), missing)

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


class ResNetEncoder(ImageEncoder[ResNet]):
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
        source = Pretrained(Place.of(model, "A ResNet", "clip"), ResNet)
        super().__init__(source, allow_untrained, cache_dir, cache_bytes, batch_size, decode_workers, video_backend)
        self.location = source.place.location

    def _prepare(self, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        return map(self.backbone.crop, frames)

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        pixels = normalized(torch.stack(moved(inputs, device)), self.backbone.pixels)
        features: Tensor = self.backbone.model(pixels, return_dict=True).pooler_output
        return features.flatten(1).unbind()

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        # At the right width they could still be another model's, and the key would not say so.
        raise ValueError(
            f"The embeddings of {video.name} have {video.values.shape[-1]} dimensions, but LEIC was set up to encode "
            "pixels. Pass the video itself, or give LEIC your own as features=."
        )
