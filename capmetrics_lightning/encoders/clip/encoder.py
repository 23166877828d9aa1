"""Captions and videos in, unit vectors out, each encoded once."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning.encoders.clip.backbone import Backbone
from capmetrics_lightning.encoders.clip.sources import Held, find_source
from capmetrics_lightning.encoders.shared import SharedBackbone, share
from capmetrics_lightning.encoders.video import VideoEncoder
from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.video import Backend, Clip, Embeddings, Sampling

OPENAI_VIT_B_32 = "ViT-B-32:openai"


class Vocabulary(NamedTuple):
    size: int
    start: int
    end: int


class TextFeatures(NamedTuple):
    """A text's tokens from start to end, and unit vectors for all of them or the last alone, on the CPU."""

    tokens: Tensor
    vectors: Tensor
    truncated: bool

    @property
    def sentence(self) -> Tensor:
        return self.vectors[-1]


class CLIPEncoder(VideoEncoder[Tensor]):
    """A CLIP model for the visual metrics' ``model=``, with options for how it is loaded, run and cached.

    Encoders that name the same model share one copy of it and one memory of its features. The model is loaded and
    checked at once. It runs in float32 on the device of the metric that calls it. Only the constructor is public.

    Args:
        model: For open_clip, ``"ARCHITECTURE:TAG"``, ``"ARCHITECTURE:FILE"`` or ``"hf-hub:ORGANISATION/NAME"``. For
            transformers, ``"ORGANISATION/NAME"``. Or a folder saved by either. Or a loaded model of either, which is
            only read: a copy does the scoring, and is renewed whenever the weights change.
        tokenizer: The tokenizer of a loaded model, if it is not OpenAI's or stored where the model came from.
        quick_gelu: Whether the weights of ``"ARCHITECTURE:FILE"`` were trained with QuickGELU, as OpenAI's were.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        cache_dir: A folder in which frame features outlast the process. Ranks and runs can share it.
        cache_bytes: The most main memory that features take. Where encoders share a model, the largest holds.
        batch_size: The most frames that the model sees at once. Captions come in batches of like cost.
        decode_workers: Threads that decode ahead of the model; by default one a core, up to 8.
        video_backend: ``"auto"``, ``"decord"`` or ``"pyav"``. All give the same frames.
    """

    def __init__(
        self,
        model: PathLike | nn.Module = OPENAI_VIT_B_32,
        *,
        tokenizer: Any = None,
        quick_gelu: bool | None = None,
        allow_untrained: bool = False,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        batch_size: int = 64,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
    ) -> None:
        super().__init__(
            cache_dir=cache_dir,
            cache_bytes=cache_bytes,
            batch_size=batch_size,
            decode_workers=decode_workers,
            video_backend=video_backend,
        )
        self._allow_untrained = allow_untrained
        self.shared: SharedBackbone[Backbone] = share(find_source(model, tokenizer, quick_gelu))
        self.refresh()

    def __deepcopy__(self, memo: dict[int, Any]) -> "CLIPEncoder":
        source = self.shared.source
        if not (isinstance(source, Held) and id(source.model) in memo):
            return self
        # A module that holds both the model and the metric is being copied, so the copies belong together.
        twin = copy.copy(self)
        twin.shared = share(Held(memo[id(source.model)], source.tokenizer))
        return twin

    def __repr__(self) -> str:
        return f"CLIPEncoder({self.shared.backbone.label!r})"

    @property
    def signature(self) -> dict[str, str]:
        """The model's name, the checksum of its weights and preprocessing, and its activation."""
        return self.shared.backbone.signature

    @property
    def vocabulary(self) -> Vocabulary:
        backbone = self.shared.backbone
        return Vocabulary(backbone.vocabulary_size, backbone.start_token, backbone.end_token)

    def refresh(self) -> None:
        """Catch up with a model that the user holds. Call it once before the encoding of each batch."""
        super().refresh()
        backbone = self.shared.backbone
        if backbone.untrained_layer and not self._allow_untrained:
            raise ValueError(
                f"The model {backbone.label} is untrained or partly loaded: its layer {backbone.untrained_layer} is as "
                "it was initialised. Load its weights first. If you mean to score with it anyway, pass "
                "model=CLIPEncoder(..., allow_untrained=True)."
            )

    def tokenize(self, text: str) -> list[int]:
        """Return the tokens that the model sees, from start to end."""
        return self.shared.backbone.tokenize(text)[0]

    def encode_texts(
        self, texts: Sequence[str], device: torch.device, *, per_token: bool, lasting: bool
    ) -> list[TextFeatures]:
        """Return the features of each text. ``lasting`` says that the texts will come again, as references do."""
        memory = self.shared.lasting if lasting else self.shared.passing
        found = {text: memory.get((text, per_token)) for text in texts}
        missing = [text for text, features in found.items() if features is None]
        if missing:
            with self.shared.running_on(device) as backbone:
                for text, features in self._encode_texts(backbone, missing, device, per_token):
                    found[text] = features
                    memory.put((text, per_token), features, features.vectors.nbytes + len(text))
        return [found[text] for text in texts]  # type: ignore[misc]

    def _encode_texts(
        self, backbone: Backbone, texts: list[str], device: torch.device, per_token: bool
    ) -> Iterator[tuple[str, TextFeatures]]:
        tokenized = [backbone.tokenize(text) for text in texts]
        rows = [torch.tensor(tokens, dtype=torch.int64, device="cpu") for tokens, _ in tokenized]
        for group in batches_by_length(list(map(len, rows)), self._batch_size * backbone.context_length // 2):
            # Under the causal mask no token sees the padding that follows it.
            padded = pad_sequence([rows[position] for position in group], batch_first=True)
            vectors = _unit(backbone.token_features(padded.to(device)))
            for position, row in zip(group, vectors, strict=True):
                length = len(rows[position])
                # A view would keep the whole batch in memory.
                kept = row[0 if per_token else length - 1 : length].clone()
                yield texts[position], TextFeatures(rows[position], kept, tokenized[position][1])

    def _prepare(self, backbone: Backbone, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        return backbone.preprocessing.crop(frames, device).unbind()

    def _encode_frames(self, backbone: Backbone, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        return encode_crops(backbone, torch.stack(inputs)).unbind()

    def _joined(self, frames: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(frames))

    def _file_key(self, clip: Clip, sampling: Sampling) -> str:
        return f"{self.shared.backbone.image_fingerprint} {sampling} {clip.key}"

    def _given(self, video: Embeddings, sampling: Sampling) -> Tensor:
        count, width = video.values.shape
        if width != self.shared.backbone.width:
            raise ValueError(
                f"The embeddings of {video.name} have {width} dimensions and those of {self.shared.backbone.label} "
                f"have {self.shared.backbone.width}. Pass the projected image features of the metric's own model."
            )
        positions = [0] if count == 1 else sampling.positions(count, str(video.name)).tolist()
        return _unit(video.values.cpu().double()[positions]).float()


def encode_crops(backbone: Backbone, crops: Tensor) -> Tensor:
    """Return unit vectors on the CPU for uint8 images of the model's size."""
    return _unit(backbone.image_features(backbone.preprocessing.normalize(crops)))


def _unit(features: Tensor) -> Tensor:
    vectors: Tensor = (features / features.norm(dim=-1, keepdim=True)).cpu()
    if not vectors.isfinite().all():
        raise ValueError("The CLIP model gave features that are zero or not finite. Its weights are damaged.")
    return vectors
