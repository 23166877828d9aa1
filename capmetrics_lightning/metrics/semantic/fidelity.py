"""Fidelity: whether a caption says what its references say, and who does what to whom."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, SentenceFeatures
from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.metrics.remarks import count_remarks, with_remark
from capmetrics_lightning.metrics.semantic import fidelity_parts as parts
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.fidelity_parts import Parts, ReferenceVectors
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.tokenized import TokenizedMetric
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.junk import junk_remark, share_without_junk
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.checking import Cosine, Evidence
from capmetrics_lightning.text.parsing.claims.statement import Statement, read_statements
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from capmetrics_lightning.text.words import as_sentence, split_evenly, split_sentences, without_markup, words_only

# It is part of the names of saved states. Raise `revision` when the scores change.
_DESIGN = 2
# By name, and by checksum for a copy in a folder.
_DEFAULT_CLASSIFIER = {entailment.DEFAULT_MODEL, "84100f58aa87f48d"}
# It bounds the features held at once when a whole data set comes as one batch.
_SAMPLES_AT_ONCE = 256
# Beyond this many words, the classifier starts to find that unrelated texts entail each other.
_LONGEST_SENTENCE = 30
# It bounds the cost of a runaway generation.
_MOST_SENTENCES = 32
# Data sets of single sentences have the odd caption of two.
_SHARE_OF_PARAGRAPHS = 0.25
_PARAGRAPHS = "the references are paragraphs"


class _Text(NamedTuple):
    written: str
    statement: Statement
    features: SentenceFeatures
    amount_said: float


class _Clip(NamedTuple):
    written: tuple[str, ...]
    texts: list[_Text]
    vectors: ReferenceVectors
    evidence: Evidence


class _Scored(NamedTuple):
    parts: Parts
    explanation: str
    is_caption_cut: bool = False
    is_reference_cut: bool = False


_WITHOUT_WORDS = _Scored(Parts(), "the caption or its references have no words")


class Fidelity(TokenizedMetric):
    """This library's own metric of an English caption against its references, from 0 to 1, with its reasons.

    It is a weighted geometric mean of four parts, times two more. Each has a key, such as ``fidelity_recall``:

    - ``similarity``: the cosine of the caption's sentence vector with the centroid of the references'.
    - ``precision`` and ``recall``: how well content words match, by their vectors in context. Precision also falls
      where a caption says less than two thirds of what a reference does.
    - ``entailment``: whether the closest reference entails the caption or contradicts it.
    - ``consistency``: falls for each action whose roles are swapped, wrong colour or number, and false denial.
    - ``fluency``: falls with repetition, broken grammar, and junk such as tags and symbols.

    ``Report.details`` lists the claims that are supported, contradicted and unsupported, and what most references say
    and the caption omits. Case, punctuation and start and end tokens are ignored. A caption without words scores 0, and
    references without words are left out. The corpus scores are means. It is made for one sentence, and is withheld
    where the references are paragraphs.

    Args:
        model: The sentence encoder, as for ``SentenceSimilarity``.
        entailment_model: A classifier of natural language inference, as a name on the Hugging Face hub or a folder.
        cache_bytes: The most main memory that features take. Where metrics share a model, the largest holds.
        spill_bytes: The most disk space, for each process, taken by references that do not fit in memory.
        batch_tokens: The most tokens that a model sees at once.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces the start of the keys. With other models than the default ones, they start with
            ``fidelity_custom``, since the weights and thresholds were chosen for those.

    Raises:
        ImportError: transformers, spaCy or its pipeline ``en_core_web_sm`` is not installed.

    Example:
        >>> Fidelity().evaluate(["a dog is chasing a cat"], [["a cat chases a dog"]]).details  # doctest: +SKIP
    """

    registry_name = "fidelity"
    requirements = Requirements(
        extras=("semantic",),
        pipeline=pipeline.DEFAULT_MODEL,
        models=(SENTENCE_MODEL, entailment.DEFAULT_MODEL),
    )
    english_only = True
    revision = 3

    def __init__(
        self,
        model: PathLike = SENTENCE_MODEL,
        *,
        entailment_model: PathLike = entailment.DEFAULT_MODEL,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        batch_tokens: int = 2048,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        models = ClaimModels(
            model, entailment_model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision
        )
        settings = {"design": _DESIGN, **models.settings}
        super().__init__(tokenizer="ptb", name=name, settings=settings, **kwargs)
        self._encoder, self._classifier, self._parser = models.encoder, models.classifier, models.parser
        self._key = name_with_stand_ins(name, self.registry_name, models.stand_ins(_DEFAULT_CLASSIFIER))

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self._key, *(f"{self._key}_{part}" for part in Parts._fields)

    def measure(self, batch: Batch) -> Measured:
        captions, clips = batch.captions, batch.references
        scored: list[_Scored] = []
        for start in range(0, len(captions), _SAMPLES_AT_ONCE):
            scored += self._score(captions[start : start + _SAMPLES_AT_ONCE], clips[start : start + _SAMPLES_AT_ONCE])
        truncated = [is_truncated(self, sample.is_caption_cut, [sample.is_reference_cut]) for sample in scored]
        warn_of_truncation(self, truncated)
        remarks = [_PARAGRAPHS * (2 * sum(map(_is_paragraph, clip)) > len(clip)) for clip in clips]
        rows = [[sample.parts.combined(), *sample.parts] for sample in scored]
        return Measured(
            torch.tensor(rows, dtype=torch.float64, device=self.work_device),
            empty=[not words for words in self._words(captions)],
            truncated=truncated,
            details=list(map(with_remark, (sample.explanation for sample in scored), remarks)),
        )

    def _review(self, records: Records, statistics: Tensor) -> None:
        many, remedy = _SHARE_OF_PARAGRAPHS * len(records), "Use the metric detail, which is made for paragraphs."
        if (count := count_remarks(records, _PARAGRAPHS)) >= many:
            self._withhold(
                f"It is made for one sentence, and the references of {count} of {len(records)} clips are paragraphs. "
                f"It would penalise the words that a paragraph repeats by nature. {remedy}"
            )
        elif sum(map(_is_paragraph, records.captions)) >= many:
            warn(
                InputWarning,
                "Fidelity is made for one sentence, and many captions are paragraphs while their references are not. "
                f"They lose for each word that they repeat. {remedy}",
            )

    def _words(self, texts: Sequence[str]) -> list[str]:
        return list(map(words_only, self.tokenizer(list(map(without_markup, texts)))))

    def _score(self, written: Sequence[str], written_clips: Sequence[Sequence[str]]) -> list[_Scored]:
        samples = list(zip(written, map(tuple, written_clips), strict=True))
        by_clip: dict[tuple[str, ...], list[str]] = {}
        for caption, clip in dict.fromkeys(samples):
            by_clip.setdefault(clip, []).append(caption)
        references, own = self._read(list(chain(*by_clip)), lasting=True), self._read(written, lasting=False)
        terms = sorted({term for text in chain(references.values(), own.values()) for term in text.statement.terms})
        vectors = dict(zip(terms, self._encoder.sentences(terms, self.device, lasting=True), strict=True))
        pairs = []
        for clip, captions in by_clip.items():
            theirs = [references[text] for text in clip if text in references]
            if theirs and (texts := [own[text] for text in captions if text in own]):
                evidence = Evidence([text.statement for text in theirs], _cosine([*texts, *theirs], vectors))
                held = _Clip(clip, theirs, ReferenceVectors([text.features for text in theirs]), evidence)
                pairs += [(text, held, theirs[held.vectors.closest(text.features)]) for text in texts]
        inferences = self._infer([(closest.written, caption.written) for caption, _, closest in pairs])
        scored = {
            (caption.written, clip.written): _compare(caption, clip, closest, inference)
            for (caption, clip, closest), inference in zip(pairs, inferences, strict=True)
        }
        return [scored.get(sample, _WITHOUT_WORDS) for sample in samples]

    def _infer(self, pairs: list[tuple[str, str]]) -> list[Inference]:
        """Classify each (reference, caption). A paragraph is entailed only as far as each of its sentences is."""
        groups, were_cut = [], []
        for reference, caption in pairs:
            premises, claims = self._sentences(reference), self._sentences(caption)
            were_cut.append(len(claims) > _MOST_SENTENCES)
            claims = claims[:_MOST_SENTENCES]
            groups.append(list(zip(self._nearest(premises, claims), claims, strict=True)))
        asked = [(as_sentence(premise), as_sentence(claim)) for premise, claim in chain(*groups)]
        answers, inferences = iter(self._classifier.infer(asked, self.device)), []
        for group, was_cut in zip(groups, were_cut, strict=True):
            entailed, contradicted, truncated = zip(*islice(answers, len(group)), strict=True)
            inferences.append(Inference(min(entailed), sum(contradicted) / len(group), was_cut or any(truncated)))
        return inferences

    def _sentences(self, text: str) -> list[str]:
        """Return a text's words in parts that the classifier can read: all at once, unless they are many."""
        (whole,) = self._words([text])
        if len(whole.split()) <= _LONGEST_SENTENCE:
            return [whole]
        sentences = map(str.split, self._words(split_sentences(text)))
        return [" ".join(part) for words in sentences for part in split_evenly(words, _LONGEST_SENTENCE)] or [whole]

    def _nearest(self, premises: list[str], claims: list[str]) -> list[str]:
        if len(premises) == 1:
            return premises * len(claims)
        theirs, own = (
            torch.stack([found.vector for found in self._encoder.sentences(texts, self.device, lasting=lasting)])
            for texts, lasting in ((premises, True), (claims, False))
        )
        return [premises[row] for row in (own.double() @ theirs.double().T).argmax(1).tolist()]

    def _read(self, written: Sequence[str], lasting: bool) -> dict[str, _Text]:
        """Return the texts that have words, by how they were written."""
        distinct = list(dict.fromkeys(written))
        texts = {text: words for text, words in zip(distinct, self._words(distinct), strict=True) if words.strip()}
        marked = [tuple((word, word not in STOP_WORDS) for word in words.split()) for words in texts.values()]
        features = self._encoder.features(marked, self.device, lasting=lasting)
        statements = read_statements(list(texts.values()), *self._parser)
        amounts = map(parts.amount_said, ([word for word, is_content in one if is_content] for one in marked), features)
        return dict(zip(texts, map(_Text, texts, statements, features, amounts), strict=True))


