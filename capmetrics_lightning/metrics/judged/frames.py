"""A clip's frames as parts of a chat message."""

import base64
import io
from dataclasses import dataclass
from typing import Any

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.video.clips import Clip, Embeddings
from capmetrics_lightning.video.errors import VideoError
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.sampling import Sampling

Pictures = list[dict[str, Any]]

_JPEG_QUALITY = 85


@dataclass(frozen=True)
class Frames:
    """Which frames a judge is shown. They travel inside the request, so that the server fetches nothing."""

    sampling: Sampling
    max_side: int
    skip_unreadable: bool

    def of(self, batch: Batch, owner: str) -> list[Pictures | None]:
        """Return each sample's pictures, or None where an unreadable video is skipped."""
        pictures: dict[str, Pictures] = {}
        found: list[Pictures | None] = []
        errors = []
        for video in check_videos(batch.videos, batch.ids, len(batch.captions)):
            if isinstance(video, Embeddings):
                raise ValueError(f"The video of {video.name} is embeddings, and a judge needs its file or its frames.")
            try:
                if isinstance(video, VideoError):
                    raise video
                if video.memory_key not in pictures:
                    pictures[video.memory_key] = self._pictures(video)
                found.append(pictures[video.memory_key])
            except VideoError as error:
                if not self.skip_unreadable:
                    raise
                errors.append(error)
                found.append(None)
        if errors:
            note = f"{owner} skips {len(errors)} of this batch's samples. {errors[0]}"
            warn(CoverageWarning, note, topic=f"{owner} skips videos")
        return found

    def _pictures(self, clip: Clip) -> Pictures:
        pillow, pictures = import_extra("PIL.Image", "video"), []
        for chunk in clip.chunks(self.sampling, chunk_frames=1):
            image, jpeg = pillow.fromarray(chunk[0].cpu().numpy().transpose(1, 2, 0)), io.BytesIO()
            image.thumbnail((self.max_side, self.max_side))
            image.save(jpeg, format="JPEG", quality=_JPEG_QUALITY)
            url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            pictures.append({"type": "image_url", "image_url": {"url": url}})
        return pictures
