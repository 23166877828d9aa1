"""Marking each sample with its languages, and telling from all samples' marks that a metric cannot read them."""

from collections import Counter
from collections.abc import Callable, Sequence

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.text.tokenizers.language import (
    IN_LATIN_SCRIPT,
    Language,
    caption_languages,
    clip_languages,
    common_objection,
)

# Where the two languages lie in a sample's marks, above the bits of `Mark`.
_REFERENCES, _CAPTION, _MASK = 8, 12, 15


def language_marks(batch: Batch) -> list[int]:
    captions = caption_languages(tuple(batch.captions))
    clips = clip_languages(batch.references) or [Language.ENGLISH] * len(captions)
    if not (any(captions) or any(clips)):
        return [0] * len(captions)
    return [clip << _REFERENCES | caption << _CAPTION for clip, caption in zip(clips, captions, strict=True)]


def reference_language(marks: int) -> Language:
    return Language(marks >> _REFERENCES & _MASK)


def language_objection(
    marks: Sequence[int], objection: Callable[[Language], str], *, has_references: bool, splits_by_references: bool
) -> str:
    """Return why these samples cannot be scored, or nothing. A few captions in another language just score badly."""
    if not any(marks):
        return ""
    clips, captions = ([mark >> side & _MASK for mark in marks] for side in (_REFERENCES, _CAPTION))
    if not has_references:
        return common_objection(captions, objection, 0.5)
    pairs = Counter(zip(clips, captions, strict=True)).items()
    if 2 * sum(count for (clip, caption), count in pairs if _differ(clip, caption)) > len(marks):
        return (
            "The captions and the references differ in language. If the references' file has several, name the field "
            "of the captions' language, such as caption_field='chCap' for VATEX in Chinese."
        )
    if splits_by_references and 2 * dict(pairs).get((Language.SPACED, Language.CHINESE), 0) > len(marks):
        return (
            "The captions are Chinese or Japanese without spaces, and the references have spaces between their words. "
            "Segment both alike, or pass tokenizer='chinese' to score characters."
        )
    return common_objection(clips, objection)


def _differ(clip: int, caption: int) -> bool:
    # A short caption in another Latin language passes for English, so that way round proves nothing.
    is_other_script = (clip in IN_LATIN_SCRIPT) != (caption in IN_LATIN_SCRIPT) and caption != Language.NO_LETTERS
    return is_other_script or (clip, caption) == (Language.ENGLISH, Language.OTHER_LATIN)
