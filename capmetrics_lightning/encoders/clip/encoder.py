"""Captions and videos in, unit vectors out, each encoded once."""

import copy
import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.clip import from_open_clip, from_transformers
from capmetrics_lightning.encoders.clip.model import SharedCLIP, Vocabulary, unit
from capmetrics_lightning.encoders.clip.names import parse_name
from capmetrics_lightning.encoders.pixels import NORMALIZATIONS
from capmetrics_lightning.encoders.precision import Precision, check_precision
from capmetrics_lightning.encoders.pretrained import location_key
from capmetrics_lightning.encoders.shared_model import MODEL_LOCK
from capmetrics_lightning.encoders.tokens import run_groups
from capmetrics_lightning.encoders.video import VideoEncoder, sampled
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, integers
from capmetrics_lightning.text.words import split_sentences
from capmetrics_lightning.video.clips import Embeddings
from capmetrics_lightning.video.decoding import Backend
from capmetrics_lightning.video.sampling import Sampling

OPENAI_VIT_B_32 = "ViT-B-32:openai"
_ENGLISH_SIGLIP_TOKENS = 32_000


class TextFeatures(NamedTuple):
    """A text's tokens from start to end, and unit vectors for all of them or the last alone.

    The last vector of a text that was read by sentence is the mean of its sentences', which is shorter than 1.
    """

    tokens: Tensor
    vectors: Tensor
    truncated: bool

    @property
    def sentence(self) -> Tensor:
        return self.vectors[-1]


