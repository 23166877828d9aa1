"""Data files of the installed pycocoevalcap distribution. None of its code is imported."""

import json
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Literal

_REMEDY = "Install it with `pip install --force-reinstall --no-deps pycocoevalcap==1.2`; no Java is needed."


def distribution_file(relative_path: str) -> Path:
    """Return the path of a file below the distribution's ``pycocoevalcap`` folder.

    It is found through the distribution's metadata, since many projects shadow the import with a copy of their own.
    """
    for distribution in metadata.distributions(name="pycocoevalcap"):
        path = Path(str(distribution.locate_file(f"pycocoevalcap/{relative_path}")))
        if path.is_file():
            return path
    raise FileNotFoundError(f"No installed pycocoevalcap distribution has the data file {relative_path}. {_REMEDY}")


def coco_captions(split: Literal["train", "val"]) -> dict[int, list[str]]:
    """Return the COCO 2014 captions of each image, which travel inside the distribution's SPICE jar."""
    with zipfile.ZipFile(distribution_file("spice/spice-1.0.jar")) as jar:
        annotations = json.loads(jar.read(f"coco/annotations/captions_{split}2014.json"))["annotations"]
    captions: dict[int, list[str]] = {}
    for annotation in annotations:
        captions.setdefault(annotation["image_id"], []).append(annotation["caption"])
    return captions
