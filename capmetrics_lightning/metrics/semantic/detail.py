"""DetailScore: what a caption of any length invents, and what it misses."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences, References, as_references
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, SentenceFeatures
from capmetrics_lightning.encoders.text.entailment import Inference
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.metrics.chance import (
    AboveChanceMetric,
    Background,
    BackgroundClip,
    Stored,
    Vectors,
    choose_background,
    describe_background,
)
from capmetrics_lightning.metrics.remarks import with_remark
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.detail_chance import above_chance
from capmetrics_lightning.metrics.semantic.detail_findings import error_findings, explanation, lacking, line
from capmetrics_lightning.metrics.semantic.detail_matching import Comparison, EncodedClause, Matching
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.scoring.findings import ERROR_VERDICTS, KINDS, Finding, FindingKinds
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import CoverageWarning, warn
from capmetrics_lightning.text import commonplaces
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING
from capmetrics_lightning.text.junk import junk_remark, share_without_junk
from capmetrics_lightning.text.parsing.claims.checking import Cosine, Evidence
from capmetrics_lightning.text.parsing.claims.clauses import Clause, emptied_if_vague, read_clauses
from capmetrics_lightning.text.parsing.scene_graphs import pipeline

ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"

# It is part of the names of saved states. Raise `revision` when the scores change.
_DESIGN = 1
_DEFAULT_CLASSIFIER = {ENTAILMENT_MODEL, "ee01adb2febc6d9f"}
# It bounds the features held at once when a whole data set comes as one batch.
_SAMPLES_AT_ONCE = 64
# About 2,000 words. It bounds the cost of a runaway generation.
_MOST_CLAUSES = 256
_SAME_WORDS = Inference(1.0, 0.0, False)
# With less than this share of its match above chance, a supported statement is listed as generic.
_SPECIFIC = 0.25


class _Sample(NamedTuple):
    """``share_read`` is that of the caption's characters, and 1 unless it has too many clauses."""

    caption: list[Clause]
    references: list[list[Clause]]
    share_read: float
    share_without_junk: float
    key: str

    @property
    def is_empty(self) -> bool:
        return not any(clause.content for clause in self.caption)


class _Compared(NamedTuple):
    """``is_cut`` says that a clause did not fit a model's context."""

    stored: Stored
    explanation: str
    findings: Sequence[Finding]
    is_cut: bool


