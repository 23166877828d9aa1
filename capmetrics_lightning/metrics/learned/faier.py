"""FAIEr."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from random import Random
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureChoice, FeatureTable
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.clip.regions import GRID, CLIPRegions
from capmetrics_lightning.encoders.detection import REGIONS, Detections, Detector, DetectorChoice, as_detector
from capmetrics_lightning.encoders.image import GivenFeatures
from capmetrics_lightning.metrics.learned.base import LearnedMetric, needs_fitting
from capmetrics_lightning.metrics.learned.faier_network import FAIErNetwork, Text, hardest_negative_loss
from capmetrics_lightning.metrics.learned.training import Schedule, TrainingTask, shuffled_batches
from capmetrics_lightning.metrics.learned.training_data import TrainingData
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.visual.base import as_encoder
from capmetrics_lightning.metrics.visual.video_input import NumFrames, VideoInput, image_sampling
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption
from capmetrics_lightning.support.options import true_or_false, whole_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.scene_graphs.parsers import CustomParser, ParserFunction, SpacyParser
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

_UNKNOWN, _FULL_STOP, _FIRST_WORD = range(3)
_NO_REFERENCES = [Text([_FULL_STOP], [])]
_MOST_REFERENCES_IN_FITTING = 4
_SAMPLES_AT_ONCE = 32

# A text's words, and those of each of its triplets.
Parsed = tuple[list[str], list[list[str]]]


class FAIEr(LearnedMetric):
    """FAIEr (Wang et al., 2021), from the paper: how well a caption's words and relations match an image's regions.

    The regions make nodes of objects and of relations, which take in what the references say, if there are any. Each
    word of the caption, and each of its (subject, relation, object) triplets, finds its best node by dot product, and
    the two means are added. The range is open. A caption without words scores 0.

    No weights are published, so ``fit`` it first, with the paper's triplet loss. DETR stands in for the authors'
    regions and spaCy for SPICE's parser, and the key is ``faier_detr_retrained``, or ``faier_retrained`` with your own
    regions. Neither can be compared with published scores.

    Args:
        weights: A file from ``save``.
        with_references: Fuse the references into the image's graph. The same weights serve with and without.
        detector: A ``Detector`` or its model, whose 36 surest guesses are the regions.
        model: Instead, a CLIP or SigLIP model or its ``CLIPEncoder``, whose vectors for a grid of 35 windows are the
            regions. The key is then ``faier_clip_retrained`` or ``faier_siglip_retrained``.
        features: Your own regions by id, as for ``TIGEr``. A row is a box (left, top, right and bottom, from 0 to 1)
            followed by its features.
        parser: As for ``SPICE``. Only its tuples of three are used.
        width: Of the nodes in a network that ``fit`` makes. Saved weights bring their own.
        num_frames: ``"middle"``, or the number of frames at even distances whose scores are averaged; None for all.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        name: Replaces the key.

    Example:
        >>> FAIEr().fit("captions.json", videos="images").save("faier.safetensors")  # doctest: +SKIP
        >>> FAIEr.load("faier.safetensors").score(["a dog on a sofa"], videos=["dog.jpg"])  # doctest: +SKIP
    """

    registry_name = "faier"
    requirements = needs_fitting("faier", DEFAULT_MODEL)
    encoder_options: ClassVar = {
        "detector": EncoderOption(Detector, unless=("features", "model")),
        "model": EncoderOption(CLIPEncoder, only_if_named=True),
    }
    needs_references = False
    needs_videos = True
    schedule = Schedule(epochs=50, batch_size=100, learning_rate=5e-4)
    free_settings = ("frames", "with_references", "detector", "model")

    def __init__(
        self,
        *,
        weights: PathLike | None = None,
        with_references: bool = False,
        detector: DetectorChoice | None = None,
        model: CLIPEncoder | PathLike | None = None,
        features: FeatureChoice | None = None,
        parser: ParserFunction | None = None,
        width: int = 512,
        num_frames: NumFrames = "middle",
        skip_unreadable: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("with_references", with_references)
        if detector is not None and features is not None:
            raise ValueError("With regions of your own, detector would have no effect. Leave it out.")
        if model is not None and (detector is not None or features is not None):
            raise ValueError("The regions come from one of detector, model and features. Pass only one.")
        self.sampling = image_sampling(num_frames)
        table = None if features is None else FeatureTable(features, "features")
        self._width = whole_number("width", width, 1)
        self._parser = SpacyParser(DEFAULT_MODEL) if parser is None else CustomParser(parser)
        grid = None if model is None else CLIPRegions(as_encoder(model), None)
        detector = None if table or grid else as_detector(detector)
        self.encoder = grid or detector or GivenFeatures(2, {})
        stand_ins = [grid.clip.shared.family] if grid else ["detr"] if detector else []
        self._images = VideoInput(self.encoder, self.sampling, skip_unreadable, table)
        super().__init__(
            weights=weights,
            options={
                "with_references": with_references,
                "detector": detector and detector.location,
                "num_frames": num_frames,
                **({"model": grid.clip.location} if grid else {}),
            },
            settings={**self._images.settings, "parser": self._parser.name, "with_references": with_references},
            name=name_with_stand_ins(name, self.registry_name, [*stand_ins, "retrained"]),
            identity=self._images.identity + self._parser.lasting_identity,
            **kwargs,
        )
        self.needs_references = with_references
        self.needs_videos = table is None
        self.english_only = parser is None

    def _build(self, layout: Mapping[str, Any]) -> nn.Module:
        return FAIErNetwork(_FIRST_WORD + len(layout["vocabulary"]), layout["feature_width"], layout["width"])

    def measure(self, batch: Batch) -> Measured:
        return self._images.measure_frames(self, batch, self._score)

    def _score(self, batch: Batch, frames: list[Tensor]) -> Measured:
        images = self._regions(frames, self._layout["feature_width"])
        # The network reads references one after the other, and their order must not matter.
        clips = [sorted(clip) for clip in batch.references] or [[]] * len(frames)
        texts = _numbered(self._parse([*batch.captions, *chain(*clips)]), self._layout["vocabulary"])
        remarks = [
            self._vocabulary_remark([word != _UNKNOWN for text in (caption, *clip) for word in texts[text].words])
            for caption, clip in zip(batch.captions, clips, strict=True)
        ]
        captions = [texts[caption] for caption in batch.captions]
        references = [[texts[text] for text in clip] or _NO_REFERENCES for clip in clips]
        parts = [slice(start, start + _SAMPLES_AT_ONCE) for start in range(0, len(frames), _SAMPLES_AT_ONCE)]
        with self._network() as network, torch.device("cpu"):
            scores = torch.cat([network(images[part], references[part], captions[part]) for part in parts])
        return Measured(scores[:, None], empty=[not caption.words for caption in captions], details=remarks)

    def _training_task(self, data: TrainingData, rng: Random) -> TrainingTask:
        images, feature_width = {}, None
        for part in self._images.parts(data.videos, data.ids, len(data), self.device, type(self).__name__):
            for position, frames in part.items():
                images[position] = self._regions(frames, feature_width)
                feature_width = images[position][0].shape[1] - 4
        if len(images) < 2:
            raise ValueError(f"Fitting needs at least 2 clips whose videos can be read, and got {len(images)}.")
        clips = [(images[position], sorted(data.references[position])) for position in sorted(images)]
        everything = [text for _, clip in clips for text in clip]
        parsed = self._parse(everything)
        counts = Counter(word for text in everything for word in chain(parsed[text][0], set(chain(*parsed[text][1]))))
        # The words that occur once teach the network what to make of an unknown one.
        vocabulary = sorted(word for word, count in counts.items() if count > 1)
        texts = _numbered(parsed, vocabulary)

        def batches(size: int) -> Iterator[Any]:
            for positions in shuffled_batches(len(clips), size, rng):
                chosen = [clips[position] for position in positions]
                drawn = [rng.sample(clip, len(clip)) for _, clip in chosen]
                given = [clip[1 : 1 + rng.randint(0, _MOST_REFERENCES_IN_FITTING)] for clip in drawn]
                yield (
                    [rng.choice(frames) for frames, _ in chosen],
                    [[texts[text] for text in clip] or _NO_REFERENCES for clip in given],
                    [texts[clip[0]] for clip in drawn],
                    torch.tensor([[other[0] in clip for other in drawn] for clip in drawn], device="cpu"),
                )

        return TrainingTask(
            batches=batches,
            loss=lambda network, batch: hardest_negative_loss(network(*batch[:3], all_pairs=True), batch[3]),
            layout={"vocabulary": vocabulary, "feature_width": feature_width, "width": self._width},
        )

    def _regions(self, frames: Sequence[Tensor], feature_width: int | None) -> list[Tensor]:
        """Return the boxes and features of each frame. All must have this width, or else that of the first."""
        if isinstance(self.encoder, CLIPRegions):
            return [torch.cat([frame.new_tensor(GRID), frame], dim=1) for frame in frames]
        if self.needs_videos:
            detections = (Detections.unpack(frame[:REGIONS]) for frame in frames)
            return [torch.cat([found.boxes, found.features], dim=1) for found in detections]
        for frame in frames:
            boxes = frame[:, :4]
            if frame.shape[1] <= 4 or (boxes < 0).any() or (boxes > 1).any() or (boxes[:, :2] > boxes[:, 2:]).any():
                raise ValueError(
                    "Each row of FAIEr's features must start with its box: left, top, right and bottom, as shares of "
                    f"the image's width and height. One clip's start with {boxes.tolist()!r:.120}."
                )
            feature_width = feature_width or frame.shape[1] - 4
            if frame.shape[1] - 4 != feature_width:
                raise ValueError(
                    f"Some regions have {frame.shape[1] - 4} features after their box, and FAIEr is fitted with "
                    f"{feature_width}. Pass the features of one and the same model."
                )
        return list(frames)

    def _parse(self, texts: Sequence[str]) -> dict[str, Parsed]:
        distinct = list(dict.fromkeys(texts))
        tokenized = shared_tokenizer("ptb")(distinct)
        return {
            text: (words.split(), [" ".join(found).split() for found in tuples if len(found) == 3])
            for text, words, tuples in zip(distinct, tokenized, self._parser(tokenized), strict=True)
        }


def _numbered(parsed: Mapping[str, Parsed], vocabulary: Sequence[str]) -> dict[str, Text]:
    numbers = {word: number for number, word in enumerate(vocabulary, _FIRST_WORD)}

    def look_up(words: list[str]) -> list[int]:
        return [numbers.get(word, _UNKNOWN) for word in words]

    return {text: Text(look_up(words), list(map(look_up, triplets))) for text, (words, triplets) in parsed.items()}
