"""The names of the objects in each image, and the other words for them, as the user gives them."""

import csv
import os
import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.json_text import RepeatedKeys, parse_documents
from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.support.ids import by_clip_id, sample_name, some
from capmetrics_lightning.support.storage import PathLike

LabelsChoice = PathLike | Mapping[Any, Sequence[str]]

_FORM = 'one label for each object, as in {"image1": ["dog", "dog", "frisbee"], "image2": []}'


def read_object_labels(labels: LabelsChoice, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the labels by id, from a mapping, a JSON file of one, or COCO's instances file."""
    if not isinstance(labels, str | os.PathLike):
        return _checked(labels)
    try:
        documents = [document for _, document in parse_documents(read_text(labels, encoding))]
        if len(documents) != 1:
            raise ValueError(f"It holds {len(documents)} JSON values. Write one object with {_FORM}.")
        if isinstance(documents[0], RepeatedKeys):
            raise ValueError(f"It has the id {documents[0].repeated[0]!r} more than once. Join its lists.")
        return _checked(documents[0])
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read the labels in {labels}. {error}") from error


def labels_of(labels: Mapping[str, Sequence[str]], ids: Sequence[str] | None, metric: str) -> list[Sequence[str]]:
    """Return the labels of a batch's samples."""
    if ids is None:
        raise ValueError(f"{metric} looks its labels up by id, but sample 0 has none. Pass ids=.")
    for position, clip in enumerate(ids):
        if clip not in labels:
            raise ValueError(
                f"There are no labels for {sample_name(position, ids)}. Add them, or an empty list if its image shows "
                f"no object. The labels have {len(labels)} ids, such as {some(list(labels), 3)}."
            )
    return [labels[clip] for clip in ids]


def read_synonyms(synonyms: LabelsChoice, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Return the other words for each object, from a mapping, a JSON file of one, or lines such as ``dog, puppy``."""
    text = None
    if isinstance(synonyms, str | os.PathLike):
        with naming_file(synonyms):
            text = read_text(synonyms, encoding)
    if text is None or text.lstrip().startswith(("{", "[")):
        try:
            return read_object_labels(synonyms, encoding)
        except (TypeError, ValueError) as error:
            raise ValueError(f'synonyms must map each object to a list, as in {{"dog": ["puppy"]}}. {error}') from None
    words: dict[str, tuple[str, ...]] = {}
    # A spreadsheet quotes cells, and fills short rows with empty ones.
    for row in csv.reader(re.sub("[;\t]", ",", text).splitlines(), skipinitialspace=True):
        if (cells := [cell.strip() for cell in row if cell.strip()]) and not cells[0].startswith(("#", "```", "sep=")):
            words[cells[0]] = (*words.get(cells[0], ()), *cells[1:])
    if not words:
        raise ValueError(f"{synonyms} holds no synonyms. Write an object a line, as in: dog, puppy, terrier")
    return words


def _from_coco(instances: Mapping[str, Any]) -> dict[Any, list[str]]:
    try:
        names = {category["id"]: category["name"] for category in instances["categories"]}
        labels: dict[Any, list[str]] = {image["id"]: [] for image in instances["images"]}
        for annotation in instances["annotations"]:
            labels[annotation["image_id"]].append(names[annotation["category_id"]])
    except KeyError as error:
        raise ValueError(f"It looks like a file of COCO's, but lacks {error}. Use instances_*.json.") from None
    return labels


def _checked(labels: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must map each id to {_FORM}, not {labels!r:.80}.")
    by_id = by_clip_id(_from_coco(labels) if {"images", "annotations"} <= labels.keys() else labels, "labels")
    for name, found in by_id.items():
        is_list = isinstance(found, Sequence | Set) and not isinstance(found, str)
        if not (is_list and all(isinstance(one, str) for one in found)):
            raise TypeError(f"The labels of {name!r} are {found!r:.80}. Give a list of strings, with {_FORM}.")
    return {name: tuple(found) for name, found in by_id.items()}
