"""Holding one-sentence captions against their references, for Fidelity and VisualFidelity."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import torch

from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SentenceFeatures
from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.metrics.remarks import count_remarks, with_remark
from capmetrics_lightning.metrics.semantic import fidelity_findings
from capmetrics_lightning.metrics.semantic import fidelity_parts as parts
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.fidelity_parts import Parts, ReferenceVectors
from capmetrics_lightning.scoring.default_set import SHARE_OF_PARAGRAPHS, is_more_than_a_sentence
from capmetrics_lightning.scoring.findings import Finding
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.text.junk import junk_remark, share_without_junk
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.checking import Cosine, Evidence, Verdicts
from capmetrics_lightning.text.parsing.claims.reading import Claim
from capmetrics_lightning.text.parsing.claims.statement import Statement, read_statements
from capmetrics_lightning.text.parsing.claims.wording import Joint
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from capmetrics_lightning.text.words import as_sentence, split_evenly, split_sentences, without_markup, words_only

# By name, and by checksum for a copy in a folder.
DEFAULT_CLASSIFIER = {entailment.DEFAULT_MODEL, "84100f58aa87f48d"}
# It bounds the features held at once when a whole data set comes as one batch.
_SAMPLES_AT_ONCE = 256
# Beyond this many words, the classifier starts to find that unrelated texts entail each other.
_LONGEST_SENTENCE = 30
# It bounds the cost of a runaway generation.
_MOST_SENTENCES = 32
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


class Comparison(NamedTuple):
    """What is found of a caption that has words. Without references, all its claims are unsupported.

    Attributes:
        references: How many of them have words.
        precision: That of the words alone, which ``parts`` has times ``fullness``.
    """

    parts: Parts
    statement: Statement
    verdicts: Verdicts
    broken: list[Joint]
    share_without_junk: float
    references: int = 0
    precision: float = 0.0
    fullness: float = 1.0
    closest: str = ""
    inference: Inference = Inference(0.0, 0.0, False)
    is_caption_cut: bool = False
    is_reference_cut: bool = False

    @property
    def claims(self) -> tuple[Claim, ...]:
        return self.statement.claims

    def findings(self, seen: Mapping[Claim, Finding]) -> list[Finding]:
        """``seen`` says where a frame shows claims that the references do not support."""
        return list(fidelity_findings.findings(self.statement, self.verdicts, self.broken, seen))

    def explanation(self, findings: Sequence[Finding]) -> str:
        text = fidelity_findings.explanation(findings, self.closest, self.inference)
        vague = f"vague: it says {self.fullness:.0%} of what these references ask for" if self.fullness < 1 else ""
        return with_remark(text, vague, junk_remark(self.share_without_junk))


class FidelityReader:
    """Each distinct text is parsed and encoded once, and each distinct caption of a clip is classified once."""

    def __init__(self, models: ClaimModels) -> None:
        self._encoder, self._classifier, self._parser = models.encoder, models.classifier, models.parser

    def compare(
        self, captions: Sequence[str], clips: Sequence[Sequence[str]], device: torch.device
    ) -> list[Comparison | None]:
        """Return None for a caption without words."""
        starts = with_progress(range(0, len(captions), _SAMPLES_AT_ONCE), "Checking claims")
        steps = (slice(start, start + _SAMPLES_AT_ONCE) for start in starts)
        return [one for step in steps for one in self._compare(captions[step], clips[step], device)]

    def all_missed(self, references: Sequence[str], device: torch.device) -> list[Finding]:
        """Return the findings of a caption without words, which must not look faultless."""
        texts = list(self._read(references, device, True).values())
        if not texts:
            return []
        nothing = Statement("", (), (), (), ())
        evidence = Evidence([text.statement for text in texts], _cosine(texts, self._term_vectors(texts, device)))
        return list(fidelity_findings.findings(nothing, evidence.check_claims(nothing), [], {}))

    def _term_vectors(self, texts: Iterable[_Text], device: torch.device) -> dict[str, SentenceFeatures]:
        terms = sorted({term for text in texts for term in text.statement.terms})
        return dict(zip(terms, self._encoder.sentences(terms, device, lasting=True), strict=True))

    def _compare(
        self, written: Sequence[str], written_clips: Sequence[Sequence[str]], device: torch.device
    ) -> list[Comparison | None]:
        samples = list(zip(written, map(tuple, written_clips), strict=True))
        by_clip: dict[tuple[str, ...], list[str]] = {}
        for caption, clip in dict.fromkeys(samples):
            by_clip.setdefault(clip, []).append(caption)
        references, own = self._read(list(chain(*by_clip)), device, True), self._read(written, device, False)
        vectors = self._term_vectors(chain(references.values(), own.values()), device)
        pairs = []
        for clip, captions in by_clip.items():
            theirs = [references[text] for text in clip if text in references]
            if theirs and (texts := [own[text] for text in captions if text in own]):
                evidence = Evidence([text.statement for text in theirs], _cosine([*texts, *theirs], vectors))
                held = _Clip(clip, theirs, ReferenceVectors([text.features for text in theirs]), evidence)
                pairs += [(text, held, theirs[held.vectors.closest(text.features)]) for text in texts]
        inferences = self._infer([(closest.written, caption.written) for caption, _, closest in pairs], device)
        scored = {
            (caption.written, clip.written): _compare(caption, clip, closest, inference)
            for (caption, clip, closest), inference in zip(pairs, inferences, strict=True)
        }
        return [scored.get(sample) or _alone(own.get(sample[0])) for sample in samples]

    def _infer(self, pairs: list[tuple[str, str]], device: torch.device) -> list[Inference]:
        """Classify each (reference, caption). A paragraph is entailed only as far as each of its sentences is."""
        groups, were_cut = [], []
        for reference, caption in pairs:
            premises, claims = self._sentences(reference), self._sentences(caption)
            were_cut.append(len(claims) > _MOST_SENTENCES)
            claims = claims[:_MOST_SENTENCES]
            groups.append(list(zip(self._nearest(premises, claims, device), claims, strict=True)))
        asked = [(as_sentence(premise), as_sentence(claim)) for premise, claim in chain(*groups)]
        answers, inferences = iter(self._classifier.infer(asked, device)), []
        for group, was_cut in zip(groups, were_cut, strict=True):
            entailed, contradicted, truncated = zip(*islice(answers, len(group)), strict=True)
            inferences.append(Inference(min(entailed), sum(contradicted) / len(group), was_cut or any(truncated)))
        return inferences

    def _sentences(self, text: str) -> list[str]:
        """Return a text's words in parts that the classifier can read: all at once, unless they are many."""
        (whole,) = _words([text])
        if len(whole.split()) <= _LONGEST_SENTENCE:
            return [whole]
        sentences = map(str.split, _words(split_sentences(text)))
        return [" ".join(part) for words in sentences for part in split_evenly(words, _LONGEST_SENTENCE)] or [whole]

    def _nearest(self, premises: list[str], claims: list[str], device: torch.device) -> list[str]:
        if len(premises) == 1:
            return premises * len(claims)
        theirs, own = (
            torch.stack([found.vector for found in self._encoder.sentences(texts, device, lasting=lasting)])
            for texts, lasting in ((premises, True), (claims, False))
        )
        return [premises[row] for row in (own.double() @ theirs.double().T).argmax(1).tolist()]

    def _read(self, written: Sequence[str], device: torch.device, lasting: bool) -> dict[str, _Text]:
        """Return the texts that have words, by how they were written."""
        distinct = list(dict.fromkeys(written))
        texts = {text: words for text, words in zip(distinct, _words(distinct), strict=True) if words.strip()}
        marked = [tuple((word, word not in STOP_WORDS) for word in words.split()) for words in texts.values()]
        features = self._encoder.features(marked, device, lasting=lasting)
        statements = read_statements(list(texts.values()), *self._parser)
        amounts = map(parts.amount_said, ([word for word, is_content in one if is_content] for one in marked), features)
        return dict(zip(texts, map(_Text, texts, statements, features, amounts), strict=True))


