"""AudioVisualScore: how much of a caption is seen or heard in the video, and how much of the video it tells."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, ClassVar, Literal, cast

import numpy as np
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.references import References
from capmetrics_lightning.data.transcripts import TranscriptChoice, Transcripts
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.footage import Footage, FootageSource
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text.encoder import TextEncoder
from capmetrics_lightning.encoders.whisper import SpeechEncoder
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.chance import (
    AboveChanceMetric,
    Background,
    BackgroundClip,
    Stored,
    Vectors,
    describe_background,
)
from capmetrics_lightning.metrics.remarks import count_remarks, with_remark
from capmetrics_lightning.metrics.truncation import warn_of_truncation
from capmetrics_lightning.metrics.visual import audiovisual_support as support
from capmetrics_lightning.metrics.visual.audiovisual_chance import (
    chance_in_pictures,
    chance_in_speech,
    choose_videos,
    patterns,
    silences,
    thinned,
)
from capmetrics_lightning.metrics.visual.audiovisual_findings import explanation
from capmetrics_lightning.metrics.visual.base import MetricWithCLIP, ModelChoice, as_encoder
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE, ten_by_default
from capmetrics_lightning.metrics.visual.video_input import VideoInput
from capmetrics_lightning.scoring.findings import Finding, FindingKinds
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, content_keys, moved
from capmetrics_lightning.support.warning_types import CoverageWarning, InputWarning, warn
from capmetrics_lightning.text.junk import junk_remark, share_without_junk
from capmetrics_lightning.text.statements import split_statements
from capmetrics_lightning.text.tokenizers.language import looks_foreign
from capmetrics_lightning.video.clips import Clip, FileClip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.segment import WHOLE

SPEECH_MODEL = "openai/whisper-base"
TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# It is part of the names of saved states. Raise `revision` when the scores change.
_DESIGN = 1
# It bounds the cost of a runaway generation.
_MOST_STATEMENTS = 128
_NO_SPEECH = "scored on the picture alone"
_NO_SOUND = "frames and embeddings have no sound"
_FOREIGN_SPEECH = "the speech looks like another language than English"
_LATE_LINES = "the transcript has lines far past the end of the video"


class AudioVisualScore(MetricWithCLIP, AboveChanceMetric):
    """This library's own metric of whether a caption is true to the picture and the speech. It needs no references.

    Each statement of the caption is checked against the frames and against what is said. One that fits other clips
    just as well earns nothing. All keys run from 0 to 1:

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
        background: The videos that tell what is chance, as a folder or a mapping by id. By default they are the
            scored ones, and in a reward those that it was made with.
        num_frames: How many frames to take, at even distances; 10 by default, and None for all.
        fps: Take frames by time instead, which suits long videos.
        skip_unreadable: Warn of a video whose picture or sound cannot be read and leave it out, instead of raising.
        allow_untrained: Accept a speech or text model that is as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``, for all three models; by default the encoder's.
        name: Replaces the start of the keys.

    Example:
        >>> AudioVisualScore().score(["A man explains how to slice a potato."], videos=["a.mp4"])  # doctest: +SKIP
    """

    registry_name = "audiovisual"
    finding_kinds: ClassVar[FindingKinds] = {"unsupported": ("camera", "speculation", "repetition", "other")}
    needs_references = False
    _how_to_fix_background = "Give the reward videos=, as a folder or a mapping by id, or give the metric background="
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
        background: Mapping[Any, Any] | PathLike | None = None,
        num_frames: int | Literal["auto"] | None = "auto",
        fps: float | None = None,
        skip_unreadable: bool = False,
        allow_untrained: bool = False,
        precision: Precision | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        sampling = ten_by_default(num_frames, fps, middle=False)
        given = None if transcripts is None else Transcripts(transcripts, encoding)
        encoder, speech, sentences = as_encoder(model, precision), None, None
        precision = encoder.precision
        if speech_model is not None and given is None:
            speech = SpeechEncoder(
                speech_model, allow_untrained=allow_untrained, cache_dir=encoder.cache_dir, precision=precision
            )
        source = FootageSource(encoder, speech)
        videos = VideoInput(source, sampling, skip_unreadable)
        settings = {"design": _DESIGN, **videos.settings, **({} if given is None else {"transcripts": "given"})}
        if speech or given is not None:
            sentences = TextEncoder(
                text_model,
                allow_untrained,
                batch_tokens=2048,
                cache_bytes=2**30,
                spill_bytes=2**33,
                precision=precision,
            )
            settings |= sentences.signature_as("text")
        if background is not None:
            background, settings["background"] = self._chosen_background(None, background)
        identity = videos.identity + encoder.identity + (given.identity if given else "")
        super().__init__(name=name, settings=settings, identity=identity, **kwargs)
        self.encoder, self.frame_source, self.sampling = encoder, source, sampling
        self.clip, self.by_sentence = encoder, True
        self.english_only = encoder.is_english or bool(sentences and sentences.is_english)
        self._videos, self._given, self._sentences = videos, given, sentences
        self._background = background
        self._save_as(background=background)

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
        texts = [statement for statements in read for statement in statements]
        found = dict(
            zip(texts, self.encoder.encode_texts(texts, self.device, per_token=False, lasting=False), strict=True)
        )
        spoken = [text for statements, clip in zip(read, clips, strict=True) if clip.lines for text in statements]
        as_spoken = dict(zip(spoken, self._sentence_vectors(spoken, lasting=False), strict=True))
        rows, is_cut = [], []
        for at, (clip, (key, frames, passages)) in enumerate(zip(clips, self._vectors(clips), strict=True)):
            arrays = {"frames": thinned(frames), "passages": thinned(passages)}
            if read[at]:
                arrays["as_seen"] = support.with_one(np.stack([found[text].sentence.numpy() for text in read[at]]))
                arrays["seen"] = arrays["as_seen"] @ frames.T
            if read[at] and len(passages):
                arrays["as_heard"] = np.stack([as_spoken[text] for text in read[at]])
                arrays["heard"] = arrays["as_heard"] @ passages.T
            lines = [(float(start), float(end), text) for start, end, text in clip.lines]
            facts = {
                "key": key,
                "name": batch.ids[at] if batch.ids else "",
                "statements": read[at],
                "unread": len(whole[at]) - len(read[at]),
                "timeline": [list(map(float, clip.moments)), list(map(float, clip.span)), lines],
                "has_times": isinstance(clip.video, FileClip),
            }
            rows.append(Stored(facts, arrays).row())
            is_cut.append(len(whole[at]) > len(read[at]) or any(found[text].truncated for text in read[at]))
        empty, remarks = [not statements for statements in read], list(map(self._lost_speech, clips))
        return Measured(Ragged.from_rows(rows), empty=empty, truncated=is_cut, details=remarks)

    def _vectors(self, clips: list[Footage]) -> list[tuple[str, Vectors, Vectors]]:
        """Return each clip's key, its standardised frames, and the vectors of its passages."""
        others = self.encoder.encode_texts(support.UNRELATED, self.device, per_token=False, lasting=True)
        unrelated = np.stack([text.sentence.double().numpy() for text in others])
        passages = [list(support.passages_of(clip.lines).values()) for clip in clips]
        said = iter(self._sentence_vectors([text for texts in passages for text in texts], lasting=True))
        return [
            (
                clip.video.memory_key if isinstance(clip.video, Clip) else content_keys([frames.float()])[0],
                support.standardised(frames.double().numpy(), unrelated),
                np.array([next(said) for _ in texts]),
            )
            for clip, frames, texts in zip(clips, moved([clip.frames for clip in clips], CPU), passages, strict=True)
        ]

    def _sentence_vectors(self, texts: Sequence[str], lasting: bool) -> list[Vectors]:
        found = self._sentences.sentences(texts, self.device, lasting=lasting) if self._sentences and texts else []
        return [features.vector.double().numpy() for features in found]

    def _chosen_background(self, references: References | None, videos: Any) -> tuple[Any, str]:
        chosen = choose_videos(videos, references)
        return chosen, describe_background(chosen)

    def _above_chance(self, records: Records, samples: list[Stored]) -> list[Sequence[float]]:
        clips = self._fixed_clips() if self._background is not None else samples
        pictures, speech = (
            [BackgroundClip(facts["key"], facts["name"], arrays[part]) for facts, arrays in clips]
            for part in ("frames", "passages")
        )
        seen_elsewhere = Background(pictures, self.general_pictures)
        width = next((arrays["as_heard"].shape[1] for _, arrays in samples if "heard" in arrays), 0)
        heard_elsewhere = Background(speech, lambda: silences(width)) if width else None
        rows: list[Sequence[float]] = []
        for position, (facts, arrays) in enumerate(samples):
            scores, lines, findings = support.Scores(), ["the caption says nothing"], list[Finding]()
            if statements := facts["statements"]:
                chance = chance_in_pictures(arrays["as_seen"], seen_elsewhere, facts["key"])
                seen, heard = support.picture_support(arrays["seen"], chance), np.zeros((len(statements), 0))
                if heard_elsewhere and "heard" in arrays:
                    chance = chance_in_speech(arrays["as_heard"], heard_elsewhere, facts["key"])
                    heard = support.speech_support(arrays["heard"], chance)
                moments, span, said = facts["timeline"]
                timeline = support.Timeline(moments, span, list(starmap(Event, said)), facts["has_times"])
                share = share_without_junk(records.captions[position])
                scores, findings = support.score_caption(statements, facts["unread"], share, timeline, seen, heard)
                lines = [*map(explanation, findings), junk_remark(share), _NO_SPEECH * (not said)]
            rows.append(scores)
            records.findings[position] = findings
            records.details[position] = with_remark(*lines, records.details[position])
        return rows

    def _fixed_clips(self) -> list[Stored]:
        """A folder may hold more than the clips that are scored, so a few that cannot be read are left out."""
        names, clips = list(self._background), {}
        videos = check_videos(self._background, names, len(names))
        footage = self.frame_source.encode_videos(videos, self.sampling, self.device, keep_errors=True)
        if errors := [clip for clip in footage if isinstance(clip, VideoError)]:
            problem = f"{len(errors)} of the {len(names)} videos of AudioVisualScore's background cannot be read"
            if 2 * len(errors) > len(names):
                raise ValueError(f"{problem}. {errors[0]}")
            warn(CoverageWarning, f"{problem}, and are left out. {errors[0]}")
        for name, clip in zip(names, footage, strict=True):
            if isinstance(clip, Footage):
                clips[name] = clip
                with suppress(KeyError, ValueError):
                    clips[name] = _with_lines(clip, self._given.of(name)) if self._given else clip
        return [
            Stored({"key": key, "name": name}, {"frames": thinned(frames), "passages": thinned(passages)})
            for name, (key, frames, passages) in zip(clips, self._vectors(list(clips.values())), strict=True)
        ]

    def general_pictures(self) -> list[Vectors]:
        """Return the frames that stand in for other clips where there are few."""
        clips = self.frame_source.encode_videos(patterns(), self.sampling, self.device, keep_errors=False)
        return [frames for _, frames, _ in self._vectors(cast(list[Footage], clips))]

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
