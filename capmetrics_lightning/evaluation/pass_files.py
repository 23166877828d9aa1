"""The files that a pass leaves behind: its predictions and its report."""

import json
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from capmetrics_lightning.data.events.submission import save_submission
from capmetrics_lightning.metrics.report import Report
from capmetrics_lightning.support.atomic import PathLike, write_text
from capmetrics_lightning.support.ids import as_integer


def save_pass(folder: PathLike, label: str, epoch: int, step: int, report: Report) -> None:
    """Write both files of a pass under a name that no earlier pass has used."""
    safe_label = re.sub(r"[^\w.=-]+", "-", label)
    for attempt in count():
        stem = f"{safe_label}-epoch={epoch}-step={step}" + (f"-v{attempt}" if attempt else "")
        predictions = Path(folder, f"{stem}.predictions.json")
        if not predictions.exists():
            if report.events is None:
                save_coco_results(predictions, report.captions)
            else:
                save_submission(predictions, report.events)
            report.save(Path(folder, f"{stem}.report.json"))
            return


def save_coco_results(path: PathLike, captions: Mapping[str, str]) -> None:
    """Write the COCO results format. Ids that are all integers become numbers, which is what COCO's tools expect."""
    numbers = [as_integer(name) for name in captions]
    ids = list(captions) if None in numbers else numbers
    results = [{"image_id": name, "caption": caption} for name, caption in zip(ids, captions.values(), strict=True)]
    write_text(path, json.dumps(results) + "\n")
