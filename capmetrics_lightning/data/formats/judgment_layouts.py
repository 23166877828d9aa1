"""From a file of human judgments to plain records, one a rated caption or a pair."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.json_text import parse_documents
from capmetrics_lightning.data.formats.judgment_factuality import activitynet_fact, is_activitynet_fact, listed_records
from capmetrics_lightning.data.formats.judgment_values import Placed, values_of
from capmetrics_lightning.data.formats.records import fields_of
from capmetrics_lightning.data.formats.tables import table_records


def judgment_records(text: str, wanted: Wanted, source: str) -> tuple[list[Placed], str]:
    """Return each record with its place, and the way in which the file's data set is published to treat raters."""
    if not text.strip():
        raise ValueError("The file is empty.")
    if text.lstrip()[0] not in "[{":
        pairs = Wanted(wanted.role, wanted.id_field, "better")
        return table_records(text, [wanted, pairs], source), "pooled"
    documents = parse_documents(text)
    if len(documents) > 1:
        return [(f"line {line}", record) for line, record in documents], "pooled"
    ((_, content),) = documents
    if isinstance(content, list):
        return listed_records([(f"item {number}", record) for number, record in enumerate(content, 1)]), "pooled"
    fields = fields_of(content, wanted, "the top level")
    first = next(iter(content.values()), None)
    if isinstance(first, dict) and "human_judgement" in first:
        return list(_flickr8k(content)), "pooled"
    if isinstance(first, dict) and "cands" in first:
        return list(_vatex_eval(content)), "each"
    if isinstance(first, list) and first and isinstance(first[0], dict) and "captions" in first[0]:
        return list(_pascal_50s(content)), "pooled"
    if is_activitynet_fact(content):
        return list(activitynet_fact(content)), "pooled"
    if fields.ids:
        return [("line 1", content)], "pooled"
    raise ValueError(
        "This is not Flickr8k-Expert, VATEX-EVAL, PASCAL-50S or ActivityNet-Fact. Your own judgments must be a table "
        "or a list of objects, each with an id, a caption and a rating, or with an id, a better and a worse caption."
    )


def _flickr8k(content: dict[str, Any]) -> Iterator[Placed]:
    for image, entry in content.items():
        judgments, references = values_of(entry, f"image {image!r}", human_judgement=list, ground_truth=list)
        for number, judgment in enumerate(judgments, 1):
            place = f"judgment {number} of image {image!r}"
            caption, rating = values_of(judgment, place, caption=str, rating=object)
            yield place, {"id": image, "caption": caption, "rating": rating, "references": references}


def _vatex_eval(content: dict[str, Any]) -> Iterator[Placed]:
    for video, entry in content.items():
        place = f"video {video!r}"
        captions, scores, references = values_of(entry, place, cands=list, scores=object, refs=list)
        try:
            scores = parse_documents(scores)[0][1] if isinstance(scores, str) else scores
        except (IndexError, ValueError):
            scores = None
        if not (isinstance(scores, list) and len(scores) == len(captions)):
            raise ValueError(
                f"In {place}, 'scores' must hold one list of ratings for each of {len(captions)} captions."
            )
        if len(references) == 1 and isinstance(references[0], list):
            (references,) = references
        # Each position holds the captions of one system.
        for system, (caption, ratings) in enumerate(zip(captions, scores, strict=True), 1):
            record = {"id": video, "caption": caption, "ratings": ratings, "system": system, "references": references}
            yield f"caption {system} of {place}", record


def _pascal_50s(content: dict[str, Any]) -> Iterator[Placed]:
    for category in content:
        for number, pair in enumerate(values_of(content, "the top level", **{category: list})[0], 1):
            place = f"pair {number} of {category!r}"
            image, captions, label, references = values_of(
                pair, place, image=str, captions=list, label=object, references=list
            )
            if len(captions) != 2 or isinstance(label, bool) or label not in (0, 1):
                raise ValueError(f"In {place}, there must be two captions and a label of 0 or 1 that names the better.")
            better, worse = captions[::-1] if label else captions
            clip = PurePosixPath(image).stem
            yield place, {"id": clip, "better": better, "worse": worse, "category": category, "references": references}
