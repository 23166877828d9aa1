"""VIFIDEL."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.object_labels import LabelsChoice, labels_of, read_object_labels
from capmetrics_lightning.encoders.detection import DETR_RESNET_50, Detections, Detector, DetectorChoice, as_detector
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.kernels.transport import movers_distances
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.remarks import warn_of_unscorable
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.visual.video_input import NumFrames, VideoInput, image_sampling
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.glasgow_stop_words import GLASGOW_STOP_WORDS
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, DEFAULT_VECTORS, WordVectors
from capmetrics_lightning.text.tokenizers.word_hashes import content_hash

_WORD = re.compile(r"\w\w+")
_DEFAULT_THRESHOLD = 0.7


class VIFIDEL(CaptionMetric):
    """VIFIDEL (Madhyastha et al., 2019), from 0 to 1: ``exp(-distance)`` from an image's objects to a caption's words.

    The distance is that of ``WMD``, between the objects' labels, in which repeats count, and the caption. It follows
    ImperialNLP/vifidel, except that words without a vector are dropped. A caption with no word left scores 0 and is
    counted as ``empty``. An image without objects is skipped. ``report().details`` lists the objects.

    The authors use word2vec and take the labels as given. The key says what stands in: ``vifidel_detr_spacy`` by
    default, and ``vifidel`` with labels and a file of vectors. Scoring a video is an extension.

    Args:
        vectors: As for ``WMD``.
        labels: A list of labels for each id, or a JSON file of them. No detector is loaded and no video is read then.
        with_references: Make it cheap to move the words that are close to words of the references. Scores rise.
        detector: A ``Detector`` or its model. By default ``"facebook/detr-resnet-50"``, which knows COCO's 80 classes.
        threshold: The confidence above which a detection counts. By default 0.7.
        num_frames: ``"middle"``, or the number of frames at even distances whose scores are averaged; None for all.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        encoding: That of a file of labels, if it is not UTF-8.
        name: Replaces the key.

    Example:
        >>> VIFIDEL(labels={"park": ["dog", "frisbee"]}).score(["a dog and a frisbee"], ids=["park"])  # doctest: +SKIP
        {'vifidel_spacy': tensor([1.], dtype=torch.float64)}
    """

    registry_name = "vifidel"
    requirements = Requirements(extras=("clip", "semantic"), pipeline=DEFAULT_PIPELINE, models=(DETR_RESNET_50,))
    encoder_options: ClassVar = {"detector": EncoderOption(Detector, unless=("labels",))}
    needs_references = False
    needs_videos = True
    english_only = True
    revision = 2

    def __init__(
        self,
        vectors: PathLike = DEFAULT_VECTORS,
        *,
        labels: LabelsChoice | None = None,
        with_references: bool = False,
        detector: DetectorChoice | None = None,
        threshold: float | None = None,
        num_frames: NumFrames = "middle",
        skip_unreadable: bool = False,
        encoding: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("with_references", with_references)
        opened = WordVectors.open(vectors)
        settings: dict[str, Any] = {"vectors": opened.fingerprint, "with_references": with_references}
        self._labels = None if labels is None else read_object_labels(labels, encoding)
        if self._labels is None:
            self.sampling, threshold = image_sampling(num_frames), _checked_threshold(threshold)
            self.encoder = as_detector(detector)
            self._images = VideoInput(self.encoder, self.sampling, skip_unreadable)
            settings |= {**self._images.settings, "threshold": threshold}
        elif (detector, threshold, num_frames, skip_unreadable) != (None, None, "middle", False):
            raise ValueError(
                "With labels, no video is looked at. Leave out detector, threshold, num_frames and skip_unreadable."
            )
        else:
            contents = sorted((clip, sorted(found)) for clip, found in self._labels.items())
            settings["labels"] = content_hash(ascii(contents).encode()).hex()
        stand_ins = ["detr"] * (labels is None) + ["spacy"] * opened.is_spacy
        super().__init__(
            name=name_with_stand_ins(name, self.registry_name, stand_ins),
            settings=settings,
            identity=repr(skip_unreadable),
            **kwargs,
        )
        self.vectors = opened
        self.needs_references = with_references
        self.needs_videos = labels is None

    def measure(self, batch: Batch) -> Measured:
        if self._labels is None:
            measured = self._images.measure_frames(self, batch, self._score_frames)
        else:
            measured = self._score(batch, labels_of(self._labels, batch.ids, "VIFIDEL"))
        return warn_of_unscorable(self, batch, measured)

    def _score_frames(self, batch: Batch, frames: list[Tensor]) -> Measured:
        names = self.encoder.shared.model.config.id2label
        detections = map(Detections.unpack, frames)
        classes = [found.classes[found.confidences > self.settings["threshold"]].tolist() for found in detections]
        return self._score(batch, [[names[number] for number in frame] for frame in classes])

    def _score(self, batch: Batch, labels: Sequence[Sequence[str]]) -> Measured:
        clips: Sequence[Sequence[str]] = batch.references or [() for _ in labels]
        scores, empty, skipped, details = [], [], [], []
        for caption, objects, clip in zip(batch.captions, labels, clips, strict=True):
            bags = [_words(text) for text in (caption, " ".join(objects), *clip)]
            words = list(dict.fromkeys(chain(*bags)))
            found = zip(words, self.vectors.find(words), strict=True)
            known = {word: vector for word, vector in found if vector is not None}
            rows = {word: row for row, word in enumerate(known)}
            said, shown, *references = ([rows[word] for word in bag if word in rows] for bag in bags)
            references = [reference for reference in references if reference]
            lost = "labels" if not shown else "references" if clip and not references else None
            points = np.array(list(known.values()), dtype=np.float64)
            scores.append(math.exp(-_distance(points, said, shown, references)) if said and not lost else 0.0)
            empty.append(not said)
            skipped.append(bool(lost))
            if not objects:
                details.append("there is no object to compare a caption with")
            elif lost:
                details.append(f"no word of the {lost} has a vector in {self.vectors.source}, stop words aside")
            else:
                details.append(
                    _explain(objects, [word for word in dict.fromkeys(bags[0] + bags[1]) if word not in rows])
                )
        values = torch.tensor(scores, dtype=torch.float64, device="cpu")
        return Measured(values[:, None], empty=empty, skipped=skipped, details=details)


def _checked_threshold(threshold: Any) -> float:
    if threshold is None:
        return _DEFAULT_THRESHOLD
    if isinstance(threshold, bool) or not isinstance(threshold, int | float) or not 0 <= threshold < 1:
        raise ValueError(f"threshold must be a number from 0 to below 1, not {threshold!r}.")
    return float(threshold)


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in GLASGOW_STOP_WORDS]


def _distance(points: Floats, said: list[int], shown: list[int], references: list[list[int]]) -> float:
    """All arguments but the first list rows of ``points``."""
    points = points / np.linalg.norm(points, axis=1, keepdims=True)
    if references:
        penalties = [(1 - (points @ points[reference].T).max(1)).clip(min=0) / 2 for reference in references]
        points = points * np.mean(penalties, axis=0)[:, None]
    members, bounds = np.array(said + shown, np.int64), np.array([0, len(said), len(said + shown)], np.int64)
    return float(movers_distances(points, members, bounds, np.array([[0, 1]], np.int64))[0])


def _explain(objects: Sequence[str], unknown: list[str]) -> str:
    counted = [label if count == 1 else f"{label} ({count})" for label, count in sorted(Counter(objects).items())]
    return f"objects: {', '.join(counted)}" + (f"; no vector: {', '.join(unknown)}" if unknown else "")
