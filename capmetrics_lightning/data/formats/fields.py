"""Which field of a record, or column of a table, holds what."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from capmetrics_lightning.support.ids import some

Role = Literal["references", "predictions", "labels"]

# The first group that has a match decides. A bare "id" comes last, since it often numbers the captions.
_ID_NAMES = (
    {"vidname", "cocoid"},
    {"videoid", "imageid", "clipid", "imgid", "vid", "vidid"},
    {"video", "image", "clip", "img", "videoname", "imagename", "clipname"},
    {"filename", "file", "videopath", "imagepath", "path"},
    {"id", "ids", "key", "sampleid"},
)
_ANY_CAPTION = {"caption", "sentence", "description", "desc", "text", "raw", "paragraph", "annotation", "encap"}
_CAPTION_NAMES: dict[Role, tuple[set[str], ...]] = {
    "references": (
        {"reference", "ref", "groundtruth", "gt", "referencecaption", "gtcaption"},
        {*_ANY_CAPTION, "target"},
        {"chcap"},
    ),
    "predictions": (
        {"prediction", "pred", "hypothesis", "hyp", "candidate", "cand", "predictedcaption", "generatedcaption"},
        {*_ANY_CAPTION, "test", "output", "generated", "generatedtext", "predcaption"},
        {"chcap"},
    ),
    "labels": ({"slice", "group", "category", "label"},),
}
_MODEL_OUTPUT = re.compile(
    r"(?!.*(id|score|prob|time|length)s?$)(pred|gen(?!re|der)|hyp|response|answer|(model)?output)"
)
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "restval": "restval",
}


@dataclass(frozen=True)
class Wanted:
    """What a file is read for, and the fields that the user has named."""

    role: Role
    id_field: str | None = None
    caption_field: str | None = None


@dataclass(frozen=True)
class Fields:
    """The keys of a record, as the file spells them.

    Attributes:
        ids: The best candidates for the id; more than one is ambiguous.
        captions: The best candidates for the caption. Numbered ones, as in ``caption1, caption2``, count as one.
        by_name: Every key, by its plain name.
    """

    keys: tuple[str, ...]
    ids: tuple[str, ...]
    captions: tuple[str, ...]
    by_name: dict[str, str]
    has_one_caption_field: bool

    def find(self, *names: str) -> str | None:
        """Return the key that has the first of these plain names."""
        for name in names:
            if name in self.by_name:
                return self.by_name[name]
        return None

    def id_key(self, wanted: Wanted, place: str) -> str:
        if len(self.ids) != 1:
            raise self._unclear(place, "id", wanted.id_field, self.ids, "id_field")
        return self.ids[0]

    def caption_keys(self, wanted: Wanted, place: str) -> tuple[str, ...]:
        if not self.has_one_caption_field:
            error = self._unclear(place, wanted.role, wanted.caption_field, self.captions, "caption_field")
            other: Role = "predictions" if wanted.role == "references" else "references"
            if wanted.role != "labels" and not self.captions and not wanted.caption_field:
                swapped = find_fields(self.keys, Wanted(other)).captions
                raise ValueError(f"{error} Are predictions and references swapped?") if swapped else error
            raise error
        return self.captions

    def _unclear(self, place: str, what: str, named: str | None, found: tuple[str, ...], option: str) -> ValueError:
        if found:
            problem = f"any of the fields {some(found)} could hold the {what}"
        else:
            problem = f"no field is named {named!r}" if named else f"no field is known to hold the {what}"
            problem += f"; there are {some(self.keys, 12) or 'none'}"
        return ValueError(f"In {place}, {problem}. Name the right one with {option}=.")


def plain_name(key: str) -> str:
    """Make ``Video ID``, ``video_id`` and ``videoID`` one name."""
    return re.sub(r"[\W_]+", "", key).casefold()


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
    return Fields(keys, ids, captions, by_name, is_one)


def _named(names: dict[str, str], field: str) -> tuple[str, ...]:
    return (field,) if field in names else tuple(key for key, name in names.items() if name == plain_name(field))


def _best(names: dict[str, str], groups: Iterable[set[str]]) -> tuple[str, ...]:
    for group in groups:
        found = tuple(key for key, name in names.items() if name in group)
        if found:
            return found
    return ()
