"""Small animated previews, which W&B shows whatever the format of the source."""

import io
from typing import Any

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.reading import clip_with_pixels
from capmetrics_lightning.video.sampling import Sampling

_FRAME_MILLISECONDS = 250


def preview_gif(video: Any, *, num_frames: int = 8, max_side: int = 160) -> bytes:
    """Return a looping GIF of evenly spaced frames.

    Args:
        video: One sample's video in any form that has pixels, or what ``check_videos`` made of it.
        num_frames: How many frames to show.
        max_side: The longer side in pixels; smaller videos keep their size.

    Raises:
        VideoError: If the video is missing or cannot be read.
        ValueError: If it is given as embeddings.
    """
    pillow, operations = import_extra("PIL.Image", "video"), import_extra("PIL.ImageOps", "video")
    images: list[Any] = []
    for chunk in clip_with_pixels(video).chunks(Sampling(num_frames=num_frames), chunk_frames=1):
        image = pillow.fromarray(chunk[0].permute(1, 2, 0).cpu().numpy())
        image.thumbnail((max_side, max_side))
        if images and image.size != images[0].size:
            image = operations.pad(image, images[0].size)
        images.append(image)
    first, *rest = (image.quantize(method=pillow.Quantize.FASTOCTREE) for image in images)
    gif = io.BytesIO()
    first.save(gif, format="GIF", save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0)
    return gif.getvalue()
