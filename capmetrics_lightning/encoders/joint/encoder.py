"""Pairs of a text and an image in, token vectors or pooled vectors out."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.image import ImageEncoder, given_frames
from capmetrics_lightning.encoders.joint.model import JointModel
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO, ViLT, load_vilt
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.pretrained import locate
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, content_keys, moved
from capmetrics_lightning.video.clips import Embeddings
from capmetrics_lightning.video.decoding import Backend
from capmetrics_lightning.video.sampling import Sampling


class JointEncoder(ImageEncoder):
    """A model for the ``model=`` of ``ViLBERTScore`` and ``UMIC``, with options for how it is run and cached.

    Only the constructor is public.

    Args:
        model: A ViLT, as a name on the Hugging Face hub or a folder with its tokenizer and image processor. Or a
            module that is a ``JointModel``, of which a copy is taken now.
        cache_dir: Holds resized frames, which saves decoding. The model's output depends on the text too, and is
            kept in memory only.
        batch_size: The most pairs of a text and an image that the model sees at once.

    The other options are those of ``CLIPEncoder``.
    """

    def __init__(
        self,
        model: PathLike | nn.Module = VILT_COCO,
        *,
        allow_untrained: bool = False,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        batch_size: int = 32,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
        precision: Precision = "float32",
    ) -> None:
        # The user's own module keeps its device, mode and gradients.
        source = copy.deepcopy(model) if isinstance(model, nn.Module) else locate(model, "A ViLT")
        super().__init__(
            source, allow_untrained, cache_dir, cache_bytes, batch_size, decode_workers, video_backend, precision
        )
        self._sees_images = isinstance(self.model, ViLT)

    def _load(self, source: str | nn.Module) -> SharedModel:
        return load_vilt(source) if isinstance(source, str) else SharedModel(source, type(source).__name__, "")

    @property
    def model(self) -> Any:
        return self.shared.model

    def is_truncated(self, text: str) -> bool:
        return hasattr(self.model, "is_truncated") and bool(self.model.is_truncated(text))

    def token_states(
        self, texts: Sequence[str], images: Sequence[Tensor], device: torch.device, *, lasting: bool
    ) -> list[Tensor]:
        """Return ``[tokens, D]`` on the CPU. ``lasting`` says that the pairs will come again, as references do."""
        keys, pairs = _keyed(texts, images)

        def encode(missing: list[tuple[str, str]]) -> list[Tensor]:
            with self.shared.running_on(device) as model:
                return self.run(model.token_states, [pairs[key] for key in missing], axes=2)

        return self.shared.features.get_many(keys, encode, lasting=lasting)

    def match_logits(self, model: JointModel, texts: Sequence[str], images: Sequence[Tensor]) -> Tensor:
        """Return float64 ``[pairs]`` on the CPU, from the encoder's model or a fine-tuned copy that is ready to run."""
        keys, pairs = _keyed(texts, images)
        pooled = dict(zip(pairs, self.run(model.pooled, list(pairs.values()), axes=1), strict=True))
        head = [part.detach() for part in (model.head.weight, model.head.bias) if part is not None]
        weight, *bias = (part.double() for part in moved(head, CPU))
        return nn.functional.linear(torch.stack([pooled[key] for key in keys]).double(), weight, *bias)[:, 0]

    def run(self, method: Callable[..., Any], pairs: Sequence[tuple[str, Tensor]], axes: int) -> list[Tensor]:
        """Call a model's method in batches, and return its checked output for each pair on the CPU."""
        self.check_that_it_sees(method, *max(pairs, key=lambda pair: len(pair[0].strip())))
        outputs = []
        for start in range(0, len(pairs), self._batch_size):
            texts, images = map(list, zip(*pairs[start : start + self._batch_size], strict=True))
            given = list(self.shared.to_host(output.float() for output in method(texts, images)))
            if len(given) != len(texts) or any(output.ndim != axes for output in given):
                raise ValueError(
                    f"{method.__name__} of the model {self.shared.label} must give one tensor of {axes} axes "
                    f"for each text. For {len(texts)} texts it gave {[list(output.shape) for output in given]}."
                )
            if not all(output.any(-1).all() for output in given):
                raise ValueError(
                    f"The model {self.shared.label} gave features that are zero or not finite. Its weights "
                    "are damaged, or it did not leave out its padding."
                )
            outputs += given
        return outputs

    def check_that_it_sees(self, method: Callable[..., Any], text: str, image: Tensor) -> None:
        """Refuse a model whose output is the same for this image and its negative."""
        if self._sees_images or not text.strip():
            return
        negative = 1 - image if image.is_floating_point() else 255 - image
        one, other = (method([text], [shown])[0] for shown in (image, negative))
        if one.shape == other.shape and torch.allclose(one, other, rtol=0, atol=1e-6):
            raise ValueError(
                f"The model {self.shared.label} gives the same output whatever the image, so its scores cannot carry "
                "this metric's name. For a text-only encoder, use BERTScore."
            )
        self._sees_images = True

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        return map(self.model.resize, inputs) if isinstance(self.model, ViLT) else inputs

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        return super()._given(video, sampling) if isinstance(self.model, ViLT) else given_frames(video, sampling, 2)


def _keyed(
    texts: Sequence[str], images: Sequence[Tensor]
) -> tuple[list[tuple[str, str]], dict[tuple[str, str], tuple[str, Tensor]]]:
    """Return the key of each pair, and the distinct pairs by key."""
    distinct = {id(image): image for image in images}
    contents = dict(zip(distinct, content_keys(list(distinct.values())), strict=True))
    keys = [(contents[id(image)], text) for text, image in zip(texts, images, strict=True)]
    return keys, dict(zip(keys, zip(texts, images, strict=True), strict=True))
