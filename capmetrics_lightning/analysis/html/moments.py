"""AudioVisualScore's verdicts, each with the frame of the moment that supports it."""

import base64
import io
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from capmetrics_lightning.analysis.html.clips import findings_of_metric
from capmetrics_lightning.metrics.visual.audiovisual_findings import verdict_in_words
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.clips import Clip, FileClip
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.sampling import Sampling

# The others are among a clip's details.
_MOST_STATEMENTS = 12
_MOST_PIXELS = (192, 192)


def moments(run: Report, ids: list[str], videos: Any, previewed: list[str]) -> list[list[list[str]]] | None:
    """Return each statement's verdict, plain and in words, its text, its spoken evidence and any frame."""
    if not (findings := findings_of_metric(run, "audiovisual")):
        return None
    clips = dict(zip(previewed, check_videos(videos, previewed, len(previewed)) if previewed else (), strict=True))
    return [
        [
            [found.verdict, verdict_in_words(found), found.text, found.evidence, _frame(clips.get(clip), found)]
            for found in findings.get(clip, [])[:_MOST_STATEMENTS]
        ]
        for clip in ids
    ]


def _frame(clip: Any, found: Finding) -> str:
    """Return a data URL, or nothing if the page's video lacks that moment."""
    if isinstance(clip, FileClip) and found.seconds is not None:
        # The time was rounded, and must not fall on the frame before.
        clip = clip.still(found.seconds + 0.005)
    elif found.frame is None or not isinstance(clip, Clip):
        return ""
    with suppress(VideoError), closing(clip.chunks(Sampling(), chunk_frames=1)) as frames:
        for frame in islice(frames, found.frame or 0, None):
            image = import_extra("PIL.Image", "video").fromarray(frame[0].permute(1, 2, 0).cpu().numpy())
            image.thumbnail(_MOST_PIXELS)
            image.save(jpeg := io.BytesIO(), format="JPEG")
            return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return ""