def _words(texts: Sequence[str]) -> list[str]:
    return list(map(words_only, shared_tokenizer("ptb")(list(map(without_markup, texts)))))


def paragraph_remark(references: Sequence[str]) -> str:
    """Return what a sample's explanation must hold for ``paragraph_objection``."""
    return _PARAGRAPHS * (2 * sum(map(is_more_than_a_sentence, references)) > len(references))


def paragraph_objection(records: Records) -> str:
    """Return why the scores are withheld if the task is paragraphs. The references tell, or else the captions."""
    many, remedy = SHARE_OF_PARAGRAPHS * len(records), "Use the metric detail, which is made for paragraphs."
    if (count := count_remarks(records, _PARAGRAPHS)) >= many:
        return (
            f"It is made for one sentence, and the references of {count} of {len(records)} clips are paragraphs. "
            f"It would penalise the words that a paragraph repeats by nature. {remedy}"
        )
    if (count := sum(map(is_more_than_a_sentence, records.captions))) >= many:
        if not any(records.reference_digests):
            remedy = "Without references, use the metric audiovisual or siglip_score."
        return (
            f"It is made for one sentence, and {count} of {len(records)} captions are paragraphs. It would penalise "
            f"the words that they repeat by nature. {remedy}"
        )
    return ""


def _cosine(texts: Sequence[_Text], vectors: dict[str, SentenceFeatures]) -> Cosine:
    terms = dict.fromkeys(term for text in texts for term in text.statement.terms)
    rows = {term: row for row, term in enumerate(terms)}
    stacked = torch.stack([vectors[term].vector for term in terms] or [texts[0].features.vector]).double()
    table = (stacked @ stacked.T).numpy()
    return lambda first, second: table.item(rows[first], rows[second])


def _compare(caption: _Text, clip: _Clip, closest: _Text, inference: Inference) -> Comparison:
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
    return Comparison(
        found,
        caption.statement,
        verdicts,
        broken,
        share,
        len(clip.texts),
        precision,
        fullness,
        closest.statement.text,
        inference,
        inference.truncated or caption.features.truncated,
        any(text.features.truncated for text in clip.texts),
    )


def _alone(caption: _Text | None) -> Comparison | None:
    if caption is None:
        return None
    statement, share = caption.statement, share_without_junk(caption.written)
    broken, verdicts = list(statement.suspect), Verdicts([], [], [], list(statement.claims), [], set(statement.terms))
    return Comparison(Parts(fluency=parts.fluency(statement, broken) * share), statement, verdicts, broken, share)
