"""Captions and videos in, unit vectors out, each encoded once."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning.data.atomic import PathLike
from capmetrics_lightning.data.video import (
    Backend,
    Clip,
    Embeddings,
    Sampling,
    Video,
    VideoError,
    check_backend,
    prefetch,
)
from capmetrics_lightning.encoders.clip.backbone import Backbone
from capmetrics_lightning.encoders.clip.sources import Held, find_source
from capmetrics_lightning.encoders.feature_cache import FeatureFolder
from capmetrics_lightning.encoders.shared import share
from capmetrics_lightning.kernels.padding import batches_by_length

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


class CLIPEncoder:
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
        for option, value, lowest in (
            ("cache_bytes", cache_bytes, 0),
            ("batch_size", batch_size, 1),
            ("decode_workers", decode_workers or 0, 0),
        ):
            if type(value) is not int or value < lowest:
                raise ValueError(f"{option} must be an integer of at least {lowest}, not {value!r}.")
        self._allow_untrained = allow_untrained
        self._folder = None if cache_dir is None else FeatureFolder(Path(cache_dir).expanduser().resolve())
        self._cache_bytes = cache_bytes
        self._batch_size = batch_size
        self._decode_workers = decode_workers
        self._video_backend = check_backend(video_backend)
        self.shared = share(find_source(model, tokenizer, quick_gelu))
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
        self.shared.refresh()
        self.shared.allow_memory(self._cache_bytes)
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

    def encode_videos(
        self, videos: Sequence[Video], sampling: Sampling, device: torch.device, *, keep_errors: bool
    ) -> list[Tensor | VideoError]:
        """Return unit vectors ``[frames, width]`` on the CPU. An unreadable video raises, or gives its error."""
        found: dict[str, Tensor | VideoError] = {}
        missing: dict[str, Clip] = {}
        for video in videos:
            if isinstance(video, VideoError):
                if not keep_errors:
                    raise video
            elif video.key not in found and video.key not in missing:
                if isinstance(video, Embeddings):
                    found[video.key] = self._given(video, sampling)
                elif (features := self._recall(video, sampling)) is not None:
                    found[video.key] = features
                else:
                    missing[video.key] = video
        if missing:
            with self.shared.running_on(device) as backbone:
                found |= self._encode_clips(backbone, list(missing.values()), sampling, device, keep_errors)
        return [video if isinstance(video, VideoError) else found[video.key] for video in videos]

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

    def _encode_clips(
        self, backbone: Backbone, clips: list[Clip], sampling: Sampling, device: torch.device, keep_errors: bool
    ) -> dict[str, Tensor | VideoError]:
        frames = _FrameBatches(backbone, self._batch_size)
        places: dict[Clip, slice] = {}
        found: dict[str, Tensor | VideoError] = {}
        with prefetch(clips, sampling, workers=self._decode_workers, backend=self._video_backend) as decoded:
            for clip, chunks in decoded:
                first = frames.count
                try:
                    for chunk in chunks:
                        frames.add(backbone.preprocessing.crop(chunk, device))
                    places[clip] = slice(first, frames.count)
                except VideoError as error:
                    if not keep_errors:
                        raise
                    found[clip.key] = error
        vectors = frames.finish()
        for clip, place in places.items():
            features = found[clip.key] = vectors[place].clone()
            self.shared.lasting.put((clip.key, sampling), features, features.nbytes)
            if self._folder:
                self._folder.put(self._file_key(clip, sampling), features)
        return found

    def _recall(self, clip: Clip, sampling: Sampling) -> Tensor | None:
        features: Tensor | None = self.shared.lasting.get((clip.key, sampling))
        if self._folder:
            key = self._file_key(clip, sampling)
            if features is None:
                with torch.inference_mode(False):
                    features = self._folder.get(key)
                if features is not None:
                    self.shared.lasting.put((clip.key, sampling), features, features.nbytes)
            elif key not in self._folder:
                # Another encoder of this model, without a folder, came first.
                self._folder.put(key, features)
        return features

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


class _FrameBatches:
    """Encodes the frames of successive clips in full batches, so that only one batch of pixels is held."""

    def __init__(self, backbone: Backbone, size: int) -> None:
        self.count = 0
        self._backbone = backbone
        self._size = size
        self._waiting: list[Tensor] = []
        self._vectors = [torch.empty(0, backbone.width, dtype=torch.float32, device="cpu")]

    def add(self, crops: Tensor) -> None:
        self.count += len(crops)
        self._waiting.extend(crops)
        while len(self._waiting) >= self._size:
            self._encode()

    def finish(self) -> Tensor:
        if self._waiting:
            self._encode()
        return torch.cat(self._vectors)

    def _encode(self) -> None:
        crops, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
        pixels = self._backbone.preprocessing.normalize(torch.stack(crops))
        self._vectors.append(_unit(self._backbone.image_features(pixels)))


def _unit(features: Tensor) -> Tensor:
    vectors: Tensor = (features / features.norm(dim=-1, keepdim=True)).cpu()
    if not vectors.isfinite().all():
        raise ValueError("The CLIP model gave features that are zero or not finite. Its weights are damaged.")
    return vectors
