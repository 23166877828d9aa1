"""Which field of a record, or column of a table, holds what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from capmetrics_lightning.support.ids import some

Role = Literal["references", "predictions", "labels"]

# The first group that has a match decides. A bare "id" comes late, since it often numbers the captions.
_MEDIA_NAMES = (
    {"vidname", "cocoid"},
    {"videoid", "imageid", "clipid", "imgid", "vid", "vidid"},
    {"video", "image", "clip", "img", "videoname", "imagename", "clipname"},
)
_FILE_NAMES = {"filename", "file", "videopath", "imagepath", "path"}
ROW_NUMBER_NAMES = {"index", "idx"}
RARE_ID_NAMES = (
    {"youtubeid", "ytid", "audioid", "vname", "fname", "videofile", "imagefile", "filepath", "imgpath", "audiopath"},
    {"videos", "images"},
    {"questionid", "docid", "uid", "uuid", "itemid", "exampleid", "segmentid"},
    ROW_NUMBER_NAMES,
)
_ID_NAMES = (
    *_MEDIA_NAMES,
    _FILE_NAMES,
    {"id", "ids", "key", "sampleid"},
    *RARE_ID_NAMES,
)
_PART_NAME = re.compile(r"clip(name)?|(clip|seg|segment|scene|shot|event|frame)(id|idx|index|number)")


def _either_order(*words: str) -> set[str]:
    return {name for word in words for name in (f"{word}caption", f"caption{word}", f"{word}cap")}


# These are stems: names without a final number or s.
_ANY_CAPTION = {"caption", "sentence", "description", "desc", "text", "raw", "paragraph", "annotation", "encap"}
_CONVERSATION = {"conversation", "message"}
_NAMED_FOR_ROLE: dict[Role, tuple[set[str], ...]] = {
    "references": (
        {"reference", "ref", "groundtruth", "gt", "referencecaption", "gtcaption"},
        {
            "multreference",
            "mref",
            "gtanswer",
            "gtsentence",
            *_either_order("gt", "groundtruth", "ref", "reference", "gold", "true", "target", "actual"),
        },
    ),
    "predictions": (
        {"prediction", "pred", "hypothesis", "hyp", "candidate", "cand", "predictedcaption", "generatedcaption"},
        {"predict", "filteredresp", *_either_order("pred", "predicted", "prediction", "generated", "hyp", "model")},
    ),
    "labels": ({"slice", "group", "category", "label"},),
}
_CAPTION_NAMES: dict[Role, tuple[set[str], ...]] = {
    "references": (
        *_NAMED_FOR_ROLE["references"],
        {*_ANY_CAPTION, "target"},
        {"chcap"},
        {"answer", "label", "solution", "gold", "truth", "summary", "comment", "actual", "captionstr"},
        _CONVERSATION,
        {"report", "segmentdetailcaption"},
    ),
    "predictions": (
        *_NAMED_FOR_ROLE["predictions"],
        {*_ANY_CAPTION, "test", "output", "generated", "generatedtext"},
        {"chcap"},
        {"response", "completion", "generation", "modeloutput", "predicted", "gencaption", "answer", "summary"},
        _CONVERSATION,
        {"report", "segmentdetailcaption"},
    ),
    "labels": _NAMED_FOR_ROLE["labels"],
}
_MODEL_OUTPUT = re.compile(
    r"(?!.*(id|score|prob|time|length|count|num|number)s?$)(pred|gen(?!re|der)|hyp|response|answer|(model)?output)"
)
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "restval": "restval",
}


@dataclass(frozen=True)
class Wanted:
    """What a file is read for, and what the user has said about it.

    Attributes:
        is_paired: Whether the file is read together with its counterpart, so that it may do without ids.
    """

    role: Role
    id_field: str | None = None
    caption_field: str | None = None
    encoding: str | None = None
    is_paired: bool = False


@dataclass(frozen=True)
class Fields:
    """The keys of a record, as the file spells them.

    Attributes:
        ids: The best candidates for the id; more than one is ambiguous.
        captions: The best candidates for the caption. Numbered ones, as in ``caption1, caption2``, count as one.
        by_name: Every key, by its plain name.
        is_named_for_role: Whether the captions have a name such as ``prediction``, and not just ``caption``.
    """

    keys: tuple[str, ...]
    ids: tuple[str, ...]
    captions: tuple[str, ...]
    by_name: dict[str, str]
    has_one_caption_field: bool
    is_named_for_role: bool

    def find(self, *names: str) -> str | None:
        """Return the key that has the first of these plain names."""
        for name in names:
            if name in self.by_name:
                return self.by_name[name]
        return None

    def id_key(self, wanted: Wanted, place: str) -> str:
        if len(self.ids) != 1:
            raise self.unclear(place, "id", wanted.id_field, self.ids, "id_field")
        return self.ids[0]

    def caption_keys(self, wanted: Wanted, place: str) -> tuple[str, ...]:
        if not self.has_one_caption_field:
            error = self.unclear(place, wanted.role, wanted.caption_field, self.captions, "caption_field")
            other: Role = "predictions" if wanted.role == "references" else "references"
            if wanted.role != "labels" and not self.captions and not wanted.caption_field:
                swapped = find_fields(self.keys, Wanted(other)).captions
                raise ValueError(f"{error} Are predictions and references swapped?") if swapped else error
            raise error
        return self.captions

    def unclear(self, place: str, what: str, named: str | None, found: tuple[str, ...], option: str) -> ValueError:
        if found:
            problem = f"any of the fields {some(found)} could hold the {what}"
        else:
            problem = f"no field is named {named!r}" if named else f"no field is known to hold the {what}"
            problem += f"; there are {some(self.keys, 12) or 'none'}"
        return ValueError(f"In {place}, {problem}. Name the right one with {option}=.")


def plain_name(key: str) -> str:
    """Make ``Video ID``, ``video_id`` and ``videoID`` one name."""
    return re.sub(r"[\W_]+", "", key).casefold()


def first_value(record: Mapping[str, Any], *names: str) -> Any:
    """Return the first value under one of these names that is not None."""
    return next((record[name] for name in names if record.get(name) is not None), None)


def is_id_name(key: str) -> bool:
    return any(plain_name(key) in group for group in _ID_NAMES)


def id_names(keys: Sequence[str]) -> list[str]:
    """Return those of the keys that are likeliest to hold a clip's id."""
    return next(filter(None, ([key for key in keys if plain_name(key) in group] for group in _ID_NAMES)), [])


