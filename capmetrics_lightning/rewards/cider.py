"""The CIDEr-D reward of self-critical sequence training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.kernels.diversity import self_similarity_diversity
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.padded_tfidf import TensorClips, TensorTable
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.kernels.tfidf import pair_cosines
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.metrics.lexical.frequencies import FrequenciesChoice
from capmetrics_lightning.rewards import index_file
from capmetrics_lightning.rewards.base import Captions
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.cider_base import IndexedReward, ReadReferences
from capmetrics_lightning.rewards.samples import check_tokens
from capmetrics_lightning.rewards.words import TextWords, TokenWords
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.warning_types import warns_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer

# The CPU has a compiled pass, and MPS has no float64.
_SCORED_ON_HOST = ("cpu", "mps")


class CIDErDReward(IndexedReward):
    """CIDEr-D against references that are indexed once, equal to the reward of self-critical.pytorch.

    The constructor is for text; ``from_token_ids`` is for token ids. The end of a caption counts as a word, which keeps
    a model from learning to stop at "with a", so the values differ from those of the ``CIDErD`` metric.

    Args:
        references: The training references of each id.
        frequencies: Where the idf comes from: by default these references, and never the batch. Otherwise a
            ``DocumentFrequencies``, its path or ``"coco-val"``.
        append_eos: Whether the end of a caption counts as a word.
        sigma: The width of the length penalty, in words.
        tokenizer: As for ``CIDErD``; by default it follows each clip's references.
        clean: True or a ``CaptionCleaner`` removes what wraps a whole caption, such as reasoning and an end token,
            and drops blank references. False scores the text as it is. A function of a string may clean too.

    Example:
        >>> reward = CIDErDReward({"a": ["a man plays with a dog"], "b": ["two cats sleep"]})
        >>> reward([["a man plays with a dog", "a man plays with a"]], ["a"]).round(decimals=2)
        tensor([[10.0000,  7.1800]], dtype=torch.float64)
    """

    _name = "cider_d"
    _has_seen_tokens = False

    def __init__(
        self,
        references: Mapping[Any, Sequence[str]],
        *,
        frequencies: FrequenciesChoice | None = None,
        append_eos: bool = True,
        sigma: float = 6.0,
        tokenizer: TokenizerChoice = "auto",
        clean: Clean = True,
    ) -> None:
        words = TextWords(shared_tokenizer(tokenizer), bool(append_eos), Cleaning(clean, for_reward=True))
        self._index(references, words, frequencies, sigma=positive_number("sigma", sigma))

    @classmethod
    def from_token_ids(
        cls,
        references: Mapping[Any, Any],
        eos_id: int | Sequence[int],
        *,
        bos_id: int | Sequence[int] | None = None,
        pad_id: int | None = None,
        frequencies: FrequenciesChoice | None = None,
        append_eos: bool = True,
        sigma: float = 6.0,
    ) -> "CIDErDReward":
        """Return a reward whose words are token ids. It scores ``[B, K, T]`` tensors on their own device.

        A row ends at its first ``eos_id``. A sample without one was cut off, and gets no credit for ending. References
        may come with or without it; where some have it, one that fills the longest row without it counts as cut off.

        Args:
            references: For each id, lists of token ids or a padded tensor. Rows without a word are padding.
            eos_id: The end id, or several that all count as the first.
            bos_id: A start id, which is dropped where a row begins with it. Several, in order, if rows begin with more.
                A start id that shows in the references or first samples must be named; ``[]`` says there is none.
            pad_id: An id that is dropped wherever it stands. Padding after the end id needs no mention.
            frequencies: As for text. A table's words must be these ids in decimal.
            append_eos: Whether the end id counts as a word.
            sigma: The width of the length penalty, in tokens.
        """
        words = TokenWords.of(eos_id, bos_id, pad_id, append_eos)
        return cls._indexed(references, words, frequencies, sigma=positive_number("sigma", sigma))

    @classmethod
    def load(cls, path: PathLike, *, tokenizer: TokenizerChoice | None = None, clean: Clean = None) -> "CIDErDReward":
        """Map a saved index into memory, where the ranks of a machine share it.

        Args:
            path: A file that ``save`` wrote.
            tokenizer: Needed only if the reward was made with a function of yours.
            clean: Needed only if it was made with a function or a ``CaptionCleaner`` of yours.
        """
        arrays, stored = load_arrays(path, kind=index_file.KIND, version=index_file.VERSION)
        signature = stored["signature"]
        if "eos_ids" not in signature:
            name = stored.get("tokenizer", signature["tokenizer"])
            # The name of a function has its module in it.
            chosen = None if tokenizer is None and "." in name else shared_tokenizer(tokenizer or name)
            if chosen is None or chosen.name not in (name, signature["tokenizer"]):
                raise ValueError(f"{path} was indexed with the tokenizer {name!r}. Pass that as tokenizer=.")
            tokenizer, clean = chosen.choice, signature.get("clean") != "none" if clean is None else clean
            if signature.get("clean") not in (None, Cleaning(clean).signature.get("clean", "none")):
                raise ValueError(f"{path} was made with clean={signature['clean']}. Pass that as clean=.")
        return cls._rebuild({"tokenizer": tokenizer, "clean": clean}, {"arrays": arrays, "index": stored})

    def save(self, path: PathLike) -> None:
        """Write the index and the settings as a safetensors file, atomically."""
        save_arrays(path, self._arrays(), kind=index_file.KIND, version=index_file.VERSION, settings=self._metadata())

    @eager
    @reward_call
    @warns_once
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        names = check_ids(ids)
        if self.takes_tokens and isinstance(captions, Tensor) and captions.device.type not in _SCORED_ON_HOST:
            check_tokens(captions, len(names))
            # Looking at the tokens means waiting for them, and what deserves a warning shows in the first batch.
            if not (self._has_seen_tokens or captions.is_meta):
                self._has_seen_tokens = True
                self._score_on_host(captions, names)
            clips, index = self._clip_numbers(names), self._index_on(captions.device)
            width = int(index.sizes[clips].max(initial=0))
            return self._score_padded(index, captions, upload(torch.from_numpy(clips), captions.device), width)
        return self._to_tensor(self._score_on_host(captions, names), captions)

    @eager
    def resolve_ids(self, ids: Ids, device: torch.device | str | None = None) -> Tensor:
        """Return the clips as ``score_resolved`` takes them, on a device to which the index is copied once.

        Args:
            ids: The ``B`` clips.
            device: Where the token ids will be; by default the reward's own.
        """
        clips = upload(torch.from_numpy(self._clip_numbers(check_ids(ids))), torch.device(device or self.device))
        self._index_on(clips.device)
        return clips

    def score_resolved(self, tokens: Tensor, clips: Tensor) -> Tensor:
        """Return the rewards of ``[B, K, T]`` token ids with tensor operations alone, for ``torch.compile``.

        It can be traced with ``fullgraph=True``. Outside a compiled step, calling the reward is faster.

        Args:
            tokens: As for calling the reward.
            clips: What ``resolve_ids`` gave for the device of ``tokens``, or any selection of it.
        """
        check_tokens(tokens, len(clips))
        if tokens.device not in self._indexes:
            raise ValueError(f"The clips must come from reward.resolve_ids(ids, '{tokens.device}').")
        index = self._indexes[tokens.device]
        return self._score_padded(index, tokens, clips, index.widest)

    @eager
    def diversity(self, captions: Captions) -> Tensor:
        """Return the self-CIDEr (Wang and Chan, 2019) of each clip's samples: ``[B]``, from 0 (all alike) to 1.

        It is one value for all samples of a clip, so add it to the advantages: a baseline would cancel it. It is worked
        out on the CPU, so it waits for token ids that are on a GPU.
        """
        rows, (_, size) = self._words.samples(captions, None)
        if size < 2:
            raise ValueError(f"Diversity needs at least two samples a clip, not {size}.")
        return self._to_tensor(self_similarity_diversity(rows, size, self._table), captions)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_indexes": {}, "_tables": {}}

    def __copy__(self) -> "CIDErDReward":
        # `with_references` may be called in every step, and must not upload the table each time.
        self._ensure_built()
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _set_index(self, *index: Any) -> None:
        super()._set_index(*index)
        self._indexes: dict[torch.device, TensorClips] = {}
        # Shared with the rewards that `with_references` makes.
        self._tables: dict[torch.device, TensorTable] = {}

    def _read_references(self, references: Any, words: TextWords | TokenWords) -> ReadReferences:
        # Those on devices are of the earlier references.
        self._indexes = {}
        return super()._read_references(references, words)

    def _score_on_host(self, captions: Captions, names: list[str]) -> Floats:
        rows, (_, size) = self._words.samples(captions, names)
        ngrams, clips, sigma = ngram_rows(rows, USUAL_ORDER), self._clip_numbers(names), self.signature["sigma"]
        rewards = SCALE * pair_cosines(ngrams, size, clips, self._references, self._table, sigma)[1]
        self._warn_if_cannot_rank(rewards, rows, clips)
        return rewards

    def _index_on(self, device: torch.device) -> TensorClips:
        if device not in self._indexes:
            # Lightning's sanity check may come first, and what it makes could not be used in training.
            with torch.inference_mode(False):
                if device not in self._tables:
                    self._tables[device] = TensorTable.of(self._table, device)
                self._indexes[device] = TensorClips.of(self._references, self._table, self._tables[device])
        return self._indexes[device]

    def _score_padded(self, index: TensorClips, tokens: Tensor, clips: Tensor, width: int) -> Tensor:
        if not isinstance(self._words, TokenWords):
            raise TypeError("This reward takes text. For token ids, use CIDErDReward.from_token_ids.")
        words, lengths = self._words.padded_samples(tokens)
        return SCALE * index.cosines(words, lengths, clips, width, self.signature["sigma"])
