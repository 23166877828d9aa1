"""Ids that name one clip in two ways, such as ``71`` and ``val/COCO_val2014_000000000071.jpg``."""

import re
from collections.abc import Callable, Iterable

_EXTENSION = re.compile(
    r"\.(jpe?g|png|bmp|webp|tiff?|gif|mp4|m4v|avi|mkv|mov|webm|mpe?g|flv|wmv|ogv|3gp|wav|mp3|flac|ogg|npy|npz|pt|pkl)"
    r"(\.\d)?$",
    re.IGNORECASE,
)
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
# ActivityNet and AudioCaps put these before YouTube's ids, and their users often take them away.
_YOUTUBE_PREFIX = re.compile(r"^(v_|Y)(?=[\w-]{11}$)")
_PADDED_NUMBER = re.compile(r"[_-]0+(\d+)$")


def stem(name: str, folders: int = 0) -> str:
    """Return an id without its extension, and with no more than so many of its folders."""
    return _EXTENSION.sub("", "/".join(re.split(r"[\\/]", name)[-1 - folders :]))


def unpadded(name: str) -> str:
    return _LEADING_ZEROS.sub("", _YOUTUBE_PREFIX.sub("", stem(name)))


def padded_number(name: str) -> str | None:
    """Return the number that ends a name such as COCO's. Without padding, as in ``video7``, it may count anything."""
    found = _PADDED_NUMBER.search(stem(name))
    return found[1] if found else None


def match_spellings(ids: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Pair ids that ``others`` lacks with those that differ only in spelling, where they do so one to one."""
    ours, theirs = dict.fromkeys(ids), dict.fromkeys(others)
    rules: list[tuple[Callable[[str], str | None], Callable[[str], str | None]]] = [
        *((rule, rule) for rule in (lambda name: stem(name, 2), lambda name: stem(name, 1), stem, unpadded)),
        (unpadded, padded_number),
        (padded_number, unpadded),
    ]
    best: dict[str, str] = {}
    for our_rule, their_rule in rules:
        left, right = _unique(ours, our_rule), _unique(theirs, their_rule)
        pairs = ((name, right[key]) for key, name in left.items() if key in right)
        best = max(best, {name: other for name, other in pairs if name not in theirs and other not in ours}, key=len)
    return best


def _unique(names: Iterable[str], rule: Callable[[str], str | None]) -> dict[str, str]:
    groups: dict[str | None, list[str]] = {}
    for name in names:
        groups.setdefault(rule(name), []).append(name)
    return {key: group[0] for key, group in groups.items() if key and len(group) == 1}