def _is_paragraph(text: str) -> bool:
    return len(split_sentences(text)) > 1 or len(text.split()) > 2 * _LONGEST_SENTENCE


def _cosine(texts: Sequence[_Text], vectors: dict[str, SentenceFeatures]) -> Cosine:
    terms = dict.fromkeys(term for text in texts for term in text.statement.terms)
    rows = {term: row for row, term in enumerate(terms)}
    stacked = torch.stack([vectors[term].vector for term in terms] or [texts[0].features.vector]).double()
    table = (stacked @ stacked.T).numpy()
    return lambda first, second: table.item(rows[first], rows[second])


def _compare(caption: _Text, clip: _Clip, closest: _Text, inference: Inference) -> _Scored:
    verdicts = clip.evidence.check_claims(caption.statement)
    broken = parts.broken_joints(caption.statement, [text.statement for text in clip.texts])
    share = share_without_junk(caption.written)
    fullness = parts.fullness(caption.amount_said, [text.amount_said for text in clip.texts])
    precision, recall = clip.vectors.precision_and_recall(caption.features)
    found = Parts(
        clip.vectors.similarity(caption.features),
        precision * fullness,
        recall,
        parts.entailment(inference),
        parts.consistency(verdicts),
        parts.fluency(caption.statement, broken) * share,
    )
    explanation = parts.explanation(verdicts, closest.statement.text, inference, caption.statement.repeated, broken)
    if fullness < 1:
        explanation += f"\nvague: it says {fullness:.0%} of what these references ask for"
    return _Scored(
        found,
        with_remark(explanation, junk_remark(share)),
        inference.truncated or caption.features.truncated,
        any(text.features.truncated for text in clip.texts),
    )
