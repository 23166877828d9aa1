"""The names of the objects in each image, as the user gives them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.json_text import RepeatedKeys, parse_documents
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import by_clip_id

LabelsChoice = PathLike | Mapping[Any, Sequence[str]]

_FORM = 'one label for each object, as in {"image1": ["dog", "dog", "frisbee"], "image2": []}'


def read_object_labels(labels: LabelsChoice) -> dict[str, tuple[str, ...]]:
    """Return the labels by id, from a mapping or from a JSON file of one."""
    if not isinstance(labels, str | os.PathLike):
        return _checked(labels)
    try:
        documents = [document for _, document in parse_documents(read_text(labels))]
        if len(documents) != 1:
            raise ValueError(f"It holds {len(documents)} JSON values. Write one object with {_FORM}.")
        if isinstance(documents[0], RepeatedKeys):
            ids = [name for name, _ in documents[0].pairs]
            raise ValueError(f"It has the id {max(ids, key=ids.count)!r} more than once. Join its lists.")
        return _checked(documents[0])
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read the labels in {labels}. {error}") from error


def _checked(labels: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must map each id to {_FORM}, not {labels!r:.80}.")
    by_id = by_clip_id(labels, "labels")
    for name, found in by_id.items():
        if isinstance(found, str) or not isinstance(found, Sequence) or not all(isinstance(one, str) for one in found):
            raise TypeError(f"The labels of {name!r} are {found!r:.80}. Give a list of strings, with {_FORM}.")
    return {name: tuple(found) for name, found in by_id.items()}
