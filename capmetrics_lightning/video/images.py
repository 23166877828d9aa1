"""Still images as upright RGB."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.video.errors import Unreadable
from capmetrics_lightning.video.pyav_reader import RGBFrame

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
# Pillow picks a format by content, and for some others it starts an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF", "AVIF")


def is_pil_image(value: Any) -> bool:
    """Tell without importing Pillow."""
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def frame_files(folder: Path) -> list[Path]:
    """Return a folder's images in natural order, frame2 before frame10, without hidden files."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    return sorted(files, key=_natural_key)


def _natural_key(file: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", file.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.name


def read_image(path: Path) -> RGBFrame:
    """Decode an image file."""
    pillow = import_extra("PIL.Image", "video")
    pillow.init()
    try:
        with pillow.open(path, formats=[name for name in _FORMATS if name in pillow.OPEN]) as image:
            # The further pictures of a camera's JPEG are previews or depth maps.
            if getattr(image, "is_animated", False) and image.format != "MPO":
                raise Unreadable(f"{path.name} holds several pictures; save them as a video or a folder of frames")
            return image_pixels(image)
    except (OSError, SyntaxError, ValueError, EOFError, pillow.DecompressionBombError) as error:
        raise Unreadable(f"{path.name} is damaged or not an image ({error})") from error


def image_pixels(image: Any) -> RGBFrame:
    """Return a PIL image turned as its EXIF data says. Transparency is dropped, as in CLIP's own preprocessing."""
    upright = import_extra("PIL.ImageOps", "video").exif_transpose(image)
    # Pillow's conversion clips these to 255 instead of scaling them, which gives a white picture.
    if upright.mode.startswith("I;16"):
        grey = (np.asarray(upright) >> 8).astype(np.uint8)
        return np.stack([grey] * 3, axis=-1)
    if upright.mode in ("I", "F"):
        raise ValueError(f"its pixels are of mode {upright.mode!r}, which has no fixed range; convert it to 8 bits")
    return np.array(upright.convert("RGB"))
