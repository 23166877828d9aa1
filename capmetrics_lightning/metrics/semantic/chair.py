"""CHAIR: the objects that a caption invents, and those that it leaves out."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, get_args

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch, check_batch
from capmetrics_lightning.data.object_labels import LabelsChoice, labels_of, read_object_labels, read_synonyms
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.scoring.findings import Finding, FindingKinds
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.warning_types import InputWarning, warn
from capmetrics_lightning.text.parsing.object_mentions import (
    Dialect,
    MentionFinder,
    Phrase,
    beyond_published_scorers,
    phrase_of,
    plurals_of,
)
from capmetrics_lightning.text.tokenizers.word_hashes import content_hash

# The digest of the phrases and classes in the authors' synonyms.txt.
_AUTHORS_WORDS = "9f678049d5103488"
# Among fewer captions, none may name an object by chance.
_ENOUGH_CAPTIONS = 20


class CHAIR(CaptionMetric):
    """CHAIR (Rohrbach et al., 2018) with recall. All three scores are from 0 to 1.

    An object is true of a clip if ``objects`` lists it or a reference names it. ``chair_s`` is the share of captions
    that name any other object, and ``chair_i`` the share of such mentions among all mentions; less is better.
    ``chair_recall`` is the share of true objects that are named. Read them together, since saying less lowers both
    CHAIRs. A share of nothing is 0. Only listed words are seen, and "no dog" mentions a dog.

    Args:
        objects: The objects in each clip: a mapping from id to names, a JSON file of one, or COCO's instances file.
            With a plain list of names, the references alone say what is true.
        synonyms: The other words for each object: a mapping, a JSON file of one, or a text file with an object a line,
            as in ``dog, puppy, terrier``. With the authors' ``synonyms.txt``, scores are comparable with published
            ones. Other keys begin with ``chair_own_words``.
        dialect: How words lose their endings. ``"pattern"``, the default with the authors' list, is their scorer, which
            misses "bus" and "ties". ``"wordnet"`` is that of OPERA and lmms-eval, and needs NLTK's data. ``"plain"``,
            the default otherwise, knows plurals and names of any length.
        with_references: Whether the objects that references name are true as well.
        encoding: That of a file of objects or synonyms, if it is not UTF-8.
        name: Replaces ``chair`` in the keys.

    Example:
        >>> chair = CHAIR({"park": ["dog", "frisbee"]}, {"dog": ["puppy"], "cat": []}, with_references=False)
        >>> chair.evaluate(["Two puppies chase a cat."], ids=["park"]).corpus
        {'chair_own_words_s': 1.0, 'chair_own_words_i': 0.5, 'chair_own_words_recall': 0.5}
    """

    registry_name = "chair"
    requirements = Requirements(from_user="Name the objects: --set chair.objects=FILE, chair.synonyms=FILE or both.")
    english_only = True
    finding_kinds: ClassVar[FindingKinds] = {"unsupported": ("object",), "missed": ("object",)}

    def __init__(
        self,
        objects: LabelsChoice | Sequence[str] | None = None,
        synonyms: LabelsChoice | None = None,
        *,
        dialect: Dialect | None = None,
        with_references: bool = True,
        encoding: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        true_or_false("with_references", with_references)
        if dialect not in (None, *get_args(Dialect)):
            raise ValueError(f"dialect must be one of {get_args(Dialect)}, not {dialect!r}.")
        if isinstance(objects, str | os.PathLike | Mapping):
            labels = read_object_labels(objects, encoding)
            names = {one for found in labels.values() for one in found}
        else:
            labels, names = None, set(objects or ())
        if labels is None and not with_references:
            raise ValueError("Without references, CHAIR needs the objects of each clip: objects={id: [names]}.")
        classes, class_of_name = _classes({} if synonyms is None else read_synonyms(synonyms, encoding), names)
        words = _digest(classes)
        dialect = dialect or ("pattern" if words == _AUTHORS_WORDS else "plain")
        if words != _AUTHORS_WORDS and dialect != "plain" and (lost := beyond_published_scorers(classes)):
            warn(InputWarning, f"CHAIR's dialect {dialect!r} never finds {some(lost)}. 'plain' does.")
        settings = {"words": words, "dialect": dialect, "with_references": with_references}
        self._objects = None
        if labels is not None:
            self._objects = {clip: sorted({class_of_name[one] for one in found}) for clip, found in labels.items()}
            settings["objects"] = _digest(self._objects)
        stand_ins = [] if words == _AUTHORS_WORDS and dialect != "plain" else ["own_words"]
        super().__init__(name=name_with_stand_ins(name, self.registry_name, stand_ins), settings=settings, **kwargs)
        self.needs_references = with_references
        self._mentions = MentionFinder(classes, dialect)

    @property
    def result_keys(self) -> tuple[str, ...]:
        return f"{self.name}_s", f"{self.name}_i", f"{self.name}_recall"

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        return self.result_keys[:2]

    def measure(self, batch: Batch) -> Measured:
        nothing: list[Sequence[str]] = [()] * len(batch.captions)
        listed = nothing if self._objects is None else labels_of(self._objects, batch.ids, "CHAIR")
        # A reward brings a clip's references once for each of its samples.
        named = {text: self._mentions(text) for text in set().union(*batch.references)}
        rows, findings = [], []
        for caption, objects, references in zip(batch.captions, listed, batch.references or nothing, strict=True):
            true, mentions = set(objects).union(*map(named.__getitem__, references)), self._mentions(caption)
            invented, missed = [mention for mention in mentions if mention not in true], true.difference(mentions)
            rows.append([bool(invented), len(invented), len(true) - len(missed), 1, len(mentions), len(true)])
            verdicts = {"supported": true.intersection(mentions), "unsupported": set(invented), "missed": missed}
            findings.append([_finding(verdict, name) for verdict, names in verdicts.items() for name in sorted(names)])
        details = [f"invented: {_listing(own, 'unsupported')}; missed: {_listing(own, 'missed')}" for own in findings]
        return Measured(torch.tensor(rows, dtype=torch.float64, device="cpu"), details=details, findings=findings)

    @staticmethod
    def reduce(totals: Tensor, count: int) -> Tensor:
        return totals[..., :3] / totals[..., 3:].clamp(min=1)

    def _checked(self, preds: Any, target: Any, ids: Any) -> Batch:
        if target is None and self.needs_references and self._objects is not None:
            return check_batch(preds, None, ids, metric="CHAIR", needs_references=False)
        return super()._checked(preds, target, ids)

    def _review(self, records: Records, statistics: Tensor) -> None:
        # A sample without references has no digest.
        if self.needs_references and not all(records.reference_digests):
            self._withhold(
                "It got no references, so the objects that only they name would count as invented. Pass them, or "
                "with_references=False if objects= is complete."
            )
        if len(records) >= _ENOUGH_CAPTIONS and not statistics[:, 4].any():
            self._withhold(
                "No caption names an object that CHAIR knows, so none could invent one. Check objects= and synonyms=."
            )


def _classes(synonyms: Mapping[str, Sequence[str]], names: Collection[str]) -> tuple[dict[Phrase, str], dict[str, str]]:
    """Return the class of each phrase and of each name. A name that is no known word or plural is a new class."""
    classes: dict[Phrase, str] = {}
    for head, others in synonyms.items():
        name = " ".join(_phrase(head))
        for word in (head, *others):
            if classes.setdefault(_phrase(word), name) != name:
                raise ValueError(f"synonyms has {word!r} under both {classes[_phrase(word)]!r} and {name!r}. Keep one.")
    plurals = {plural: name for phrase, name in classes.items() for plural in plurals_of(phrase)}
    phrases = {name: _phrase(name) for name in names}
    new = set(phrases.values()).difference(classes, plurals)
    plurals = {**{plural: " ".join(phrase) for phrase in sorted(new) for plural in plurals_of(phrase)}, **plurals}
    classes |= {phrase: " ".join(phrase) for phrase in new.difference(plurals)}
    if not classes:
        raise ValueError(
            "CHAIR needs the objects to look for. Pass objects={id: [names]}, or synonyms= with the words for each "
            "object. Published scores use data/synonyms.txt of github.com/LisaAnne/Hallucination."
        )
    return classes, {name: classes.get(phrase) or plurals[phrase] for name, phrase in phrases.items()}


def _phrase(name: Any) -> Phrase:
    if not (isinstance(name, str) and any(map(str.isalpha, name))):
        raise ValueError(f"CHAIR looks for objects by their names, such as 'dog', and {name!r:.80} is none.")
    return phrase_of(name)


def _digest(table: Mapping[Any, Any]) -> str:
    return content_hash(ascii(sorted(table.items())).encode()).hex()


def _finding(verdict: str, name: str) -> Finding:
    return Finding(verdict, "", name) if verdict == "supported" else Finding(verdict, "object", name, words=(name,))


def _listing(findings: Sequence[Finding], verdict: str) -> str:
    return ", ".join(one.text for one in findings if one.verdict == verdict) or "none"
