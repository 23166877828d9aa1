"""Writing timed events as the ActivityNet Captions challenge takes them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.storage import PathLike


def to_results(events: Mapping[str, Sequence[Event]]) -> dict[str, list[dict[str, Any]]]:
    """Return the ``results`` of a submission."""
    return {
        video: [{"sentence": caption, "timestamp": [start, end]} for start, end, caption in listed]
        for video, listed in events.items()
    }


def from_results(results: Mapping[str, Any]) -> dict[str, list[Event]]:
    """Undo ``to_results``."""
    return {
        video: [Event(*one["timestamp"], caption=one["sentence"]) for one in listed]  # type: ignore[misc]
        for video, listed in results.items()
    }


def save_submission(path: PathLike, events: Mapping[str, Sequence[Event]]) -> None:
    """Write a whole submission. Whether a model used external data is for its author to fill in."""
    content = {"version": "VERSION 1.0", "results": to_results(events), "external_data": {}}
    write_text(path, json.dumps(content) + "\n")
