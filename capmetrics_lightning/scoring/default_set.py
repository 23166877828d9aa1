"""The metrics that are scored when none are named, which follow the references."""

from collections.abc import Sequence

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.text.tokenizers.language import Language, clip_languages, common_objection, english_objection
from capmetrics_lightning.text.words import split_sentences

# The usual order, in which the first CIDEr is the headline.
CANDIDATES = ("bleu", "meteor", "rouge_l", "cider_r", "cider_d")
# Sentence data sets average 7 to 15 words, and paragraph data sets 45 or more.
PARAGRAPH_WORDS = 30
# Data sets of single sentences have the odd caption of two.
SHARE_OF_PARAGRAPHS = 0.25
_LONGEST_SENTENCE = 60
_REFERENCES_READ = 3

Traits = tuple[int, bool]


def reference_traits(clips: Sequence[ClipReferences]) -> list[Traits]:
    """Return each cleaned clip's language, and whether its references are paragraphs."""
    languages = clip_languages(clips)
    return [(language, _is_paragraph(clip, language)) for clip, language in zip(clips, languages, strict=True)]


def default_metric_names(traits: Sequence[Traits]) -> list[str]:
    """METEOR is for English, and CIDEr-D's length penalty takes most paragraphs to 0."""
    is_left_out = {
        "meteor": bool(common_objection([language for language, _ in traits], english_objection)),
        "cider_r": 2 * sum(is_paragraph for _, is_paragraph in traits) <= len(traits),
    }
    return [name for name in CANDIDATES if not is_left_out.get(name)]


def explaining_metric(*groups: Sequence[str]) -> str:
    """Return the metric that says what is wrong with English captions, given each run's and the references."""
    are_long = (sum(map(is_more_than_a_sentence, texts)) >= SHARE_OF_PARAGRAPHS * len(texts) for texts in groups)
    return "detail" if any(are_long) else "fidelity"


def is_more_than_a_sentence(text: str) -> bool:
    return len(split_sentences(text)) > 1 or len(text.split()) > _LONGEST_SENTENCE


def _is_paragraph(clip: ClipReferences, language: Language) -> bool:
    texts = clip[:_REFERENCES_READ]
    text = " ".join(texts)
    words = len(text) / 2 if language is Language.CHINESE else len(text.split())
    return words >= PARAGRAPH_WORDS * len(texts)
