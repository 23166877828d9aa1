"""One pooled vector a frame, from a ResNet of transformers."""

from collections.abc import Iterable

import torch
from torch import Tensor

from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.encoders.pixels import Pixels, normalized
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import moved
from capmetrics_lightning.video.clips import Embeddings
from capmetrics_lightning.video.decoding import Backend
from capmetrics_lightning.video.sampling import Sampling

RESNET_152 = "microsoft/resnet-152"

# From this size on, the image processor of these models stretches an image instead of cropping it.
_SMALLEST_STRETCHED = 384
_REMEDY = f"Use a ResNet of transformers, such as {RESNET_152}, or pass the output of another model as features=."


class ResNetEncoder(ImageEncoder):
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
        precision: Precision = "float32",
    ) -> None:
        source = pretrained.locate(model, "A ResNet")
        super().__init__(
            source, allow_untrained, cache_dir, cache_bytes, batch_size, decode_workers, video_backend, precision
        )

    def _load(self, source: str) -> SharedModel:
        with pretrained.quiet_transformers("clip") as transformers:
            config = pretrained.require_type(transformers, source, "resnet", _REMEDY)
            stored = pretrained.image_options(transformers, source)
            # The second is how much of the short side the crop keeps.
            processor = Pixels.of(stored, source), stored.get("crop_pct") or 224 / 256
            model, missing = pretrained.load_model(transformers.ResNetModel, source, config=config)
        return SharedModel(model, pretrained.label_of(source), repr(processor), missing, processor=processor)

    @property
    def layers(self) -> int:
        config = self.shared.model.config
        return int(sum(config.depths) * (3 if config.layer_type == "bottleneck" else 2) + 2)

    def _prepare(self, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        pixels, crop_share = self.shared.processor
        size, sides = pixels.size, frames.shape[2:]
        height = width = size
        if size < _SMALLEST_STRETCHED:
            height, width = (int(int(size / crop_share) * side / min(sides)) for side in sides)
        top, left = (height - size) // 2, (width - size) // 2
        return (pixels.resize(frame, height, width)[:, top : top + size, left : left + size] for frame in frames)

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        images = normalized(torch.stack(moved(inputs, device)), self.shared.processor[0])
        features: Tensor = self.shared.model(images, return_dict=True).pooler_output
        return features.flatten(1).unbind()

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        # At the right width they could still be another model's, and the key would not say so.
        raise ValueError(
            f"The embeddings of {video.name} have {video.values.shape[-1]} dimensions, but LEIC was set up to encode "
            "pixels. Pass the video itself, or give LEIC your own as features=."
        )
