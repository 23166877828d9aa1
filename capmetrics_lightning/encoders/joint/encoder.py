"""Pairs of a text and an image in, token vectors or pooled vectors out."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.image import given_frames
from capmetrics_lightning.encoders.joint.model import JointModel, OwnModel
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO, Vilt, read_vilt
from capmetrics_lightning.encoders.picture_models import PictureEncoder, PictureModelSource, Place
from capmetrics_lightning.encoders.shared import Source
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.video import Backend, Embeddings, Sampling


class JointEncoder(PictureEncoder):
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
    ) -> None:
        source: Source[Any]
        if isinstance(model, nn.Module):
            source, location = OwnModel(model), None
        else:
            place = Place.of(model, "A ViLT")
            source, location = PictureModelSource(place, read_vilt), place.location
        super().__init__(
            source,
            allow_untrained=allow_untrained,
            cache_dir=cache_dir,
            cache_bytes=cache_bytes,
            batch_size=batch_size,
            decode_workers=decode_workers,
            video_backend=video_backend,
        )
        self.location = location

    @property
    def model(self) -> Any:
        return self.shared.backbone.model

    def is_truncated(self, text: str) -> bool:
        return hasattr(self.model, "is_truncated") and bool(self.model.is_truncated(text))

    def token_states(
        self, texts: Sequence[str], images: Sequence[Tensor], device: torch.device, *, lasting: bool
    ) -> list[Tensor]:
        """Return ``[tokens, D]`` on the CPU. ``lasting`` says that the pairs will come again, as references do."""
        keys = _pair_keys(texts, images)
        found = {key: self._recall_states(key) for key in keys}
        missing = {key: (key[1], image) for key, image in zip(keys, images, strict=True) if found[key] is None}
        if missing:
            with self.shared.running_on(device) as backbone:
                encoded = self.run(backbone.model.token_states, list(missing.values()), axes=2)
            for key, states in zip(missing, encoded, strict=True):
                found[key], size = states, states.nbytes + len(key[1])
                # References come round in a cycle, so making room would push out the very ones that are needed next.
                has_room = lasting and self.shared.lasting.has_room(size)
                (self.shared.lasting if has_room else self.shared.passing).put(key, states, size)
        return [found[key] for key in keys]  # type: ignore[misc]

    def match_logits(self, model: JointModel, texts: Sequence[str], images: Sequence[Tensor]) -> Tensor:
        """Return float64 ``[pairs]`` on the CPU, from the encoder's model or a fine-tuned copy that is ready to run."""
        keys = _pair_keys(texts, images)
        pairs = dict(zip(keys, zip(texts, images, strict=True), strict=True))
        pooled = dict(zip(pairs, self.run(model.pooled, list(pairs.values()), axes=1), strict=True))
        weight, bias = (None if part is None else part.cpu().double() for part in (model.head.weight, model.head.bias))
        assert weight is not None
        return nn.functional.linear(torch.stack([pooled[key] for key in keys]).double(), weight, bias)[:, 0]

    def run(self, method: Callable[..., Any], pairs: Sequence[tuple[str, Tensor]], axes: int) -> list[Tensor]:
        """Call a model's method in batches, and return its checked output for each pair on the CPU."""
        self.check_that_it_sees(method, *max(pairs, key=lambda pair: len(pair[0].strip())))
        outputs = []
        for start in range(0, len(pairs), self._batch_size):
            texts, images = map(list, zip(*pairs[start : start + self._batch_size], strict=True))
            # A view would keep the whole batch in memory.
            given = [output.to("cpu", torch.float32, copy=True) for output in method(texts, images)]
            if len(given) != len(texts) or any(output.ndim != axes for output in given):
                raise ValueError(
                    f"{method.__name__} of the model {self.shared.backbone.label} must give one tensor of {axes} axes "
                    f"for each text. For {len(texts)} texts it gave {[list(output.shape) for output in given]}."
                )
            if not all(output.isfinite().all() and output.any(-1).all() for output in given):
                raise ValueError(
                    f"The model {self.shared.backbone.label} gave features that are zero or not finite. Its weights "
                    "are damaged, or it did not leave out its padding."
                )
            outputs += given
        return outputs

    def check_that_it_sees(self, method: Callable[..., Any], text: str, image: Tensor) -> None:
        """Refuse a model whose output is the same for this image and its negative."""
        backbone = self.shared.backbone
        if backbone.sees_images or isinstance(backbone.model, Vilt) or not text.strip():
            return
        negative = 1 - image if image.is_floating_point() else 255 - image
        one, other = (method([text], [picture])[0] for picture in (image, negative))
        if one.shape == other.shape and torch.allclose(one, other, rtol=0, atol=1e-6):
            raise ValueError(
                f"The model {backbone.label} gives the same output whatever the image, so its scores cannot carry "
                "this metric's name. For a text-only encoder, use BERTScore."
            )
        backbone.sees_images = True

    def _recall_states(self, key: tuple[bytes, str]) -> Tensor | None:
        states: Tensor | None = self.shared.lasting.get(key)
        return self.shared.passing.get(key) if states is None else states

    def _encode_frames(self, backbone: Any, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        return map(backbone.model.resize, inputs) if isinstance(backbone.model, Vilt) else inputs

    def _given(self, video: Embeddings, sampling: Sampling) -> list[Tensor]:
        return super()._given(video, sampling) if isinstance(self.model, Vilt) else given_frames(video, sampling, 2)


def _pair_keys(texts: Sequence[str], images: Sequence[Tensor]) -> list[tuple[bytes, str]]:
    digests = {}
    for number, image in {id(image): image for image in images}.items():
        digest = hashlib.sha256(f"{image.dtype} {image.shape}".encode())
        digest.update(image.contiguous().numpy().data)
        digests[number] = digest.digest()
    return [(digests[id(image)], text) for text, image in zip(texts, images, strict=True)]
