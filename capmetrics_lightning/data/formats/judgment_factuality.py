"""The public sets in which people marked what captions get wrong: ActivityNet-Fact, HAT and D-FOIL."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from capmetrics_lightning.data.formats.judgment_values import Placed, values_of

_WITHOUT_BRACKETS = str.maketrans("", "", "[]")


def is_activitynet_fact(content: dict[str, Any]) -> bool:
    systems = next(iter(content.values()), None)
    return isinstance(systems, dict) and _has(next(iter(systems.values()), None), "paragraph_score")


def activitynet_fact(content: dict[str, Any]) -> Iterator[Placed]:
    """Square brackets mark the spans that raters found wrong, and would give the answer away."""
    for video in content:
        for system, entry in values_of(content, "the top level", **{video: dict})[0].items():
            place = f"paragraph {system!r} of video {video!r}"
            sentences, rating = values_of(entry, place, sentences=list, paragraph_score=object)
            if not all(isinstance(sentence, str) for sentence in sentences):
                raise ValueError(f"In {place}, 'sentences' is {sentences!r:.80}, but must be a list of strings.")
            plain = [sentence.translate(_WITHOUT_BRACKETS).strip() for sentence in sentences]
            # A sentence that the captioner broke off has no full stop.
            caption = " ".join(text if text.endswith(".") else f"{text} ." for text in plain if text)
            yield place, {"id": video, "caption": caption, "rating": rating, "system": system}


def listed_records(items: list[Placed]) -> list[Placed]:
    """Turn the items of HAT or D-FOIL into plain records, and return any others as they are."""
    first = items[0][1] if items else None
    if _has(first, "contains_hallucination", "image_path"):
        return list(_hat(items))
    if _has(first, "hall_caption", "human_corrected_hall_caption"):
        return list(_d_foil(items))
    return items


def _hat(items: list[Placed]) -> Iterator[Placed]:
    for place, item in items:
        image, caption, is_wrong, references = values_of(
            item, place, image_path=str, caption=str, contains_hallucination=bool, references=list
        )
        clip = PurePosixPath(image).stem
        yield place, {"id": clip, "caption": caption, "rating": int(not is_wrong), "references": references}


def _d_foil(items: list[Placed]) -> Iterator[Placed]:
    """Only the rows that were corrected hold a pair."""
    for place, item in items:
        if _has(item, "fixed") and str(item["fixed"]).lower() != "true":
            continue
        image, reference, worse, better = values_of(
            item, place, image_id=object, caption=str, hall_caption=str, human_corrected_hall_caption=str
        )
        if better != worse:
            yield place, {"id": image, "better": better, "worse": worse, "references": [reference]}


def _has(record: Any, *keys: str) -> bool:
    return isinstance(record, dict) and all(key in record for key in keys)
