"""From records to rated captions and preferences."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from capmetrics_lightning.data.formats.fields import Fields, Wanted, plain_name
from capmetrics_lightning.data.formats.joined import split_joined
from capmetrics_lightning.data.formats.records import PlacedRecord, fields_of, read_id, read_seconds
from capmetrics_lightning.data.limits import check_caption_length
from capmetrics_lightning.data.references import ClipReferences, clip_references
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.pickling import as_data
from capmetrics_lightning.support.warning_types import CoverageWarning, InputWarning, warn

_RATING_NAMES = tuple(map(re.compile, (r"(human)?(rating|judge?ment)s?(\d*)", r"(human)?(score)s?(\d*)")))
_REFERENCE_NAME = re.compile(r"(?:reference|ref)s?(\d*)")
_RATER_NAMES = ("rater", "raterid", "annotator", "annotatorid", "worker", "workerid", "judge")


@dataclass(frozen=True)
class RatedCaption:
    """A caption with all its ratings, each beside its rater if that is known. Higher is better."""

    clip: str
    caption: str
    references: ClipReferences
    system: str | None
    ratings: list[tuple[str | None, float]]

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("RatedCaption", **vars(self))


@dataclass(frozen=True)
class Preference:
    """Two captions of one clip, of which people chose one."""

    clip: str
    better: str
    worse: str
    references: ClipReferences
    category: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Preference", **vars(self))


def read_judgments(
    records: Iterable[PlacedRecord],
    references: Mapping[str, Any] | None,
    wanted: Wanted,
    rating_field: str | None,
    source: str,
) -> tuple[list[RatedCaption], list[Preference]]:
    """Read records, each beside its place. Ratings of one caption of one clip and system are brought together."""
    rated: dict[tuple[Any, ...], RatedCaption] = {}
    preferences, missing = [], []
    first_rating_keys: list[str] = []
    for place, record in records if references is not None else _with_references_split(list(records), source):
        fields = fields_of(record, wanted, place)
        clip = read_id(record[fields.id_key(wanted, place)], place)
        texts = _references(record, fields, clip, references, place)
        if fields.find("better", "worse"):
            if not (fields.find("better") and fields.find("worse")):
                raise ValueError(f"In {place}, a pair needs both 'better' and 'worse'; there are {some(fields.keys)}.")
            better, worse = (_caption(record[fields.by_name[name]], place) for name in ("better", "worse"))
            preferences.append(Preference(clip, better, worse, texts, _label(record, fields, place, "category")))
            continue
        keys = fields.caption_keys(wanted, place)
        if len(keys) > 1:
            raise ValueError(f"In {place}, there are several captions: {some(keys)}. Give each a record of its own.")
        caption, system = _caption(record[keys[0]], place), _label(record, fields, place, "system", "model")
        key = (clip, _without_odd_blanks(caption), system, tuple(sorted(texts)))
        entry = rated.setdefault(key, RatedCaption(clip, caption, texts, system, []))
        rating_keys = _rating_keys(fields.keys, rating_field)
        first_rating_keys = first_rating_keys or rating_keys
        if rating_keys and set(rating_keys).isdisjoint(first_rating_keys):
            raise ValueError(
                f"In {place}, there is {some(rating_keys)} where earlier records have {some(first_rating_keys)}."
            )
        for rater, rating in _ratings(record, fields, rating_field, place):
            if rating is None:
                missing.append(place)
            elif rater is not None and any(rater == earlier for earlier, _ in entry.ratings):
                raise ValueError(
                    f"In {place}, rater {rater!r} rates the caption {caption!r:.80} of {clip!r} a second time. Keep "
                    "one rating or, if two systems wrote it, add a field 'system'."
                )
            else:
                entry.ratings.append((rater, rating))
    captions = [entry for entry in rated.values() if entry.ratings]
    if not captions and not preferences:
        raise ValueError("There are no ratings and no preferences.")
    if missing:
        warn(CoverageWarning, f"{source}: {len(missing)} ratings are blank and are left out: {some(missing, 3)}.")
    _warn_of_split_captions(captions, source)
    _check_labels("system", [entry.system for entry in captions])
    _check_labels("category", [pair.category for pair in preferences])
    _check_labels("rater", [rater for entry in captions for rater, _ in entry.ratings])
    return captions, preferences


def _caption(value: Any, place: str) -> str:
    if not isinstance(value, str):
        shown = "blank" if value is None else f"{value!r:.80}"
        raise ValueError(f"In {place}, the caption is {shown}, but must be one string.")
    check_caption_length(value, f"In {place}, the caption")
    return value


def _label(record: dict[str, Any], fields: Fields, place: str, *names: str) -> str | None:
    key = fields.find(*names)
    if key is None:
        return None
    value = int(record[key]) if isinstance(record[key], float) and record[key].is_integer() else record[key]
    if type(value) not in (str, int) or not str(value).strip():
        raise ValueError(f"In {place}, the {names[0]} is {value!r:.80}, but must be a name or an integer.")
    return unicodedata.normalize("NFC", str(value).strip())


def _check_labels(what: str, labels: list[str | None]) -> None:
    names = set(labels)
    if None in names and len(names) > 1:
        raise ValueError(f"Some records name their {what} and others do not. Name it in all.")
    spellings: dict[str, str] = {}
    for name in sorted(filter(None, names)):
        other = spellings.setdefault(_spelled_plainly(name), name)
        if other != name:
            raise ValueError(f"{other!a} and {name!a} may be one {what}. Spell them alike if so, or else rename one.")


def _warn_of_split_captions(captions: list[RatedCaption], source: str) -> None:
    seen: dict[tuple[Any, ...], RatedCaption] = {}
    for entry in captions:
        if seen.setdefault((entry.clip, entry.system, _without_odd_blanks(entry.caption)), entry) is not entry:
            warn(
                InputWarning,
                f"{source}: Records of the caption {entry.caption!r:.80} of {entry.clip!r} differ in their references, "
                "and count as separate captions.",
            )
            return


def _without_odd_blanks(text: str) -> str:
    """Also give each character one encoding."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _spelled_plainly(name: str) -> str:
    return _without_odd_blanks(name).casefold().rstrip(".")


