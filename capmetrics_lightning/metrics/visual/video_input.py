"""How a metric takes ``videos=``: which frames, through which encoder, and what happens to an unreadable video."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Any, Literal

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.feature_table import FeatureTable
from capmetrics_lightning.encoders.footage import FootageSource
from capmetrics_lightning.encoders.image import GivenFeatures
from capmetrics_lightning.encoders.video import VideoEncoder
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.support.transfer import CPU
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.video.clips import Embeddings
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import Video, check_videos
from capmetrics_lightning.video.sampling import Sampling

NumFrames = int | Literal["middle"] | None

# It bounds the features held at once when a whole data set comes as one batch.
_VIDEOS_AT_ONCE = 128


def image_sampling(num_frames: NumFrames) -> Sampling:
    """Read an image metric's ``num_frames``: ``"middle"``, a number of frames at even distances, or None for all."""
    if isinstance(num_frames, str):
        if num_frames != "middle":
            raise ValueError(f"num_frames must be 'middle', a number, or None for every frame, not {num_frames!r}.")
        return Sampling(middle=True)
    return Sampling(num_frames=num_frames)


@dataclass(frozen=True, eq=False)
class VideoInput:
    """A metric holds one and hands it each batch. With ``features``, ids are looked up and videos are ignored."""

    encoder: VideoEncoder | FootageSource | GivenFeatures
    sampling: Sampling
    skip_unreadable: bool = False
    features: FeatureTable | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """What belongs in the metric's signature."""
        given = {"features": "given"} if self.features else {}
        return {**self.encoder.signature, **given, "frames": str(self.sampling)}

    @property
    def identity(self) -> str:
        """What else tells two metrics apart."""
        return repr((self.skip_unreadable, self.features and self.features.identity))

    def parts(
        self, videos: Any, ids: Sequence[str] | None, count: int, device: torch.device, owner: str
    ) -> Iterator[dict[int, Any]]:
        """Yield the frames' features of the readable samples by position, a bounded number of videos at a time."""
        checked = check_videos(videos, ids, count) if self.features is None else _looked_up(self.features, ids)
        missing = [video for video in checked if isinstance(video, VideoError)]
        if missing and not self.skip_unreadable:
            raise missing[0]
        self.encoder.refresh()
        errors: dict[int, VideoError] = {}
        for positions in with_progress(list(_parts(checked)), owner):
            part = [checked[position] for position in positions]
            results = self.encoder.encode_videos(part, self.sampling, device, keep_errors=self.skip_unreadable)
            found = dict(zip(positions, results, strict=True))
            errors |= {position: error for position, error in found.items() if isinstance(error, VideoError)}
            if readable := {position: frames for position, frames in found.items() if position not in errors}:
                yield readable
        if errors:
            warn(
                CoverageWarning,
                f"{owner} skips {len(errors)} of this batch's samples. {errors[min(errors)]}",
                topic=f"{owner} skips videos",
            )

    def measure(self, metric: CaptionMetric, batch: Batch, score: Callable[[Batch, list[Any]], Measured]) -> Measured:
        """Do a metric's ``measure``. ``score`` gets some readable samples, and the features of each one's frames.

        If it gives ragged rows, their lengths lie on the host.
        """
        count = len(batch.captions)
        rows: dict[int, Tensor] = {}
        empty = [not caption.strip() for caption in batch.captions]
        truncated, skipped, details, is_ragged = [False] * count, [True] * count, [""] * count, False
        findings: list[Sequence[Finding]] = [()] * count
        for part in self.parts(batch.videos, batch.ids, count, metric.device, type(metric).__name__):
            measured = score(_selected(batch, list(part)), list(part.values()))
            values, is_ragged = measured.values, isinstance(measured.values, Ragged)
            split = values.values.split(values.lengths.tolist()) if isinstance(values, Ragged) else values.unbind()
            rows.update(zip(part, split, strict=True))
            for number, position in enumerate(part):
                empty[position] = measured.empty[number] if measured.empty else empty[position]
                truncated[position] = bool(measured.truncated) and measured.truncated[number]
                skipped[position] = bool(measured.skipped) and measured.skipped[number]
                details[position] = measured.details[number] if measured.details else ""
                findings[position] = measured.findings[number] if measured.findings else ()
        # A sample that is skipped needs a row too, and any will do.
        filler = next(iter(rows.values()), torch.zeros(len(metric.result_keys), dtype=torch.float64, device=CPU))
        ordered = [rows.get(position, filler) for position in range(count)]
        values = Ragged.from_rows(ordered) if is_ragged else torch.stack(ordered)
        return Measured(values, empty, truncated, skipped, details, findings if metric.finding_kinds else None)

    def measure_frames(
        self, metric: CaptionMetric, batch: Batch, score: Callable[[Batch, list[Tensor]], Measured]
    ) -> Measured:
        """Do an image metric's ``measure``: a sample's values are the mean of those of its frames.

        ``score`` gets a sample once for each of its frames, with that frame's features, and gives a tensor of values.
        Frames that it skips are left out of the mean, and a sample is skipped if all its frames are. The explanation is
        that of the middle one of the others.
        """

        def mean_over_frames(part: Batch, clips: list[Any]) -> Measured:
            counts = list(map(len, clips))
            owners = [owner for owner, count in enumerate(counts) for _ in range(count)]
            measured = score(_selected(part, owners), [frame for clip in clips for frame in clip])
            assert isinstance(measured.values, Tensor)
            spans = list(starmap(range, pairwise(accumulate(counts, initial=0))))
            scored = [[frame for frame in span if not (measured.skipped and measured.skipped[frame])] for span in spans]
            used = [frames or list(span) for frames, span in zip(scored, spans, strict=True)]
            middles = [frames[len(frames) // 2] for frames in used]
            rows = (measured.values.cpu() if measured.values.is_mps else measured.values).double().unbind()
            return Measured(
                torch.stack([torch.stack([rows[frame] for frame in frames]).mean(0) for frames in used]),
                measured.empty and [measured.empty[middle] for middle in middles],
                measured.truncated and [any(measured.truncated[frame] for frame in frames) for frames in used],
                [not frames for frames in scored],
                measured.details and [measured.details[middle] for middle in middles],
            )

        return self.measure(metric, batch, mean_over_frames)


def _selected(batch: Batch, positions: list[int]) -> Batch:
    return Batch(
        [batch.captions[position] for position in positions],
        batch.ids and [batch.ids[position] for position in positions],
        batch.references and [batch.references[position] for position in positions],
    )


def _looked_up(features: FeatureTable, ids: Sequence[str] | None) -> list[Video]:
    if ids is None:
        raise ValueError("The metric's features are looked up by id, but sample 0 has none. Pass ids=.")
    found = {clip: features.get(clip) for clip in dict.fromkeys(ids)}
    return [
        VideoError("there is no entry for it in the metric's features", None, sample_name(position, ids))
        if (values := found[clip]) is None
        else Embeddings(sample_name(position, ids), values)
        for position, clip in enumerate(ids)
    ]


def _parts(videos: list[Video]) -> Iterator[list[int]]:
    """Split the positions of a batch, keeping together the samples that have the same video."""
    by_video: dict[str | None, list[int]] = {}
    for position, video in enumerate(videos):
        by_video.setdefault(None if isinstance(video, VideoError) else video.memory_key, []).append(position)
    groups = list(by_video.values())
    for start in range(0, len(groups), _VIDEOS_AT_ONCE):
        yield [position for group in groups[start : start + _VIDEOS_AT_ONCE] for position in group]
