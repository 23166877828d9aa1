"""From a file of human judgments to plain records, one a rated caption or a pair."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.json_text import parse_documents
from capmetrics_lightning.data.formats.records import PlacedRecord, fields_of
from capmetrics_lightning.data.formats.tables import table_records

_WITHOUT_BRACKETS = str.maketrans("", "", "[]")


def judgment_records(text: str, wanted: Wanted, source: str) -> tuple[list[PlacedRecord], str]:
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
        return _listed_records([(f"item {number}", record) for number, record in enumerate(content, 1)]), "pooled"
    fields = fields_of(content, wanted, "the top level")
    first = next(iter(content.values()), None)
    if _has(first, "human_judgement"):
        return list(_flickr8k(content)), "pooled"
    if _has(first, "cands"):
        return list(_vatex_eval(content)), "each"
    if isinstance(first, list) and first and _has(first[0], "captions"):
        return list(_pascal_50s(content)), "pooled"
    if isinstance(first, dict) and _has(next(iter(first.values()), None), "paragraph_score"):
        return list(_activitynet_fact(content)), "pooled"
    if fields.ids:
        return [("line 1", content)], "pooled"
    raise ValueError(
        "This is not Flickr8k-Expert, VATEX-EVAL, PASCAL-50S or ActivityNet-Fact. Your own judgments must be a table "
        "or a list of objects, each with an id, a caption and a rating, or with an id, a better and a worse caption."
    )


def _flickr8k(content: dict[str, Any]) -> Iterator[PlacedRecord]:
    for image, entry in content.items():
        judgments, references = _values_of(entry, f"image {image!r}", human_judgement=list, ground_truth=list)
        for number, judgment in enumerate(judgments, 1):
            place = f"judgment {number} of image {image!r}"
            caption, rating = _values_of(judgment, place, caption=str, rating=object)
            yield place, {"id": image, "caption": caption, "rating": rating, "references": references}


def _vatex_eval(content: dict[str, Any]) -> Iterator[PlacedRecord]:
    for video, entry in content.items():
        place = f"video {video!r}"
        captions, scores, references = _values_of(entry, place, cands=list, scores=object, refs=list)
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


def _pascal_50s(content: dict[str, Any]) -> Iterator[PlacedRecord]:
    for category in content:
        for number, pair in enumerate(_values_of(content, "the top level", **{category: list})[0], 1):
            place = f"pair {number} of {category!r}"
            image, captions, label, references = _values_of(
                pair, place, image=str, captions=list, label=object, references=list
            )
            if len(captions) != 2 or isinstance(label, bool) or label not in (0, 1):
                raise ValueError(f"In {place}, there must be two captions and a label of 0 or 1 that names the better.")
            better, worse = captions[::-1] if label else captions
            clip = PurePosixPath(image).stem
            yield place, {"id": clip, "better": better, "worse": worse, "category": category, "references": references}


def _activitynet_fact(content: dict[str, Any]) -> Iterator[PlacedRecord]:
    """Square brackets mark the spans that raters found wrong, and would give the answer away."""
    for video in content:
        for system, entry in _values_of(content, "the top level", **{video: dict})[0].items():
            place = f"paragraph {system!r} of video {video!r}"
            sentences, rating = _values_of(entry, place, sentences=list, paragraph_score=object)
            if not all(isinstance(sentence, str) for sentence in sentences):
                raise ValueError(f"In {place}, 'sentences' is {sentences!r:.80}, but must be a list of strings.")
            plain = [sentence.translate(_WITHOUT_BRACKETS).strip() for sentence in sentences]
            # A sentence that the captioner broke off has no full stop.
            caption = " ".join(text if text.endswith(".") else f"{text} ." for text in plain if text)
            yield place, {"id": video, "caption": caption, "rating": rating, "system": system}


def _listed_records(items: list[PlacedRecord]) -> list[PlacedRecord]:
    """Turn the items of HAT or D-FOIL into plain records, and return any others as they are."""
    first = items[0][1] if items else None
    if _has(first, "contains_hallucination", "image_path"):
        return list(_hat(items))
    if _has(first, "hall_caption", "human_corrected_hall_caption"):
        return list(_d_foil(items))
    return items


def _hat(items: list[PlacedRecord]) -> Iterator[PlacedRecord]:
    for place, item in items:
        image, caption, is_wrong, references = _values_of(
            item, place, image_path=str, caption=str, contains_hallucination=bool, references=list
        )
        clip = PurePosixPath(image).stem
        yield place, {"id": clip, "caption": caption, "rating": int(not is_wrong), "references": references}


def _d_foil(items: list[PlacedRecord]) -> Iterator[PlacedRecord]:
    """Only the rows that were corrected hold a pair."""
    for place, item in items:
        if _has(item, "fixed") and str(item["fixed"]).lower() != "true":
            continue
        image, reference, worse, better = _values_of(
            item, place, image_id=object, caption=str, hall_caption=str, human_corrected_hall_caption=str
        )
        if better != worse:
            yield place, {"id": image, "better": better, "worse": worse, "references": [reference]}


def _has(record: Any, *keys: str) -> bool:
    return isinstance(record, dict) and all(key in record for key in keys)


def _values_of(record: Any, place: str, /, **kinds: type) -> list[Any]:
    fields_of(record, Wanted("predictions"), place)
    for key, kind in kinds.items():
        if key not in record:
            raise ValueError(f"In {place}, the key {key!r} is missing.")
        if not isinstance(record[key], kind):
            raise ValueError(f"In {place}, {key!r} is {record[key]!r:.80}, but must be a {kind.__name__}.")
    return [record[key] for key in kinds]
