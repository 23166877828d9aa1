"""The files that a pass leaves behind: its predictions and its report."""

import json
import re
from collections.abc import Mapping
from itertools import count
from pathlib import PurePath

from capmetrics_lightning.data.events.submission import save_submission
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support import storage
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.ids import as_integer
from capmetrics_lightning.support.storage import PathLike

_PREDICTIONS, _REPORT = ".predictions.json", ".report.json"


def file_name_part(label: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", label)


def save_pass(folder: PathLike, label: str, report: Report) -> str:
    """Write both files of a pass under a name that no earlier pass has used, and return their path without endings."""
    when = f"epoch={report.epoch}-step={report.step}"
    if report.epoch is None:
        when = f"checkpoint={file_name_part(PurePath(str(report.checkpoint)).stem)}"
    first = storage.join(folder, f"{file_name_part(label)}-{when}")
    stems = (f"{first}-v{attempt}" if attempt else first for attempt in count())
    stem = next(stem for stem in stems if not storage.exists(stem + _PREDICTIONS))
    if report.events is None:
        save_coco_results(stem + _PREDICTIONS, report.captions)
    else:
        save_submission(stem + _PREDICTIONS, report.events)
    report.save(stem + _REPORT)
    return stem


def remove_pass(stem: str, beside: str) -> None:
    """Delete the files of a pass, unless they belong to another folder: that of the run which this one resumes."""
    if PurePath(stem).parent == PurePath(beside).parent:
        storage.remove(stem + _PREDICTIONS)
        storage.remove(stem + _REPORT)


def save_coco_results(path: PathLike, captions: Mapping[str, str]) -> None:
    """Write the COCO results format. Ids that are all integers become numbers, which is what COCO's tools expect."""
    numbers = [as_integer(name) for name in captions]
    ids = list(captions) if None in numbers else numbers
    results = [{"image_id": name, "caption": caption} for name, caption in zip(ids, captions.values(), strict=True)]
    write_text(path, json.dumps(results) + "\n")
