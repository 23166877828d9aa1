"""The CIDEr-D reward of self-critical sequence training."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.kernels.diversity import self_similarity_diversity
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.kernels.ngrams import NgramIndex
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.kernels.tfidf import FrequencyTable, WeightedIndex
from capmetrics_lightning.metrics.base import Ids
from capmetrics_lightning.metrics.lexical.base import USUAL_ORDER
from capmetrics_lightning.metrics.lexical.cider import SCALE
from capmetrics_lightning.metrics.lexical.frequencies import (
    DocumentFrequencies,
    FrequenciesChoice,
    choose_frequencies,
    warn_of_foreign_table,
)
from capmetrics_lightning.rewards import index_file
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.samples import special_ids
from capmetrics_lightning.rewards.words import TextWords, TokenWords
from capmetrics_lightning.support.array_file import checksum, load_arrays, save_arrays
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import sample_name, some
from capmetrics_lightning.support.options import positive_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice, shared_tokenizer
from capmetrics_lightning.text.tokenizers.word_hashes import hash_sentences

_CPU = torch.device("cpu")


class CIDErDReward(Reward):
    """CIDEr-D against references that are indexed once, equal to the reward of self-critical.pytorch.

    The constructor is for text; ``from_token_ids`` is for token ids. The end of a caption counts as a word, which keeps
    a model from learning to stop at "with a", so the values differ from those of the ``CIDErD`` metric.

    Args:
        references: The training references of each id.
        frequencies: Where the idf comes from: by default these references, and never the batch. Otherwise a
            ``DocumentFrequencies``, its path or ``"coco-val"``.
        append_eos: Whether the end of a caption counts as a word.
        sigma: The width of the length penalty, in words.
        tokenizer: ``"ptb"``, ``"none"`` for text that is tokenized already, or a function of one caption.

    Example:
        >>> reward = CIDErDReward({"a": ["a man plays with a dog"], "b": ["two cats sleep"]})
        >>> reward([["a man plays with a dog", "a man plays with a"]], ["a"]).round(decimals=2)
        tensor([[10.0000,  7.1800]], dtype=torch.float64)
    """

    def __init__(
        self,
        references: Mapping[Any, Sequence[str]],
        *,
        frequencies: FrequenciesChoice | None = None,
        append_eos: bool = True,
        sigma: float = 6.0,
        tokenizer: TokenizerChoice = "ptb",
    ) -> None:
        self._build(references, TextWords(shared_tokenizer(tokenizer), bool(append_eos)), frequencies, sigma)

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
            pad_id: An id that is dropped wherever it stands. Padding after the end id needs no mention.
            frequencies: As for text. A table's words must be these ids in decimal.
            append_eos: Whether the end id counts as a word.
            sigma: The width of the length penalty, in tokens.
        """
        ends, starts = special_ids("eos_id", eos_id), special_ids("bos_id", bos_id, optional=True)
        words = TokenWords(ends, starts, special_ids("pad_id", pad_id, optional=True), bool(append_eos))
        reward = cls.__new__(cls)
        reward._build(references, words, frequencies, sigma)
        return reward

    @classmethod
    def load(cls, path: PathLike, *, tokenizer: TokenizerChoice | None = None) -> "CIDErDReward":
        """Map a saved index into memory, where the ranks of a machine share it.

        Args:
            path: A file that ``save`` wrote.
            tokenizer: Needed only if the reward was made with a function of yours.
        """
        arrays, stored = load_arrays(path, kind=index_file.KIND, version=index_file.VERSION)
        signature = stored["signature"]
        words: TextWords | TokenWords
        if "eos_ids" in signature:
            words = TokenWords(*(signature[name] for name in ("eos_ids", "bos_ids", "pad_ids", "append_eos")))
        else:
            name = signature["tokenizer"]
            # The name of a function has its module in it.
            chosen = None if tokenizer is None and "." in name else shared_tokenizer(tokenizer or name)
            if chosen is None or chosen.name != name:
                raise ValueError(f"{path} was indexed with the tokenizer {name!r}. Pass that as tokenizer=.")
            words = TextWords(chosen, signature["append_eos"])
        reward = cls.__new__(cls)
        weighted = index_file.from_tensors({name: torch.from_numpy(array) for name, array in arrays.items()})
        reward._hold(stored["ids"], words, weighted, signature)
        return reward

    def save(self, path: PathLike) -> None:
        """Write the index and the settings as a safetensors file, atomically."""
        arrays = {name: tensor.numpy() for name, tensor in index_file.to_tensors(self._indexes[_CPU]).items()}
        stored = {"signature": self.signature, "ids": list(self._clips)}
        save_arrays(path, arrays, kind=index_file.KIND, version=index_file.VERSION, settings=stored)

    @property
    def frequencies(self) -> DocumentFrequencies:
        """The table in use, to save or to give to another reward."""
        return DocumentFrequencies._of(self._indexes[_CPU].table, _table_tokenizer(self._words))

    @fork_safe()
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        names = check_ids(ids)
        rows, shape = self._words.samples(captions, names)
        numbers = list(map(self._clips.get, names))
        if None in numbers:
            raise ValueError(
                f"The reward has no references for {sample_name(numbers.index(None), names)}. It has "
                f"{len(self._clips)} ids, such as {some(list(self._clips), 3)}; build it from the training split."
            )
        device, weighted = self._place(captions, rows)
        clips = torch.tensor(numbers, dtype=torch.int64, device=weighted.device).repeat_interleave(shape[1])
        similarity = weighted.similarity(rows.to(weighted.device), clips, clipped=True, sigma=self.signature["sigma"])
        return _deliver(SCALE * similarity.view(shape), device)

    @fork_safe()
    def diversity(self, captions: Captions) -> Tensor:
        """Return the self-CIDEr (Wang and Chan, 2019) of each clip's samples: ``[B]``, from 0 (all alike) to 1.

        It is one value for all samples of a clip, so add it to the advantages: a baseline would cancel it.
        """
        rows, shape = self._words.samples(captions, None)
        if shape[1] < 2:
            raise ValueError(f"Diversity needs at least two samples a clip, not {shape[1]}.")
        device, weighted = self._place(captions, rows)
        return _deliver(
            self_similarity_diversity(rows.to(weighted.device), shape[1], weighted.table, USUAL_ORDER), device
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_indexes": {_CPU: self._indexes[_CPU]}}

    @fork_safe()
    def _build(
        self, references: Any, words: TextWords | TokenWords, frequencies: FrequenciesChoice | None, sigma: float
    ) -> None:
        sigma = positive_number("sigma", sigma)
        given, label = choose_frequencies("corpus" if frequencies is None else frequencies, _table_tokenizer(words))
        counts, rows = words.references(references)
        if len(counts) < (2 if given is None else 1):
            raise ValueError(
                f"References of {len(counts)} clips give no document frequencies, and every reward would be 0. "
                "Pass those of the whole training split, or frequencies=."
            )
        layout = ReferenceLayout.of(rows.lengths, torch.tensor(list(counts.values()), device=_CPU))
        fingerprint = checksum({"words": rows.values.numpy(), "lengths": rows.lengths.numpy()}, counts)
        index = NgramIndex.of(rows, layout, USUAL_ORDER)
        table = None if given is None else given._on(_CPU)
        if table is not None:
            _check_table(table, rows, words)
        signature = {**words.settings, "sigma": sigma, "frequencies": label, "references": fingerprint}
        self._hold(list(counts), words, WeightedIndex.build(index, table), signature)

    def _hold(
        self, ids: list[str], words: TextWords | TokenWords, weighted: WeightedIndex, signature: dict[str, Any]
    ) -> None:
        super().__init__("cider_d", signature)
        self.takes_tokens = isinstance(words, TokenWords)
        self._clips = {name: number for number, name in enumerate(ids)}
        self._words = words
        self._indexes = {_CPU: weighted}

    def _place(self, captions: Captions, rows: Ragged) -> tuple[torch.device, WeightedIndex]:
        """Return where the result belongs, and the index on the device that works it out."""
        device = rows.device if isinstance(captions, Tensor) else self.device
        work_device = _CPU if device.type == "mps" else device
        if work_device not in self._indexes:
            tensors = index_file.to_tensors(self._indexes[_CPU])
            self._indexes[work_device] = index_file.from_tensors(
                {name: part.to(work_device) for name, part in tensors.items()}
            )
        return device, self._indexes[work_device]


def _deliver(values: Tensor, device: torch.device) -> Tensor:
    return values.float().to(device) if device.type == "mps" else values


def _table_tokenizer(words: TextWords | TokenWords) -> str:
    return words.tokenizer.name if isinstance(words, TextWords) else "none"


def _check_table(table: FrequencyTable, references: Ragged, words: TextWords | TokenWords) -> None:
    end = Ragged.from_bytes(hash_sentences([words.end_word]), _CPU).values
    if (
        not warn_of_foreign_table(table, references.values)
        and words.append_eos
        and not len(table.directory.find(end)[0])
    ):
        warnings.warn(
            f"The document frequencies lack the end word {words.end_word!r}, so merely ending earns the weight of a "
            "rare word. Pass append_eos=False, or count them with DocumentFrequencies.build(..., append_eos=True).",
            stacklevel=2,
        )
