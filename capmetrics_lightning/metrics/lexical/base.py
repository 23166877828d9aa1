"""What scorers over tokenized text share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.clips import Clips, read_clips
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.scoring.language_checks import reference_language
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.scorer import Scorer
from capmetrics_lightning.text.cleaning import Cleaning
from capmetrics_lightning.text.tokenizers.choice import AUTO, Tokenizer, TokenizerChoice, joint_name, shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import Language, tokenizer_objection
from capmetrics_lightning.text.tokenizers.word_hashes import Separator, hash_captions, hash_references


class TokenizedScorer(Scorer):
    """A metric with a ``tokenizer`` option, which shows in its signature."""

    _state_identity = ""

    def __init__(
        self,
        *,
        tokenizer: TokenizerChoice = AUTO,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        identity: str = "",
        **kwargs: Any,
    ) -> None:
        shared = shared_tokenizer(tokenizer)
        settings = {"tokenizer": shared.name, **(settings or {})}
        super().__init__(
            name=name, settings=settings, identity=shared.lasting_identity + self._state_identity + identity, **kwargs
        )
        self.tokenizer = shared

    def objection_to(self, language: Language) -> str:
        return super().objection_to(language) or tokenizer_objection(self.tokenizer.name, language)

    def with_defaults(self, cleaning: Cleaning, tokenizer: TokenizerChoice | None = None) -> Any:
        option = self.option_parameters().get("tokenizer")
        if tokenizer is None or option is None or self.tokenizer.name != option.default:
            return super().with_defaults(cleaning)
        other = self._copy_saved_as(tokenizer=tokenizer)
        other.tokenizer = shared_tokenizer(tokenizer)
        other.settings = self.settings | {"tokenizer": other.tokenizer.name}
        return other.with_defaults(cleaning)

    @property
    def _depends_on_language(self) -> bool:
        return True

    def _language_objection(self, marks: Sequence[int], *, splits_by_references: bool = False) -> str:
        return super()._language_objection(marks, splits_by_references=self.tokenizer.name == AUTO)

    def _with_tokenizer(self, batch: Batch) -> tuple[Batch, Tokenizer]:
        """Return the batch's one tokenizer. If its clips need several, their text is tokenized here."""
        tokenizers = self.tokenizer.for_clips(batch.references)
        if len(set(tokenizers)) == 1:
            return batch, tokenizers[0]
        captions = [tokenizer([text])[0] for tokenizer, text in zip(tokenizers, batch.captions, strict=True)]
        clips = [ClipReferences(tokenizer(clip)) for tokenizer, clip in zip(tokenizers, batch.references, strict=True)]
        return replace(batch, captions=captions, references=clips), shared_tokenizer("none")

    def _tokenizer_name(self, records: Records) -> str:
        """Name what ``"auto"`` has stood for. Without references that would change from run to run."""
        if not (self.needs_references and len(records)):
            return self.tokenizer.name
        return joint_name(self.tokenizer.for_language(reference_language(marks)) for marks in set(records.marks))

    def _signature(self, records: Records) -> dict[str, Any]:
        signature = super()._signature(records)
        signature["metrics"][self.name]["tokenizer"] = self._tokenizer_name(records)
        return signature


class CountingScorer(TokenizedScorer):
    """A metric that counts on word hashes in host memory, as each batch arrives. No reference enters its state."""

    word_separator: ClassVar[Separator] = None

    @abstractmethod
    def _count(self, candidates: Rows, references: Clips) -> Floats | Int64s:
        """Return the statistics of each clip's one candidate, ``[samples, columns]``."""

    def measure(self, batch: Batch) -> Measured:
        batch, tokenizer = self._with_tokenizer(batch)
        hashed = hash_captions(tuple(batch.captions), tokenizer)
        candidates = Rows.from_bytes(hashed[self.word_separator is not None])
        clips = Rows.from_bytes(hash_references(batch.references, tokenizer, self.word_separator))
        statistics = self._count(candidates, read_clips(clips))
        return Measured(self._array(statistics), empty=[not words for words in hashed[0]])