def names_media(key: str) -> bool:
    """Tell an id that names a video or an image from one that may number the captions."""
    return any(plain_name(key) in group for group in (*_MEDIA_NAMES, {"videopath", "imagepath"}))


def is_media_or_file(key: str) -> bool:
    """Tell an id that cannot be the number of a row."""
    return any(plain_name(key) in group for group in (*_MEDIA_NAMES, _FILE_NAMES, *RARE_ID_NAMES[:2]))


def reference_keys(keys: Iterable[str], predicted: Iterable[str]) -> tuple[str, ...]:
    """Return the keys that may hold references in a record whose predictions are under ``predicted``."""
    return find_fields(tuple(key for key in keys if key not in predicted), Wanted("references")).captions


def is_part_name(key: str) -> bool:
    """Tell an id that names a part of a video."""
    return bool(_PART_NAME.fullmatch(plain_name(key)))


def is_prediction_name(key: str) -> bool:
    return find_fields((key,), Wanted("predictions")).is_named_for_role


def split_name(name: str) -> str:
    """Give the usual splits one spelling each."""
    name = name.strip().casefold()
    return _SPLIT_NAMES.get(name, name)


def are_split_names(names: Iterable[str]) -> bool:
    return all(split_name(name) in _SPLIT_NAMES for name in names)


@lru_cache(maxsize=256)
def find_fields(keys: tuple[str, ...], wanted: Wanted) -> Fields:
    """Make sense of the keys of a record."""
    names = {key: plain_name(key) for key in keys}
    by_name = {name: key for key, name in names.items()}
    stems = {key: name.rstrip("0123456789").removesuffix("s") for key, name in names.items()}
    stems |= {key: "hypothesis" for key, stem in stems.items() if stem in ("hypothesi", "hypothese")}
    ids = _named(names, wanted.id_field) if wanted.id_field else _best(names, _ID_NAMES)
    if wanted.caption_field:
        captions = _named(names, wanted.caption_field)
    else:
        captions = _best(stems, _CAPTION_NAMES[wanted.role])
        if wanted.role == "predictions" and captions and stems[captions[0]] in _ANY_CAPTION:
            # Beside such a field, a plain "caption" may well be the ground truth.
            captions += tuple(key for key, name in names.items() if _MODEL_OUTPUT.match(name) and key not in captions)
    # "caption" beside "captions" is a prediction beside its references, or the like, and no numbered series.
    unnumbered = [key for key in captions if not names[key][-1:].isdigit()]
    is_one = len({stems[key] for key in captions}) == 1 and len(unnumbered) <= 1
    return Fields(keys, ids, captions, by_name, is_one, bool(_best(stems, _NAMED_FOR_ROLE[wanted.role])))


def _named(names: dict[str, str], field: str) -> tuple[str, ...]:
    return (field,) if field in names else tuple(key for key, name in names.items() if name == plain_name(field))


def _best(names: dict[str, str], groups: Iterable[set[str]]) -> tuple[str, ...]:
    for group in groups:
        found = tuple(key for key, name in names.items() if name in group)
        if found:
            return found
    return ()
