"""VisualFidelity: how true a caption is, by its references and by the frames."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.footage import Footage, FootageSource
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.metrics.remarks import with_remark
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.fidelity_findings import FINDING_KINDS
from capmetrics_lightning.metrics.semantic.fidelity_reading import (
    DEFAULT_CLASSIFIER,
    Comparison,
    FidelityReader,
    paragraph_objection,
    paragraph_remark,
)
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.metrics.visual import visual_fidelity_parts as parts
from capmetrics_lightning.metrics.visual.base import MetricWithCLIP, ModelChoice, as_encoder
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE, ten_by_default
from capmetrics_lightning.metrics.visual.video_input import VideoInput
from capmetrics_lightning.metrics.visual.visual_fidelity_parts import Signs, Weights
from capmetrics_lightning.scoring.findings import Finding, FindingKinds
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.array_file import checksum
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.claims.reading import Claim
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from capmetrics_lightning.video.clips import FileClip

# By name, and by checksum for a copy in a folder.
_DEFAULT_SIGLIP = {SIGLIP_BASE, "dd0c30c6ff2773f5"}


class Observed(NamedTuple):
    """One sample. A caption without words has no ``signs``."""

    signs: Signs | None
    explanation: str
    findings: list[Finding]
    is_truncated: bool


class VisualFidelity(MetricWithCLIP):
    """This library's own estimate of how a person would rate an English caption of an image or a video, from 0 to 1.

    It joins what ``Fidelity`` finds in the references with SigLIP's view of the frames, which count more the fewer
    references there are. Without any, the frames decide alone. A thing or a colour that no reference mentions earns
    credit if a frame shows it, and ``Report.details`` names that frame. The second key, ``visual_fidelity_frames``, is
    the frames' estimate by itself. It is made for one sentence, and is withheld where the references are paragraphs.

    Args:
        model: A SigLIP model, in any form that ``CLIPEncoder`` takes, or such an encoder.
        text_model: As ``model`` for ``Fidelity``.
        entailment_model: As for ``Fidelity``.
        with_references: False ignores any references. A callback that has none needs it.
        num_frames: How many frames to take at even distances; None for all. By default 10.
        fps: Instead, take this many frames a second.
        weights: A file from ``recipes/fit_visual_fidelity.py``, in place of the one that is shipped.
        skip_unreadable: Leave out and count samples whose video cannot be read, instead of raising ``VideoError``.
        allow_untrained: Accept text models that are as they were initialised. Their scores mean nothing.
        precision: As for ``CLIPEncoder``, for all three models; by default the encoder's.
        name: Replaces the start of the keys. With other models or weights than the default ones, they start with
            ``visual_fidelity_custom``.

    Example:
        >>> VisualFidelity().score(["a brown dog runs"], [["a dog is running"]], videos=["dog.mp4"])  # doctest: +SKIP
    """

    registry_name = "visual_fidelity"
    requirements = Requirements(
        extras=("clip", "semantic"),
        pipeline=pipeline.DEFAULT_MODEL,
        models=(SIGLIP_BASE, SENTENCE_MODEL, entailment.DEFAULT_MODEL),
    )
    encoder_options: ClassVar = {"model": EncoderOption(CLIPEncoder, default=SIGLIP_BASE)}
    english_only = True
    finding_kinds = FINDING_KINDS
    can_lack_references = True

    def __init__(
        self,
        model: ModelChoice = SIGLIP_BASE,
        *,
        text_model: PathLike = SENTENCE_MODEL,
        entailment_model: PathLike = entailment.DEFAULT_MODEL,
        with_references: bool = True,
        num_frames: int | Literal["auto"] | None = "auto",
        fps: float | None = None,
        weights: PathLike | None = None,
        skip_unreadable: bool = False,
        allow_untrained: bool = False,
        precision: Precision | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling, encoder = ten_by_default(num_frames, fps, middle=False), as_encoder(model, precision)
        if encoder.shared.family != "siglip":
            raise ValueError(
                f"{encoder.shared.label} is a CLIP model, and the weights are for SigLIP's cosines. Use {SIGLIP_BASE}."
            )
        models = ClaimModels(text_model, entailment_model, allow_untrained, precision=encoder.precision)
        source, fitted = FootageSource(encoder, None), Weights.load(weights or parts.WEIGHTS_FILE)
        videos = VideoInput(source, sampling, skip_unreadable)
        settings = {
            **{f"text_{key}" if key in videos.settings else key: value for key, value in models.settings.items()},
            **videos.settings,
            "with_references": true_or_false("with_references", with_references),
            "weights": checksum(fitted._asdict(), {}),
        }
        is_own_siglip = not _DEFAULT_SIGLIP.isdisjoint(encoder.signature.values())
        is_custom = bool(weights or not is_own_siglip or models.stand_ins(DEFAULT_CLASSIFIER))
        super().__init__(name=name, settings=settings, identity=videos.identity + encoder.identity, **kwargs)
        self.encoder, self.frame_source, self.sampling = encoder, source, sampling
        self.clip, self.by_sentence, self.needs_references = encoder, True, with_references
        self._key = name_with_stand_ins(name, self.registry_name, ["custom"] * is_custom)
        self._videos, self._reader, self._weights = videos, FidelityReader(models), fitted
        # The means are vectors of one model.
        fits = (is_own_siglip or weights) and fitted.means.shape[1] == encoder.shared.width
        self._means = fitted.means if fits else None

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self._key, f"{self._key}_frames"

    def measure(self, batch: Batch) -> Measured:
        measured = self._videos.measure(self, batch, self._score)
        warn_of_truncation(self, measured.truncated)
        return measured

    def _score(self, batch: Batch, clips: list[Footage]) -> Measured:
        observed = list(self.observe(batch, clips))
        rows = [self._weights.scores(signs) if signs else (0.0, 0.0) for signs, *_ in observed]
        return Measured(
            torch.tensor(rows, dtype=torch.float64, device=self.work_device),
            empty=[sample.signs is None for sample in observed],
            truncated=[sample.is_truncated for sample in observed],
            details=[sample.explanation for sample in observed],
            findings=[sample.findings for sample in observed],
        )

    def observe(self, batch: Batch, clips: list[Footage]) -> Iterator[Observed]:
        """Measure each sample, before any weight is applied."""
        references: Sequence[Sequence[str]] = batch.references or [()] * len(clips)
        compared = self._reader.compare(batch.captions, references, self.device)
        details = [parts.details_to_check(one.verdicts.unsupported) if one else {} for one in compared]
        phrases = sorted({phrase for asked in details for pair in asked.values() for phrase in pair})
        encoded = self.encoder.encode_texts(phrases, self.device, per_token=False, lasting=True)
        vectors = {phrase: text.sentence.double().numpy() for phrase, text in zip(phrases, encoded, strict=True)}
        options = {"prefix": "", "by_sentence": True, "per_token": False, "lasting": False}
        captions = self.encoder.encode_captions(batch.captions, self.device, **options)  # type: ignore[arg-type]
        for one, asked, caption, clip, own in zip(compared, details, captions, clips, references, strict=True):
            if one is None:
                explanation = with_remark("the caption has no words", paragraph_remark(own))
                yield Observed(None, explanation, self._reader.all_missed(own, self.device), False)
                continue
            frames = clip.frames.cpu().double().numpy()
            shown = {
                claim: parts.frame_that_shows(np.stack([vectors[phrase] for phrase in pair]), frames)
                for claim, pair in asked.items()
            }
            seen = {claim: _seen(claim, clip, frame) for claim, frame in shown.items() if frame is not None}
            cosine = parts.cosine_above_chance(caption.sentence.double().numpy(), frames, self._means)
            findings = one.findings(seen)
            yield Observed(
                _signs(one, cosine, seen),
                with_remark(one.explanation(findings), paragraph_remark(own)),
                findings,
                is_truncated(self, one.is_caption_cut or caption.truncated, [one.is_reference_cut]),
            )

    def _finding_kinds(self, records: Records) -> FindingKinds:
        # Frames alone contradict nothing, and are asked only for things and their colours.
        return FINDING_KINDS if all(records.reference_digests) else {"unsupported": ("object", "colour", "repetition")}

    def _review(self, records: Records, statistics: Tensor) -> None:
        if objection := paragraph_objection(records):
            self._withhold(objection)


def _signs(one: Comparison, cosine: float, seen: dict[Claim, Finding]) -> Signs:
    return Signs(
        parts.reference_signs(one) if one.references else None,
        one.references,
        cosine,
        len(seen) / max(sum(map(parts.is_visible, one.claims)), 1),
        parts.vagueness(one),
        one.parts.fluency,
    )


def _seen(claim: Claim, clip: Footage, frame: int) -> Finding:
    found = Finding("supported", "", str(claim), note="seen")
    if isinstance(clip.video, FileClip):
        return found._replace(seconds=float(clip.moments[frame]))
    return found if len(clip.frames) == 1 else found._replace(frame=int(clip.moments[frame]))
