"""LEIC."""

from collections.abc import Mapping, Sequence
from itertools import chain
from random import Random
from typing import Any, ClassVar

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice, FeatureTable
from capmetrics_lightning.encoders.image import GivenFeatures
from capmetrics_lightning.encoders.resnet import RESNET_152, ResNetEncoder
from capmetrics_lightning.kernels.ragged import sum_by
from capmetrics_lightning.metrics.learned.base import LearnedMetric, needs_fitting
from capmetrics_lightning.metrics.learned.leic_examples import ExampleDraws, critic_loss
from capmetrics_lightning.metrics.learned.leic_network import HUMAN, MOST_WORDS, Critic, frequent_words, words_of
from capmetrics_lightning.metrics.learned.training import Schedule, TrainingTask
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.metrics.remarks import warn_of_unscorable
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual.video_input import NumFrames, VideoInput, image_sampling
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import integers
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, DEFAULT_VECTORS, WordVectors

_WORD_WIDTH = 300
_PAIRS_AT_ONCE = 1024
_SEEN = "the critic was fitted on it, and may remember its human captions. Score clips that were held out"


class LEIC(LearnedMetric):
    """LEIC (Cui et al., 2018): a critic's probability, from 0 to 1, that a person wrote the caption.

    The critic sees the image, one reference and the caption. No weights are published: ``fit`` it on human captions,
    their corruptions and, as ``machine_captions``, the output of the system to be scored. Then score other clips:
    those that it was fitted on are skipped, except in a reward.

    Scores of two critics cannot be compared, so the key is never the bare name but, for example,
    ``leic_resnet152_retrained``, ``leic_custom_retrained`` or ``leic_image_free_retrained``.

    Unlike the authors' code, it averages over all references, and reads the first 14 words of a longer text. An empty
    caption scores 0. The corpus score is the mean.

    Args:
        model: A ``ResNetEncoder``, or anything that it takes as its model.
        weights: A file that ``save`` or ``capmetrics fit leic`` wrote, with the same options.
        image_free: Compare with the reference alone, and need no videos.
        features: Your own image features by clip id, ``[D]`` or ``[frames, D]``, instead of a model and videos.
        bilinear: Join context and caption by compact bilinear pooling instead of a hidden layer.
        width: Of the LSTM, the projected image and the hidden layer.
        vectors: The word vectors that fitting starts from, as for ``WMD``; None for random ones. The paper's are GloVe.
        num_frames: ``"middle"``, or the mean score of this many frames at even distances; None for all.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the key.

    Example:
        >>> LEIC(image_free=True).fit("train.json").score(["a dog runs"], [["a puppy is running"]])  # doctest: +SKIP
    """

    registry_name = "leic"
    revision = 2
    requirements = needs_fitting("leic", DEFAULT_PIPELINE)
    encoder_options: ClassVar = {"model": EncoderOption(ResNetEncoder, unless=("features", "image_free"))}
    needs_videos = True
    schedule = Schedule(epochs=30, batch_size=100, learning_rate=0.001, decay=0.9, max_gradient_norm=1.0)
    machine_captions_are = "optional"
    # The checksum tells a model, wherever it lies.
    free_settings = ("frames", "model")

    def __init__(
        self,
        model: ResNetEncoder | PathLike | None = None,
        *,
        weights: PathLike | None = None,
        image_free: bool = False,
        features: FeatureChoice | None = None,
        bilinear: bool = False,
        width: int = 512,
        vectors: PathLike | None = DEFAULT_VECTORS,
        num_frames: NumFrames = "middle",
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("image_free", image_free)
        true_or_false("bilinear", bilinear)
        if (model is not None) + image_free + (features is not None) > 1:
            raise ValueError("LEIC takes its images from one of model and features, or has none if image_free is set.")
        self._bilinear, self._width, self._vectors = bilinear, whole_number("width", width, 1), vectors
        sampling, images, variant = image_sampling(num_frames), None, "image_free"
        if features is not None:
            images = VideoInput(GivenFeatures(1, {}), sampling, skip_unreadable, FeatureTable(features, "features"))
            variant = "custom"
        elif not image_free:
            encoder = (
                model if isinstance(model, ResNetEncoder) else ResNetEncoder(RESNET_152 if model is None else model)
            )
            images, model = VideoInput(encoder, sampling, skip_unreadable), encoder.location
            variant = f"resnet{encoder.layers}"
        network = {"image_free": image_free, "bilinear": self._bilinear, "width": width}
        super().__init__(
            weights=weights,
            options={**network, "model": model, "vectors": vectors, "num_frames": num_frames},
            settings={**network, **(images.settings if images else {})},
            identity=images.identity if images else "",
            name=name_with_stand_ins(name, self.registry_name, [variant, "retrained"]),
            **kwargs,
        )
        self.images, self.encoder, self.sampling = images, images and images.encoder, sampling
        self.needs_videos = not image_free and features is None

    def _build(self, layout: Mapping[str, Any]) -> Critic:
        sizes = {size: layout[size] for size in ("word_width", "image_width", "clips")}
        return Critic(layout["vocabulary"], width=self._width, bilinear=self._bilinear, **sizes)

    def _training_task(self, data: TrainingData, rng: Random) -> TrainingTask:
        vocabulary = frequent_words(text for clip in data.references for text in clip)
        if not vocabulary:
            raise ValueError("No word occurs twice in the references. Pass more clips, with spaces between words.")
        vectors = None if self._vectors is None else WordVectors.open(self._vectors)
        found = zip(vocabulary, vectors.find(vocabulary), strict=True) if vectors else ()
        known = {word: torch.tensor(vector) for word, vector in found if vector is not None}
        if vectors and not known:
            raise ValueError(
                f"No word that occurs twice in the references has a vector in {vectors.source}. Pass vectors= for "
                "their language, or None to start from random ones."
            )
        frames = None
        if self.images:
            parts = self.images.parts(data.videos, data.ids, len(data), self.device, "LEIC")
            readable = dict(sorted((position, clip) for part in parts for position, clip in part.items()))
            data, frames = data.select(list(readable)), list(readable.values())
        draws = ExampleDraws(data, frames, vocabulary, rng)
        image_width = len(frames[0][0]) if frames else 0
        _check_widths([clip[0] for clip in frames or ()], data.ids, image_width)

        def initialize(critic: Critic) -> None:
            critic.fitted_on.copy_(torch.tensor([clip.digest for clip in data.references]))
            for word, vector in known.items():
                critic.embedding.weight[critic.numbers[word]] = vector

        layout = {
            "vocabulary": vocabulary,
            "vectors": vectors and vectors.fingerprint,
            "word_width": next(map(len, known.values()), _WORD_WIDTH),
            "image_width": image_width,
            "clips": len(data),
        }
        return TrainingTask(draws.batches, critic_loss, layout, initialize)

    def measure(self, batch: Batch) -> Measured:
        measured = self.images.measure_frames(self, batch, self._score) if self.images else self._score(batch, [])
        warn_of_truncation(self, measured.truncated, MOST_WORDS, "It is made for one short sentence")
        return warn_of_unscorable(self, batch, measured)

    def _score(self, batch: Batch, frames: list[Tensor]) -> Measured:
        _check_widths(frames, batch.ids, self._layout["image_width"])
        device, captions = self.work_device, list(map(words_of, batch.captions))
        pairs = [(owner, words_of(text)) for owner, clip in enumerate(batch.references) for text in clip]
        chances = []
        with self._network() as critic:
            for start in range(0, len(pairs), _PAIRS_AT_ONCE):
                part, references = zip(*pairs[start : start + _PAIRS_AT_ONCE], strict=True)
                images = torch.stack([frames[owner] for owner in part]).to(device) if frames else None
                logits = critic(images, references, [captions[owner] for owner in part])
                chances.append(logits.double().softmax(1)[:, HUMAN])
            # A reward is used on training clips, and compares only the captions of one.
            seen = [not self.is_reward and clip.digest in critic.known_clips for clip in batch.references]
            details = [
                _SEEN
                if is_seen
                else self._vocabulary_remark([word in critic.numbers for word in chain(caption, *map(words_of, clip))])
                for is_seen, caption, clip in zip(seen, captions, batch.references, strict=True)
            ]
        sums = sum_by(integers([owner for owner, _ in pairs], device), torch.cat(chances), len(captions))
        means = sums / integers(list(map(len, batch.references)), device)
        empty = [not words for words in captions]
        return Measured(
            means.masked_fill(integers(empty, device).bool(), 0)[:, None],
            empty=empty,
            truncated=[len(words) > MOST_WORDS for words in captions],
            skipped=seen,
            details=details,
        )


def _check_widths(frames: Sequence[Tensor], ids: Sequence[str] | None, width: int) -> None:
    for position, frame in enumerate(frames):
        if len(frame) != width:
            owner = f"clip {ids[position]!r}" if ids else sample_name(position, ids)
            raise ValueError(
                f"The features of {owner} have {len(frame)} dimensions, and those that LEIC is fitted on have {width}. "
                "Pass the features of one model throughout."
            )
