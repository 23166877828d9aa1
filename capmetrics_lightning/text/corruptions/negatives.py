"""The negatives on which LEIC and UMIC are trained."""

from collections.abc import Callable, Iterable, Sequence
from random import Random

from capmetrics_lightning.text.parsing.scene_graphs.pipeline import DEFAULT_MODEL, dependencies, installed_version

# From a caption to one Penn Treebank tag for each of its words.
Tagger = Callable[[str], Sequence[str]]

_SHARE = 0.3
_CONTENT_TAGS = ("NN", "VB", "JJ")


def replace_words(caption: str, vocabulary: Sequence[str], rng: Random) -> str | None:
    """Put other words of the vocabulary in the place of two or more words, keeping one if there are three or more."""
    words = caption.split()
    for position in rng.sample(range(len(words)), _some(len(words), rng)):
        words[position] = _other_than(words[position], vocabulary, rng) or words[position]
    return _if_changed(words, caption)


def permute_words(caption: str, rng: Random) -> str | None:
    """Rearrange two or more words among their places, keeping one in place if there are three or more."""
    words = caption.split()
    return _rearranged(words, _some(len(words), rng), rng)


def shuffle_words(caption: str, rng: Random) -> str | None:
    """Put all words in another order."""
    words = caption.split()
    return _rearranged(words, len(words), rng)


def repeat_words(caption: str, rng: Random) -> str | None:
    """Say 30% of the words twice, and at least one."""
    words = caption.split()
    chosen = _share_of(range(len(words)), rng)
    return _if_changed([word for at, word in enumerate(words) for _ in range(1 + (at in chosen))], caption)


def drop_words(caption: str, rng: Random) -> str | None:
    """Leave out 30% of the words: at least one, and never all."""
    words = caption.split()
    chosen = _share_of(range(len(words)), rng)
    return " ".join(word for at, word in enumerate(words) if at not in chosen) or None


def other_clips_caption(clips: Sequence[Sequence[str]], position: int, rng: Random) -> str | None:
    """Draw a caption of another clip that is not also one of the clip at ``position``."""
    own = set(clips[position])
    # Drawing blind nearly always succeeds, and saves a pass over the data set.
    for _ in range(10):
        clip = rng.choice(clips)
        if clip and (caption := rng.choice(clip)) not in own:
            return caption
    others = [caption for clip in clips for caption in clip if caption not in own]
    return rng.choice(others) if others else None


class PartOfSpeechSwaps:
    """Replaces 30% of a caption's nouns, verbs and adjectives, and at least one, by others with the same tag.

    Args:
        captions: Where the replacements come from, each as often as it occurs there.
        tagger: By default spaCy's ``en_core_web_sm``.
    """

    def __init__(self, captions: Iterable[str], tagger: Tagger | None = None) -> None:
        self._tagger = tagger or spacy_tagger()
        self._tags = {caption: self._tagger(caption) for caption in sorted(set(captions))}
        pools: dict[str, list[str]] = {}
        for caption, tags in self._tags.items():
            for word, tag in zip(caption.split(), tags, strict=True):
                if tag.startswith(_CONTENT_TAGS):
                    pools.setdefault(tag, []).append(word)
        self._pools = {tag: pool for tag, pool in pools.items() if len(set(pool)) > 1}

    def __call__(self, caption: str, rng: Random) -> str | None:
        words = caption.split()
        tags = self._tags.get(caption) or self._tagger(caption)
        for position in _share_of([at for at, tag in enumerate(tags) if tag in self._pools], rng):
            words[position] = _other_than(words[position], self._pools[tags[position]], rng) or words[position]
        return _if_changed(words, caption)


def spacy_tagger() -> Tagger:
    """Return the tagger of spaCy's default English pipeline."""
    version = installed_version(DEFAULT_MODEL)
    # The parse may end in a full stop that the caption lacks.
    return lambda caption: [token[2] for token in dependencies(caption, DEFAULT_MODEL, version)][: len(caption.split())]


def _some(length: int, rng: Random) -> int:
    return rng.randint(2, length - 1) if length > 2 else length


def _share_of(positions: Sequence[int], rng: Random) -> list[int]:
    return rng.sample(positions, max(1, round(_SHARE * len(positions)))) if positions else []


def _other_than(word: str, pool: Sequence[str], rng: Random) -> str | None:
    if pool and (drawn := rng.choice(pool)) != word:
        return drawn
    others = [other for other in pool if other != word]
    return rng.choice(others) if others else None


def _rearranged(words: list[str], count: int, rng: Random) -> str | None:
    if len(set(words)) < 2:
        return None
    changed = list(words)
    while changed == words:
        places = rng.sample(range(len(words)), count)
        for place, source in zip(places, rng.sample(places, count), strict=True):
            changed[place] = words[source]
    return " ".join(changed)


def _if_changed(words: list[str], caption: str) -> str | None:
    return None if words == caption.split() else " ".join(words)