class CLIPEncoder(VideoEncoder):
    """A CLIP or SigLIP model for the visual metrics' ``model=``, with options for how it is loaded, run and cached.

    Encoders that name the same model share one copy of it and one memory of its features. The model is loaded and
    checked at once. It runs on the device of the metric that calls it. Only the constructor is public.

    Args:
        model: For open_clip, ``"ARCHITECTURE:TAG"``, ``"ARCHITECTURE:FILE"`` or ``"hf-hub:ORGANISATION/NAME"``. For
            transformers, ``"ORGANISATION/NAME"``. Or a folder saved by either. Or a loaded model of either, which is
            only read: a copy does the scoring, and is renewed whenever the weights change.
        tokenizer: The tokenizer of a loaded model, if it is not OpenAI's or stored where the model came from.
        quick_gelu: Whether the weights of ``"ARCHITECTURE:FILE"`` were trained with QuickGELU, as OpenAI's were.
        normalization: The mean and deviation of pixels with which ``"ARCHITECTURE:FILE"`` was trained: ``"openai"``,
            ``"half"`` for 0.5 and 0.5, or ``"imagenet"``. It is needed unless all published weights of the
            architecture have OpenAI's.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        cache_dir: A folder in which frame features outlast the process. Ranks and runs can share it.
        cache_bytes: The most main memory that features take. Where encoders share a model, the largest holds.
        batch_size: The most frames that the model sees at once. Captions come in batches of like cost.
        decode_workers: Threads that decode ahead of the model; by default one a core, up to 8.
        video_backend: ``"auto"``, ``"decord"`` or ``"pyav"``. All give the same frames.
        precision: ``"float32"``; or, faster and with slightly other scores, ``"tf32"``, ``"bfloat16"`` or
            ``"float16"``. The signature shows it.
    """

    follows_weights = True

    def __init__(
        self,
        model: PathLike | nn.Module = OPENAI_VIT_B_32,
        *,
        tokenizer: Any = None,
        quick_gelu: bool | None = None,
        normalization: str | None = None,
        allow_untrained: bool = False,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        batch_size: int = 64,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
        precision: Precision = "float32",
    ) -> None:
        if normalization not in (None, *NORMALIZATIONS):
            raise ValueError(f"normalization must be one of {tuple(NORMALIZATIONS)}, not {normalization!r:.80}.")
        self.name = name = None if isinstance(model, nn.Module) else parse_name(model, quick_gelu, normalization)
        if tokenizer is not None and name:
            raise ValueError("tokenizer= goes with a loaded model. One that is given by name brings its own.")
        if quick_gelu is not None and (name is None or name.quick_gelu is None):
            raise ValueError("quick_gelu= goes with 'ARCHITECTURE:FILE'. Other models know their activation.")
        if normalization is not None and (name is None or name.normalization is None):
            raise ValueError("normalization= goes with 'ARCHITECTURE:FILE'. Other models bring their own.")
        self._tokenizer = tokenizer
        source = model if isinstance(model, nn.Module) else os.fspath(model)
        super().__init__(
            source, allow_untrained, cache_dir, cache_bytes, batch_size, decode_workers, video_backend, precision
        )

    def _source_key(self) -> Hashable:
        if self.name is None:
            return id(self._source), id(self._tokenizer)
        return self.name, self.name.path and location_key(str(self.name.path))

    def _load(self, source: str | nn.Module) -> SharedCLIP:
        if self.name:
            return self.name.load()
        libraries = {base.__module__.partition(".")[0] for base in type(source).__mro__}
        for library, adopt in (("open_clip", from_open_clip.adopt), ("transformers", from_transformers.adopt)):
            if library in libraries:
                # The user's model is only ever read. Scores come from a copy, which can be cast, frozen and moved.
                shared = adopt(copy.deepcopy(source), self._tokenizer, f"{library} module")
                shared.host_weights = shared.model.state_dict()
                return shared
        raise TypeError(
            f"A {type(source).__name__} is not a CLIP model of open_clip or transformers. If it wraps one, as "
            "torch.compile and DistributedDataParallel do, pass the model inside."
        )

    @property
    def shared(self) -> SharedCLIP:
        return cast(SharedCLIP, super().shared)

    @property
    def signature(self) -> dict[str, str]:
        """The model's name, the checksum of its weights and preprocessing, and its activation."""
        return {**super().signature, "activation": "quick_gelu" if self.shared.has_quick_gelu else "gelu"}

    @property
    def vocabulary(self) -> Vocabulary:
        return self.shared.vocabulary

    @property
    def is_english(self) -> bool:
        """Whether the model is OpenAI's or the first SigLIP, which know only English. Of others it cannot be told."""
        if self.shared.family == "siglip":
            return self.vocabulary.start == _ENGLISH_SIGLIP_TOKENS
        name = self.name.name if self.name else ""
        return name.endswith(":openai") or name.startswith("openai/")

    def refresh(self) -> None:
        """Catch up with a model that the user holds, and check the weights. Call it before encoding each batch."""
        with MODEL_LOCK:
            if self.name is None and _has_changed(self._source, self.shared):
                self._lease.shared = self._load_in_precision()
        super().refresh()

    def in_precision(self, precision: Precision) -> "CLIPEncoder":
        """Return an encoder with this one's other options."""
        other = self._copy_saved_as(precision=precision)
        other.__setstate__(other.__getstate__() | {"precision": check_precision(precision)})
        return other

    def tokenize(self, text: str) -> list[int]:
        """Return the tokens that the model sees, from start to end."""
        return self.shared.tokenize(text)[0]

    def encode_texts(
        self, texts: Sequence[str], device: torch.device, *, per_token: bool, lasting: bool, on_device: bool = False
    ) -> list[TextFeatures]:
        """Return the features of each text. ``lasting`` says that the texts will come again, as references do.

        With ``on_device`` the vectors stay there, neither cached nor checked, so that nothing waits for it.
        """
        shared = self.shared

        def run(batch: list[list[int]]) -> Iterable[Tensor]:
            return (features if per_token else features[-1:] for features in shared.text_features(batch, device))

        def encode(missing: list[tuple[str, bool]]) -> list[TextFeatures]:
            rows, truncated = zip(*(shared.tokenize(text) for text, _ in missing), strict=True)
            budget = self._batch_size * shared.context_length // 2
            vectors = run_groups(shared, run, rows, list(shared.batches(rows, budget, device)), device, on_device)
            with torch.inference_mode(False):
                return list(map(TextFeatures, (integers(row, CPU) for row in rows), vectors, truncated))

        keys = [(text, per_token) for text in texts]
        if on_device and keys:
            found = dict(zip(distinct := list(dict.fromkeys(keys)), encode(distinct), strict=True))
            return [found[key] for key in keys]
        return shared.features.get_many(keys, encode, lasting=lasting)

    def encode_captions(
        self, texts: Sequence[str], device: torch.device, *, prefix: str, by_sentence: bool, **options: bool
    ) -> list[TextFeatures]:
        """Do ``encode_texts`` after a prefix. With ``by_sentence``, what does not fit is read sentence by sentence."""

        def fitting(text: str) -> list[str]:
            is_long = len(text) > 1 and self.shared.tokenize(prefix + text)[1]
            return [piece for half in _halves(text) for piece in fitting(half)] if is_long else [text]

        # Only this tells which texts are long without tokenizing the others twice.
        features = self.encode_texts([prefix + text for text in texts], device, **options)
        # A sentence must not gain weight by being repeated.
        split = {
            text: dict.fromkeys(piece for sentence in split_sentences(text) for piece in fitting(sentence))
            for text, whole in zip(texts, features, strict=True)
            if by_sentence and whole.truncated
        }
        if not split:
            return features
        found = iter(
            self.encode_texts([prefix + part for parts in split.values() for part in parts], device, **options)
        )
        joined = {text: _as_one_text([next(found) for _ in parts]) for text, parts in split.items()}
        return [joined.get(text, whole) for text, whole in zip(texts, features, strict=True)]

    def _prepare(self, frames: Tensor, device: torch.device) -> Iterable[Tensor]:
        return self.shared.processor.crop(frames, device).unbind()

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        return self.shared.encode_crops(torch.stack(inputs)).unbind()

    @property
    def _fingerprint(self) -> str:
        return self.shared.image_fingerprint

    def _given(self, video: Embeddings, sampling: Sampling) -> Tensor:
        width = video.values.shape[1]
        if width != self.shared.width:
            raise ValueError(
                f"The embeddings of {video.name} have {width} dimensions and those of {self.shared.label} "
                f"have {self.shared.width}. Pass the projected image features of the metric's own model."
            )
        frames = torch.stack(sampled(video.values, sampling, video))
        # MPS has no float64.
        return unit((frames.cpu() if frames.is_mps else frames).double()).float()