def _with_references_split(records: list[PlacedRecord], source: str) -> list[PlacedRecord]:
    """Make lists of the references that were joined into one text."""
    first = records[0][1] if records and isinstance(records[0][1], dict) else {}
    keys = [key for key in first if _REFERENCE_NAME.fullmatch(plain_name(key))]
    if len(keys) != 1:
        return records
    texts = [one[keys[0]] for _, one in records if type(one) is dict and isinstance(one.get(keys[0]), str)]
    parts = dict(zip(texts, split_joined(texts, keys[0], source) or (), strict=False))
    return [
        (place, one | {keys[0]: parts[text]} if type(one) is dict and (text := str(one.get(keys[0]))) in parts else one)
        for place, one in records
    ]


def _references(
    record: dict[str, Any], fields: Fields, clip: str, references: Mapping[str, Any] | None, place: str
) -> ClipReferences:
    if references is not None:
        if clip not in references:
            raise ValueError(
                f"In {place}, the id {clip!r} has no references. Those given have ids such as "
                f"{some(list(references), 3)}."
            )
        return clip_references(references[clip], place)
    numbers = {key: found[1] for name, key in fields.by_name.items() if (found := _REFERENCE_NAME.fullmatch(name))}
    values = [record[key] for key in sorted(numbers, key=lambda key: int(numbers[key] or 0))]
    texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
    try:
        return (
            clip_references([text for text in texts if text not in (None, "")], place) if values else ClipReferences()
        )
    except TypeError as error:
        raise ValueError(str(error)) from None


def _ratings(
    record: dict[str, Any], fields: Fields, named: str | None, place: str
) -> Iterator[tuple[str | None, float | None]]:
    keys = _rating_keys(fields.keys, named)
    if not keys:
        problem = f"no field is named {named!r}" if named else "it is unclear which field holds the rating"
        raise ValueError(f"In {place}, {problem}; there are {some(fields.keys, 12)}. Name one with rating_field=.")
    rater, first = _label(record, fields, place, *_RATER_NAMES), record[keys[0]]
    if len(keys) == 1 and not isinstance(first, list):
        yield rater, _number(first, place)
        return
    if rater is not None:
        raise ValueError(f"In {place}, one rater has several ratings. Name the field to use with rating_field=.")
    by_rater = enumerate(first or [None], 1) if len(keys) == 1 else ((key, record[key]) for key in keys)
    for name, value in by_rater:
        yield str(name), _number(value, place)


@lru_cache(maxsize=64)
def _rating_keys(keys: tuple[str, ...], named: str | None) -> list[str]:
    """Return the one field of ratings or a numbered series of them, and nothing if that is ambiguous."""
    if named:
        return [named] if named in keys else [key for key in keys if plain_name(key) == plain_name(named)][:1]
    for pattern in _RATING_NAMES:
        found = {key: match for key in keys if (match := pattern.fullmatch(plain_name(key)))}
        if found:
            is_series = all(match[3] for match in found.values()) and len({m.group(1, 2) for m in found.values()}) == 1
            return list(found) if len(found) == 1 or is_series else []
    return []


def _number(value: Any, place: str) -> float | None:
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    try:
        return read_seconds(value, place)
    except ValueError:
        raise ValueError(
            f"In {place}, a rating is {value!r:.80}, but must be a finite number such as 3.5, or blank if missing."
        ) from None