class DetailScore(AboveChanceMetric):
    """This library's own metric of English captions of any length, statement by statement. All keys run from 0 to 1.

    - ``detail_precision``: how much of the caption the references bear out.
    - ``detail_recall``: how much of the references the caption covers, beyond what it covers of other clips'.
    - ``detail``: the harmonic mean of the precision above chance and that recall, weighted 3 to 2. What the
      references of other clips bear out just as well earns nothing.
    - ``detail_contradicted``: the share of the caption's statements that a reference contradicts. Lower is better.
    - ``detail_order``: the share of pairs of covered events that are told in the references' order. It is NaN for a
      caption without such a pair.

    ``Report.findings`` and ``details`` mark each statement as supported, contradicted or unsupported, and list what
    is missed. A caption that says nothing scores 0, and so does one whose references say nothing. The corpus scores
    are means over the captions that have the score.

    Args:
        model: The sentence encoder, as for ``SentenceSimilarity``.
        entailment_model: A classifier of natural language inference, as a name on the Hugging Face hub or a folder.
        event_lists: A clip's references are the events of one description, in order, and not each a description.
        background: The references, by id, that tell what is chance. By default they are those of the scored clips,
            and in a reward those that it was made with.
        cache_bytes: The most main memory that features take. Where metrics share a model, the largest holds.
        spill_bytes: The most disk space, for each process, taken by references that do not fit in memory.
        batch_tokens: The most tokens that a model sees at once.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces the start of the keys. With other models than the default ones, they start with
            ``detail_custom``, since the thresholds were chosen for those.

    Raises:
        ImportError: transformers, spaCy or its pipeline ``en_core_web_sm`` is not installed.

    Example:
        >>> DetailScore().evaluate(["A dog barks. It runs off."], [["A dog runs away."]]).details  # doctest: +SKIP
    """

    registry_name = "detail"
    requirements = Requirements(
        extras=("semantic",), pipeline=pipeline.DEFAULT_MODEL, models=(SENTENCE_MODEL, ENTAILMENT_MODEL)
    )
    english_only = True
    finding_kinds: ClassVar[FindingKinds] = dict.fromkeys(ERROR_VERDICTS, KINDS)
    _how_to_fix_background = "Make it as MetricReward('detail', training_references), or give the metric background="

    def __init__(
        self,
        model: PathLike = SENTENCE_MODEL,
        *,
        entailment_model: PathLike = ENTAILMENT_MODEL,
        event_lists: bool = False,
        background: Mapping[Any, Sequence[str]] | PathLike | None = None,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        batch_tokens: int = 2048,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(event_lists, bool):
            raise TypeError(f"event_lists must be True or False, not {event_lists!r:.80}. Pass events as references.")
        models = ClaimModels(
            model, entailment_model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision
        )
        settings = {"design": _DESIGN, **models.settings, "event_lists": event_lists}
        if background is not None:
            background, settings["background"] = self._chosen_background(
                as_references(background) if background else None
            )
        super().__init__(name=name, settings=settings, **kwargs)
        self._background = background
        self._save_as(background=background)
        self._prepared_background: Background | None = None
        self._encoder, self._classifier, self._parser = models.encoder, models.classifier, models.parser
        self._event_lists = event_lists
        self._key = name_with_stand_ins(name, self.registry_name, models.stand_ins(_DEFAULT_CLASSIFIER))

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self._key, *(f"{self._key}_{part}" for part in ("precision", "recall", "contradicted", "order"))

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        return (f"{self._key}_contradicted",)

    def measure(self, batch: Batch) -> Measured:
        samples, compared = list[_Sample](), list[_Compared]()
        for start in with_progress(range(0, len(batch.captions), _SAMPLES_AT_ONCE), self.name):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            samples += map(self._read, batch.captions[part], batch.references[part])
            compared += self._compare(samples[part])
        stored, explanations, findings, did_not_fit = zip(*compared, strict=True)
        is_runaway = [sample.share_read < 1 for sample in samples]
        warn_of_truncation(self, did_not_fit)
        if any(is_runaway):
            warn(
                CoverageWarning,
                f"DetailScore reads the first {_MOST_CLAUSES} statements of a caption, and counts the rest as "
                "unsupported. report().counts['truncated'] counts the samples.",
            )
        return Measured(
            Ragged.from_rows([sample.row() for sample in stored]),
            empty=[not sample.caption for sample in samples],
            truncated=list(map(max, is_runaway, did_not_fit)),
            details=explanations,
            findings=findings,
        )

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        orders, defined = totals[..., -2:-1], totals[..., -1:]
        # Sums that are worked out by subtraction may leave a rounding error where no caption counts.
        return torch.cat([totals[..., :-2] / count, torch.where(defined > 0.5, orders / defined, torch.nan)], dim=-1)

    def _chosen_background(self, references: References | None, videos: Any = None) -> tuple[Any, str]:
        clips = (
            {_key(clip): list(clip) for clip in DEFAULT_CLEANING.references_by_id(references).values()}
            if references
            else {}
        )
        return {key: clips[key] for key in choose_background(clips)}, describe_background(clips)

    def _above_chance(self, records: Records, samples: list[Stored]) -> list[Sequence[float]]:
        background, rows = self._background_for(samples), list[Sequence[float]]()
        for position, (facts, arrays) in enumerate(samples):
            if "statements" not in arrays:
                rows.append([0.0] * 6)
                continue
            found = above_chance(arrays["statements"], arrays["references"], facts["recall"], background, facts["key"])
            order = [0.0, 0.0] if math.isnan(facts["order"]) else [facts["order"], 1.0]
            rows.append([found.score, facts["precision"], found.recall, facts["contradicted"], *order])
            generic = {row: text for row, text in facts["supported"] if found.shares[row] < _SPECIFIC}
            lines = (line("generic", text) for text in generic.values())
            records.details[position] = with_remark(records.details[position], *lines)
            if findings := records.findings[position]:
                records.findings[position] = [
                    one._replace(note="generic") if one.verdict == "supported" and one.position in generic else one
                    for one in findings
                ]
        return rows

    def _background_for(self, samples: list[Stored]) -> Background:
        def general() -> list[Vectors]:
            return self._reference_vectors([self._read_references([text]) for text in commonplaces.DESCRIPTIONS])

        if self._background is None:
            clips = (BackgroundClip(facts["key"], facts["key"], arrays["references"]) for facts, arrays in samples)
            return Background(clips, general)
        if self._prepared_background is None:
            vectors = self._reference_vectors(list(map(self._read_references, self._background.values())))
            self._prepared_background = Background(
                map(BackgroundClip, self._background, self._background, vectors), general
            )
        return self._prepared_background

    def _read(self, caption: str, references: Sequence[str]) -> _Sample:
        reading = read_clauses(caption, *self._parser)
        own, share_read = list(islice(reading, _MOST_CLAUSES)), 1.0
        if next(reading, None):
            share_read = sum(len(clause.written) for clause in own) / len(caption)
        theirs = self._read_references(references)
        own = list(emptied_if_vague(own, list(chain(*theirs))))
        return _Sample(own, theirs, share_read, share_without_junk(caption), _key(references))

    def _read_references(self, references: Sequence[str]) -> list[list[Clause]]:
        read = [[clause for clause in read_clauses(text, *self._parser) if clause.content] for text in references]
        return list(filter(None, [list(chain(*read))] if self._event_lists else read))

    def _reference_vectors(self, clips: list[list[list[Clause]]]) -> list[Vectors]:
        """Return a row for each clause of a clip's references: its unit vector, and its weight in recall."""
        features = self._features((clause for clip in clips for clause in chain(*clip)), lasting=True)
        rows = (
            [np.append(features[clause].vector.numpy(), 1 / len(one) / len(clip)) for one in clip for clause in one]
            for clip in clips
        )
        return [np.array(own, np.float32) for own in rows]

    def _compare(self, samples: list[_Sample]) -> Iterator[_Compared]:
        usable = {place: sample for place, sample in enumerate(samples) if sample.references and not sample.is_empty}
        theirs, cut = self._encode(chain(*(chain(*sample.references) for sample in usable.values())), lasting=True)
        own, own_cut = self._encode(chain(*(sample.caption for sample in usable.values())), lasting=False)
        matchings = {
            place: Matching([own[clause] for clause in caption], [[theirs[clause] for clause in r] for r in references])
            for place, (caption, references, *_) in usable.items()
        }
        asked = [pair for matching in matchings.values() for pair in matching.questions() if pair[0] != pair[1]]
        answers = dict(zip(asked, self._classifier.infer(asked, self.device), strict=True))
        cosine, cut = self._cosine(chain(own, theirs)), cut | own_cut
        # A clip whose caption is empty is part of the background all the same.
        reference_vectors = self._reference_vectors([sample.references for sample in samples])
        for place, sample in enumerate(samples):
            arrays = {"references": reference_vectors[place]}
            if place not in matchings:
                reason = "the caption says nothing" if sample.is_empty else "the references say nothing"
                findings = list(self._against_nothing(sample))
                yield _Compared(Stored({"key": sample.key}, arrays), reason, findings, False)
                continue
            inferences = [answers.get(pair, _SAME_WORDS) for pair in matchings[place].questions()]
            found = matchings[place].compare(inferences, cosine)
            # A pair that is too long for the classifier may be so through either side.
            in_pairs = (inference.truncated for inference in inferences)
            in_references = (clause in cut for clause in chain(*sample.references))
            is_cut = is_truncated(self, not cut.isdisjoint(sample.caption) or any(in_pairs), in_references)
            share = sample.share_read * sample.share_without_junk
            vectors = np.stack([own[clause].vector for clause in sample.caption])
            arrays["statements"] = np.column_stack([vectors, found.earned * share, found.credit])
            facts = {
                "key": sample.key,
                "precision": found.precision * share,
                "recall": found.recall,
                "contradicted": found.contradicted,
                "order": found.order,
                "supported": [(one.position, one.text) for one in found.findings if one.verdict == "supported"],
            }
            yield _Compared(Stored(facts, arrays), _explanation(sample, found), found.findings, is_cut)

    @staticmethod
    def _against_nothing(sample: _Sample) -> Iterator[Finding]:
        """Where one side says nothing, all of the other is an error. An empty caption must not look faultless."""
        theirs = {clause.written: clause for clause in chain(*sample.references)}.values()
        for verdict, clauses in (("unsupported", sample.caption), ("missed", theirs)):
            for position, clause in enumerate(clauses):
                errors = lacking(clause, np.zeros(len(clause.content)), Evidence([], lambda *_: 0.0))
                yield from error_findings(verdict, clause, "", errors, position)

    def _features(self, clauses: Iterable[Clause], lasting: bool) -> dict[Clause, SentenceFeatures]:
        distinct = list(dict.fromkeys(clauses))
        texts = [tuple(zip(clause.words, map(bool, clause.lemmas), strict=True)) for clause in distinct]
        return dict(zip(distinct, self._encoder.features(texts, self.device, lasting=lasting), strict=True))

    def _encode(self, clauses: Iterable[Clause], lasting: bool) -> tuple[dict[Clause, EncodedClause], set[Clause]]:
        features, encoded = self._features(clauses, lasting), {}
        for clause, (vector, parts, _) in features.items():
            words = parts.numpy().astype(np.float64)
            # A word that was cut off, or that the tokenizer drops, has a zero vector.
            lengths = np.linalg.norm(words, axis=1).clip(min=1e-12)
            encoded[clause] = EncodedClause(
                clause, vector.numpy().astype(np.float64), words / lengths[:, None], lengths
            )
        return encoded, {clause for clause, found in features.items() if found.truncated}

    def _cosine(self, clauses: Iterable[Clause]) -> Cosine:
        terms = sorted({term for clause in clauses for term in clause.statement.terms})
        features = self._encoder.sentences(terms, self.device, lasting=True)
        vectors = {term: found.vector.numpy() for term, found in zip(terms, features, strict=True)}
        return lambda first, second: float(vectors[first] @ vectors[second])


def _key(references: Sequence[str]) -> str:
    return str(ClipReferences(sorted(references)).digest)


def _explanation(sample: _Sample, found: Comparison) -> str:
    runaway = f"only the first {_MOST_CLAUSES} statements were read" if sample.share_read < 1 else ""
    return with_remark(explanation(found.findings), runaway, junk_remark(sample.share_without_junk))