def _has_changed(original: nn.Module, shared: SharedCLIP) -> bool:
    # Version counters miss writes through .data, which is how moving averages are kept, so values are compared.
    theirs, on_host = original.state_dict(), shared.host_weights
    if theirs.keys() != on_host.keys() or any(theirs[name].shape != on_host[name].shape for name in on_host):
        return True
    # Each weight is compared where it lies, so that it need not travel.
    ours, differences = shared.model.state_dict(), []
    for name, weights in theirs.items():
        if weights.is_cpu or ours[name].is_cpu:
            if not torch.equal(on_host[name], weights.to(on_host[name])):
                return True
        else:
            differences.append(torch.ne(ours[name], weights.to(ours[name])).any())
    return bool(differences and torch.stack(differences).any())


def _halves(text: str) -> tuple[str, str]:
    """Split between the words in the middle, or between characters where there are no spaces."""
    words = text.split()
    if len(words) > 1:
        return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])
    return text[: len(text) // 2], text[len(text) // 2 :]


def _as_one_text(sentences: list[TextFeatures]) -> TextFeatures:
    """Put the words of all sentences between one start and one end."""
    first = sentences[0]
    if len(sentences) == 1:
        return first
    tokens = [first.tokens[:1], *(one.tokens[1:-1] for one in sentences), first.tokens[-1:]]
    start, end = (torch.stack([one.vectors[at] for one in sentences]).mean(0, keepdim=True) for at in (0, -1))
    vectors = end if len(first.vectors) == 1 else torch.cat([start, *(one.vectors[1:-1] for one in sentences), end])
    return TextFeatures(torch.cat(tokens), vectors, any(one.truncated for one in sentences))
