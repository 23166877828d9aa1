"""AudioVisualScore: how much of a caption is seen or heard in the video, and how much of the video it tells."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.transcripts import TranscriptChoice, Transcripts
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.footage import Footage, FootageSource
from capmetrics_lightning.encoders.text.encoder import TextEncoder
from capmetrics_lightning.encoders.whisper import SpeechEncoder
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.remarks import count_remarks, with_remark
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual import audiovisual_support as support
from capmetrics_lightning.metrics.visual.base import MetricWithCLIP, ModelChoice, as_encoder
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE, ten_by_default
from capmetrics_lightning.metrics.visual.video_input import VideoInput
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, moved
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.statements import split_statements
from capmetrics_lightning.text.tokenizers.language import looks_foreign
from capmetrics_lightning.video.clips import FileClip
from capmetrics_lightning.video.segment import WHOLE

SPEECH_MODEL = "openai/whisper-base"
TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Raise it whenever a rule or a constant changes the scores.
_DESIGN = 1
# It bounds the cost of a runaway generation.
_MOST_STATEMENTS = 128
_NO_SPEECH = "scored on the picture alone"
_NO_SOUND = "frames and embeddings have no sound"
_FOREIGN_SPEECH = "the speech looks like another language than English"
_LATE_LINES = "the transcript has lines far past the end of the video"


class AudioVisualScore(MetricWithCLIP):
    """This library's own metric of whether a caption is true to the picture and the speech. It needs no references.

    Each statement of the caption is checked against the frames and against what is said. All keys run from 0 to 1:

    - ``audiovisual``: the harmonic mean of how much of the caption is supported, and how much of the video it tells.
    - ``audiovisual_picture``, ``audiovisual_speech``: the parts of that which rest on each. They add up to it.
    - ``audiovisual_coverage``: the share of the video's length that supports some statement.

    ``Report.details`` gives the moment that supports each statement. A video without speech is scored on its picture,
    and a caption without words scores 0. The corpus scores are means. Agreement with people is unmeasured.

    Args:
        model: A SigLIP or CLIP model, in any form that ``CLIPEncoder`` takes, or such an encoder. The encoder's
            ``cache_dir`` keeps the transcripts too. For captions that are not in English it must be multilingual.
        speech_model: A Whisper model, as a name on the Hugging Face hub or a folder. With None, sound is ignored.
        transcripts: What is said in each clip, in place of Whisper's transcripts: a mapping by id, a JSON file of one,
            a folder of ``.srt``, ``.vtt``, ``.txt`` or ``.json`` files, or a function of the id. A value is a text, a
            list of ``(start, end, text)`` in seconds since the file's first frame, or Whisper's output.
        encoding: That of the files of ``transcripts``, if it is not UTF-8.
        text_model: The sentence encoder that compares statements with speech, as for ``SentenceSimilarity``.
        num_frames: How many frames to take, at even distances; 10 by default, and None for all.
        fps: Take frames by time instead, which suits long videos.
        skip_unreadable: Warn of a video whose picture or sound cannot be read and leave it out, instead of raising.
        allow_untrained: Accept a speech or text model that is as it was initialised. Its scores mean nothing.
        name: Replaces the start of the keys.

    Example:
        >>> AudioVisualScore().score(["A man explains how to slice a potato."], videos=["a.mp4"])  # doctest: +SKIP
    """

    registry_name = "audiovisual"
    needs_references = False
    requirements = Requirements(extras=("clip",), models=(SIGLIP_BASE, SPEECH_MODEL, TEXT_MODEL))
    encoder_options: ClassVar = {"model": EncoderOption(CLIPEncoder, default=SIGLIP_BASE)}

    def __init__(
        self,
        model: ModelChoice = SIGLIP_BASE,
        speech_model: PathLike | None = SPEECH_MODEL,
        *,
        transcripts: TranscriptChoice | None = None,
        encoding: str | None = None,
        text_model: PathLike = TEXT_MODEL,
        num_frames: int | Literal["auto"] | None = "auto",
        fps: float | None = None,
        skip_unreadable: bool = False,
        allow_untrained: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling = ten_by_default(num_frames, fps, middle=False)
        given = None if transcripts is None else Transcripts(transcripts, encoding)
        encoder, speech, sentences = as_encoder(model), None, None
        if speech_model is not None and given is None:
            speech = SpeechEncoder(speech_model, allow_untrained=allow_untrained, cache_dir=encoder.cache_dir)
        source = FootageSource(encoder, speech)
        videos = VideoInput(source, sampling, skip_unreadable)
        settings = {"design": _DESIGN, **videos.settings, **({} if given is None else {"transcripts": "given"})}
        if speech or given is not None:
            sentences = TextEncoder(
                text_model, allow_untrained, batch_tokens=2048, cache_bytes=2**30, spill_bytes=2**33
            )
            settings |= sentences.signature_as("text")
        identity = videos.identity + encoder.identity + (given.identity if given else "")
        super().__init__(name=name, settings=settings, identity=identity, **kwargs)
        self.encoder, self.frame_source, self.sampling = encoder, source, sampling
        self.clip, self.by_sentence = encoder, True
        self.english_only = encoder.is_english or bool(sentences and sentences.is_english)
        self._videos, self._given, self._sentences = videos, given, sentences

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self.name, *(f"{self.name}_{part}" for part in support.Scores._fields[1:])

    def measure(self, batch: Batch) -> Measured:
        measured = self._videos.measure(self, batch, self._score)
        remedy = f"It reads {_MOST_STATEMENTS} statements of a caption, so look for one that runs on or loops"
        warn_of_truncation(self, measured.truncated, remedy=remedy)
        return measured

    def _score(self, batch: Batch, clips: list[Footage]) -> Measured:
        if self._given:
            names: Sequence[str | None] = batch.ids or [None] * len(clips)
            clips = [_with_lines(clip, self._given.of(name)) for clip, name in zip(clips, names, strict=True)]
        whole = list(map(split_statements, batch.captions))
        read = [statements[:_MOST_STATEMENTS] for statements in whole]
        seen, is_cut = self._seen(read, clips)
        rows, details = [], []
        for at, (clip, heard) in enumerate(zip(clips, self._heard(read, clips), strict=True)):
            if not read[at]:
                rows.append(support.Scores())
                details.append("the caption says nothing")
                continue
            unread = len(whole[at]) - len(read[at])
            scores, evidence = support.score_caption(read[at], unread, clip, seen[at], heard)
            is_cut[at] |= unread > 0
            rows.append(scores)
            details.append("\n".join([*map(str, evidence), *[_NO_SPEECH] * (not clip.lines)]))
        details = list(map(with_remark, details, map(self._lost_speech, clips)))
        values = torch.tensor(rows, dtype=torch.float64, device=CPU)
        return Measured(values, empty=[not statements for statements in read], truncated=is_cut, details=details)

    def _seen(self, captions: list[list[str]], clips: list[Footage]) -> tuple[list[Floats], list[bool]]:
        """Return each caption's support ``[statements, frames]``, and whether a statement did not fit the model."""
        texts = [statement for caption in captions for statement in caption]
        found = dict(
            zip(texts, self.encoder.encode_texts(texts, self.device, per_token=False, lasting=False), strict=True)
        )
        others = self.encoder.encode_texts(support.UNRELATED, self.device, per_token=False, lasting=True)
        unrelated, seen = [text.sentence for text in others], []
        for caption, frames in zip(captions, moved([clip.frames for clip in clips], CPU), strict=True):
            cosines = _cosines([found[statement].sentence for statement in caption], frames.unbind())
            seen.append(support.picture_support(cosines, _cosines(unrelated, frames.unbind())))
        return seen, [any(found[statement].truncated for statement in caption) for caption in captions]

    def _heard(self, captions: list[list[str]], clips: list[Footage]) -> list[Floats]:
        """Return each caption's support ``[statements, passages]``."""
        passages = [list(support.passages_of(clip.lines).values()) for clip in clips]
        asked = [caption if said else [] for caption, said in zip(captions, passages, strict=True)]
        vectors: dict[str, Tensor] = {}
        for groups, lasting in ((passages, True), (asked, False)):
            if self._sentences and (texts := [text for group in groups for text in group]):
                found = self._sentences.sentences(texts, self.device, lasting=lasting)
                vectors.update(zip(texts, (features.vector for features in found), strict=True))
        return [
            support.speech_support(_cosines([vectors[text] for text in caption], [vectors[text] for text in said]))
            if said
            else np.zeros((len(caption), 0))
            for caption, said in zip(captions, passages, strict=True)
        ]

    def _lost_speech(self, clip: Footage) -> str:
        """Return why what is said in a clip cannot count as it should, or nothing."""
        if not isinstance(clip.video, FileClip):
            if self.frame_source.speech and len(set(clip.moments)) > 1:
                return _NO_SOUND
        elif any(line.start > 2 * clip.span[1] + 10 for line in clip.lines):
            return _LATE_LINES
        if clip.lines and self._sentences and self._sentences.is_english:
            return _FOREIGN_SPEECH * looks_foreign([" ".join(line.caption for line in clip.lines[:5])])
        return ""

    def _review(self, records: Records, statistics: Tensor) -> None:
        # A stray clip in another language is common in English data sets.
        with_speech = len(records) - count_remarks(records, _NO_SPEECH)
        for remark, tolerated, remedy in (
            (_NO_SOUND, 0, "Pass the video files or transcripts=, or speech_model=None to score the picture alone"),
            (_LATE_LINES, 0, "Give its times in seconds since the first frame of the file"),
            (_FOREIGN_SPEECH, with_speech // 4, f"Use a multilingual text_model, such as {TEXT_MODEL}"),
        ):
            if (count := count_remarks(records, remark)) > tolerated:
                self._withhold(f"For {count} of {len(records)} clips, {remark}. {remedy}.")


def _with_lines(clip: Footage, lines: list[Event]) -> Footage:
    """Give a clip the lines that are spoken within it. A long one is cut into sentences, which share its times."""
    start, end = clip.video.span if isinstance(clip.video, FileClip) else WHOLE
    within = [line for line in lines if not (line.start >= end or (line.end <= start and line.start < start))]
    if lines and not within and (start == 0 or lines[-1].end <= end - start + 1):
        warn(
            InputWarning,
            "A transcript has no line within its video segment. AudioVisualScore takes times in seconds since the "
            "first frame of the file, not of the segment.",
        )
    return clip._replace(
        lines=[line._replace(caption=one) for line in within for one in split_statements(line.caption)]
    )


def _cosines(rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Floats:
    if not rows:
        return np.zeros((0, len(columns)))
    return (torch.stack(list(rows)).double() @ torch.stack(list(columns)).double().T).numpy()
