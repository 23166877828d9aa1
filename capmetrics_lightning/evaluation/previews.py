"""Animated previews of the few clips that tables show."""

import base64
from collections.abc import Sequence
from typing import Any

import torch

from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.video.clips import Clip, Embeddings, FramesClip
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.preview import preview_gif
from capmetrics_lightning.video.sampling import Sampling

_FRAMES = 4
_SIDE = 96
_MOST_BYTES_HELD = 2**28


class Previews:
    """Which clips are the worst is known only after a pass, so it keeps the means to show any of them.

    Args:
        videos: The folder or mapping in which ids are looked up, or None if the steps bring the videos.
        ranks: The processes of the pass.
    """

    def __init__(self, videos: Any, ranks: Ranks) -> None:
        self._videos = videos
        self._ranks = ranks
        self._seen: dict[str, Any] = {}
        self._bytes_held = 0
        self._works = True

    def remember(self, ids: list[str], videos: Any) -> None:
        """Note the paths of a step's videos, or thumbnails of its frames while there is room for them."""
        if self._videos is not None or videos is None or not self._works:
            return
        self._works = False
        with warn_on_failure("keep previews of the step's videos"):
            for name, video in zip(ids, check_videos(videos, ids, len(ids)), strict=True):
                if isinstance(video, FramesClip):
                    self._keep_thumbnail(name, video)
                elif isinstance(video, Clip):
                    self._seen[name] = video
            self._works = True

    def gifs(self, ids: Sequence[str], *, is_first_rank: bool) -> dict[str, bytes]:
        """Return the previews that can be had, whichever rank has seen the clips. Every rank must call it."""
        encoded = {}
        for name in dict.fromkeys(ids):
            with warn_on_failure(f"make a preview of clip {name!r}"):
                looks_up = self._videos is not None and is_first_rank
                video = check_videos(self._videos, [name], 1)[0] if looks_up else self._seen.get(name)
                if video is not None and not isinstance(video, Embeddings):
                    encoded[name] = base64.b64encode(preview_gif(video)).decode()
        return {name: base64.b64decode(gif) for part in self._ranks.gather(encoded) for name, gif in part.items()}

    def _keep_thumbnail(self, name: str, video: FramesClip) -> None:
        if self._bytes_held < _MOST_BYTES_HELD:
            frames = torch.cat(list(video.chunks(Sampling(num_frames=_FRAMES))))
            stride = -(-max(frames.shape[2:]) // _SIDE)
            thumbnail = frames[:, :, ::stride, ::stride].clone()
            self._seen[name] = FramesClip(video.name, thumbnail, is_still=False)
            self._bytes_held += thumbnail.nbytes
