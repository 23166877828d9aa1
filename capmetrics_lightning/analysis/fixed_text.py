"""Searching for the one text that scores best when every clip gets it."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, cycle, islice, pairwise
from statistics import fmean

from capmetrics_lightning.scoring.default_set import PARAGRAPH_WORDS
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.text import commonplaces
from capmetrics_lightning.text.statements import words_of
from capmetrics_lightning.text.words import split_sentences

_MOST_SENTENCES_READ = 5000
_MOST_TYPICAL = 60
# A sentence counts as this much longer, or "a man is" would be the most typical one.
_PADDING = 6
# METEOR and other scores of recall are highest for a text that is somewhat longer than the references.
_SALAD_LENGTH = 1.4


class Material:
    """What the descriptions of a data set have in common, given those of each of some clips.

    Attributes:
        words: The commonest first.
        sentences: Typical ones, which differ from each other.
        salad: The commonest words in no order, each about as often as a description has it.
    """

    def __init__(self, clips: Sequence[Sequence[str]], seed: int = 0) -> None:
        texts = list(map(words_of, chain(*clips)))
        counts = Counter(chain(*texts))
        self.length = fmean(map(len, texts)) if texts else 0
        self.words = [word for word, _ in counts.most_common()]
        size = round(_SALAD_LENGTH * self.length)
        repeated = (word for word in self.words for _ in range(max(1, round(counts[word] / len(texts)))))
        salad = list(islice(repeated, size))
        random.Random(seed).shuffle(salad)
        self.salad = " ".join(salad)
        self.sentences = _typical_sentences(clips)

    @property
    def is_of_paragraphs(self) -> bool:
        return self.length >= PARAGRAPH_WORDS


def search_fixed_text(
    score: Callable[[str], float], material: Material, tries: int, *, first: Iterable[str] = ()
) -> str:
    """Return the best of so many texts. A third are ready-made, ``first`` before all.

    The rest are edits of the best so far. An edit adds or replaces a sentence of a paragraph, or a word of a short
    caption.
    """
    score, sentences = cache(score), material.sentences
    paragraphs = [" ".join(sentences[:count]) for count in (5, 15, 40)] + list(commonplaces.DESCRIPTIONS[::2])
    ready_made = dict.fromkeys([*first, material.salad, *(paragraphs if material.is_of_paragraphs else ()), *sentences])
    starts = list(islice(ready_made, max(6, tries // 3)))
    best, edits, places = (
        max(with_progress(starts, "Trying blind captions"), key=score),
        max(0, tries - len(starts)),
        random.Random(0),
    )
    split, additions = (split_sentences, sentences) if material.is_of_paragraphs else (str.split, material.words)
    for addition in with_progress(list(islice(cycle(additions[: edits // 3]), edits // 2)), "Editing a blind caption"):
        pieces = split(best)
        at = places.randrange(len(pieces) or 1)
        best = max(best, f"{best} {addition}", " ".join([*pieces[:at], addition, *pieces[at + 1 :]]), key=score)
    return best


def _typical_sentences(clips: Sequence[Sequence[str]]) -> list[str]:
    by_clip = [[sentence for text in clip for sentence in split_sentences(text) if sentence] for clip in clips]
    in_turns = (clip[turn] for turn in range(max(map(len, by_clip), default=0)) for clip in by_clip if turn < len(clip))
    words = {sentence: words_of(sentence) for sentence in islice(in_turns, _MOST_SENTENCES_READ)}
    phrases = {sentence: list(dict.fromkeys([*own, *pairwise(own)])) for sentence, own in words.items()}
    in_clips = Counter(chain(*(set(chain(*(phrases.get(sentence, ()) for sentence in clip))) for clip in by_clip)))
    worth: dict[object, float] = dict(in_clips.items())

    def typicality(sentence: str) -> float:
        return sum(map(worth.__getitem__, phrases[sentence])) / (len(words[sentence]) + _PADDING)

    left, chosen = sorted(phrases, key=typicality, reverse=True)[: 10 * _MOST_TYPICAL], list[str]()
    while left and len(chosen) < _MOST_TYPICAL:
        chosen.append(best := max(left, key=typicality))
        left.remove(best)
        for phrase in phrases[best]:
            worth[phrase] *= 0.75
    return chosen
