"""Consensus selection (Devlin et al., 2015), of which minimum-Bayes-risk decoding is a special case."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeAlias, overload

import numpy as np
import torch
from torch import Tensor, nn

from capmetrics_lightning.analysis import consensus_pairs as pairs
from capmetrics_lightning.analysis.consensus_input import Candidates, read_texts, read_tokens
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.kernels.rows import Floats, Rows, bounds_of
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.chance import AboveChanceMetric
from capmetrics_lightning.metrics.counting import BLEU, CIDErD, CIDErPlain, CIDErR
from capmetrics_lightning.metrics.lexical.frequencies import host_table, table_objection
from capmetrics_lightning.rewards.base import Reward
from capmetrics_lightning.scoring.registry import choose_key, make_metrics
from capmetrics_lightning.support.function_names import identify
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.transfer import CPU
from capmetrics_lightning.support.warning_types import InputWarning, warn, warning_once
from capmetrics_lightning.text.cleaning import Cleaning
from capmetrics_lightning.text.tokenizers.choice import joint_name, shared_tokenizer
from capmetrics_lightning.text.tokenizers.language import Language, clip_languages, common_objection
from capmetrics_lightning.text.tokenizers.word_hashes import hash_sentences

Similarity: TypeAlias = CaptionMetric | Callable[[str, str], float]
SpecialIds: TypeAlias = int | Sequence[int] | None

# Sums that are equal on paper may differ in their last bits.
_TIE_TOLERANCE = 1e-12
# So many tell whether the document frequencies fit the candidates.
_CANDIDATES_CHECKED = 2**12


@dataclass(frozen=True)
class Consensus:
    """The choice for each clip.

    Attributes:
        indices: Its position among the clip's candidates, int64 ``[clips]``.
        captions: The chosen candidates as they were given: text, or rows of token ids.
        scores: For each clip, the summed similarity of each of its candidates. A distance is negated.
        signature: The metric's settings, the key and ``m``.
    """

    indices: Tensor
    captions: list[Any]
    scores: list[Tensor]
    signature: dict[str, Any]


@overload
def select_consensus(
    candidates: Sequence[Any] | Tensor,
    metric: str | Similarity = ...,
    *,
    m: int | None = ...,
    key: str | None = ...,
    eos_id: SpecialIds = ...,
    bos_id: SpecialIds = ...,
    pad_id: int | None = ...,
) -> Consensus: ...


@overload
def select_consensus(
    candidates: Sequence[Any] | Tensor,
    metric: str | Similarity = ...,
    *,
    m: Sequence[int | None],
    key: str | None = ...,
    eos_id: SpecialIds = ...,
    bos_id: SpecialIds = ...,
    pad_id: int | None = ...,
) -> dict[int | None, Consensus]: ...


@fork_safe()
@warning_once()
def select_consensus(
    candidates: Sequence[Any] | Tensor,
    metric: str | Similarity = "cider_d",
    *,
    m: int | Sequence[int | None] | None = None,
    key: str | None = None,
    eos_id: SpecialIds = None,
    bos_id: SpecialIds = None,
    pad_id: int | None = None,
) -> Consensus | dict[int | None, Consensus]:
    """Pick, for each clip, the candidate with the highest summed similarity to its ``m`` most similar fellows.

    A candidate is scored as the caption, with each other member of its pool in turn as the only reference. It is never
    compared with itself, but its copies are other members, so a caption that was sampled often gains by it. Sums within
    a relative 1e-12 of the best are tied, and the first of them wins. A clip's choice does not depend on other clips.

    Args:
        candidates: For each clip, a list of any number of captions. With ``eos_id``, token ids: a tensor
            ``[clips, candidates, length]``, one ``[candidates, length]`` a clip, or nested lists.
        metric: A registry name, a metric, or a function of a caption and a reference that is higher for more similar
            ones, unless its attribute ``higher_is_better`` is False. CIDEr needs fixed document frequencies: by name it
            has those of COCO, ``"coco-val"``, and ``CIDErD(frequencies=...)`` takes others. ``CIDErD`` and ``BLEU``
            score all pairs in compiled code, and only they take token ids.
        m: How many of the most similar members count. None, or more than a clip has, counts all: minimum-Bayes-risk
            decoding. A list gives a dict with the result for each, from one pass over the similarities.
        key: Which score of a metric that has several, such as ``"bleu_4"``.
        eos_id: The end id, or several. A row ends before the first, and the results are on the tokens' device.
        bos_id: A start id, which is dropped where a row begins with it. Several, in order, if rows begin with more.
        pad_id: An id that is dropped wherever it stands.

    Example:
        >>> pools = [["a cat", "a dog runs", "the dog runs", "a dog runs fast"], ["two birds sing"]]
        >>> select_consensus(pools, "bleu", key="bleu_2").captions
        ['a dog runs', 'two birds sing']
    """
    counts = _counts(m)
    similarity, key = _similarity(metric, key)
    if eos_id is None and (bos_id is not None or pad_id is not None):
        raise ValueError("bos_id and pad_id are for token ids, which need eos_id as well.")
    if eos_id is not None:
        _check_takes_tokens(similarity)
    cleaning = similarity.cleaning if isinstance(similarity, CaptionMetric) else Cleaning(False)
    given = read_texts(candidates, cleaning) if eos_id is None else read_tokens(candidates, eos_id, bos_id, pad_id)
    settings = _settings(similarity, key, given)

    sums = _nearest_sums(_similarities(given, similarity, key), counts) if given.sizes else np.zeros((len(counts), 0))
    device = given.device or (similarity.device if isinstance(similarity, CaptionMetric) else CPU)
    results = {
        count: _consensus(given, scores, {**settings, "m": count}, device)
        for count, scores in zip(counts, sums, strict=True)
    }
    return results if isinstance(m, Sequence) else results[m]


def _counts(m: Any) -> list[int | None]:
    listed = list(m) if isinstance(m, Sequence) and not isinstance(m, str) else [m]
    if not listed:
        raise ValueError("m is an empty list. Give at least one value, or None for all other candidates.")
    return list(dict.fromkeys(None if value is None else whole_number("m", value, 1) for value in listed))


def _similarity(choice: Any, key: str | None) -> tuple[Similarity, str]:
    """Return the metric or function and its key, or say why it cannot compare two candidates."""
    if not isinstance(choice, str | CaptionMetric):
        if not callable(choice) or isinstance(choice, type | Reward | nn.Module):
            raise TypeError(
                "metric must be a registry name, an instance such as BLEU(), or a plain function of a caption and a "
                f"reference, not {choice!r:.80}. For a CIDErDReward, pass CIDErD(frequencies=reward.frequencies)."
            )
        if key is not None:
            raise ValueError(f"key={key!r} chooses among a metric's scores, and a function has one. Leave it out.")
        return choice, ""
    metric = make_metrics([choice])[0]
    if isinstance(choice, str) and isinstance(metric, CIDErD | CIDErPlain | CIDErR):
        metric = type(metric)(frequencies="coco-val")
    kind = type(metric).__name__
    if metric.needs_videos or metric.takes_events or not metric.needs_references or metric.higher_is_better is None:
        raise ValueError(
            f"{kind} does not tell how similar two captions are. Use a metric that compares a caption with references "
            "and needs no video, such as 'cider_d', 'bleu' or 'bertscore'."
        )
    if isinstance(metric, AboveChanceMetric):
        metric = metric.with_background(may_be_empty=True)
    if metric.depends_on_corpus:
        raise ValueError(
            f"With these settings {kind} depends on the captions that are scored together, so a clip's choice would "
            "change with its batch. Give it fixed frequencies or idf, as in "
            "CIDErD(frequencies=DocumentFrequencies.build(training_references))."
        )
    return metric, choose_key(metric, key, "similarity", choice)


def _check_takes_tokens(similarity: Similarity) -> None:
    if type(similarity) not in (BLEU, CIDErD):
        raise ValueError("Token ids can be compared by CIDErD and BLEU only. For any other similarity, decode them.")
    if isinstance(similarity, CIDErD) and similarity.settings["frequencies"] == "coco-val":
        raise ValueError(
            "COCO's document frequencies are of words, not of token ids. Pass CIDErD(frequencies=reward.frequencies), "
            "where reward is CIDErDReward.from_token_ids of the training references."
        )


def _settings(similarity: Similarity, key: str, given: Candidates) -> dict[str, Any]:
    if not isinstance(similarity, CaptionMetric):
        return {"metric": identify(similarity)[0]}
    return {**similarity.settings, **({"tokenizer": "token ids"} if isinstance(given.flat, Rows) else {}), "key": key}


def _consensus(given: Candidates, sums: Floats, signature: dict[str, Any], device: torch.device) -> Consensus:
    indices = [_first_best(sums[start:stop]) for start, stop in pairwise(bounds_of(given.sizes))]
    captions = [pool[index] for pool, index in zip(given.pools, indices, strict=True)]
    # MPS has no float64.
    scores = torch.as_tensor(sums, dtype=torch.float32 if device.type == "mps" else torch.float64, device=device)
    by_clip = list(scores.split(given.sizes))
    return Consensus(torch.tensor(indices, dtype=torch.int64, device=device), captions, by_clip, signature)


def _first_best(sums: Floats) -> int:
    best = sums.max()
    return int(np.argmax(sums >= best - _TIE_TOLERANCE * abs(best)))


def _nearest_sums(blocks: Iterator[Floats], counts: list[int | None]) -> Floats:
    """Return ``[counts, candidates]``: the sum of so many of each candidate's highest similarities."""
    descending = (np.sort(block)[:, ::-1] for block in blocks)
    return np.hstack([np.stack([block[:, :count].sum(1) for count in counts]) for block in descending])


def _similarities(given: Candidates, similarity: Any, key: str) -> Iterator[Floats]:
    """Return the blocks of all pools in turn. Higher is more similar."""
    flat, bounds = given.flat, list(pairwise(bounds_of(given.sizes).tolist()))
    # A subclass may score in another way, so it takes the general path.
    if isinstance(flat, list) and type(similarity) not in (BLEU, CIDErD):
        is_metric = isinstance(similarity, CaptionMetric)
        score = pairs.metric_scorer(similarity, key) if is_metric else pairs.function_scorer(similarity)
        is_distance = getattr(similarity, "higher_is_better", True) is False
        is_distance |= is_metric and key in similarity.lower_is_better
        blocks = pairs.scored_blocks([flat[start:stop] for start, stop in bounds], score)
        # Unlike a negation, a subtraction leaves no negative zeros.
        return (0 - block for block in blocks) if is_distance else blocks

    words, tokenizer = (flat, "none") if isinstance(flat, Rows) else _hash_words(flat, given.sizes, similarity)
    pools = (words.between(start, stop) for start, stop in bounds)
    if isinstance(similarity, BLEU):
        order = similarity.result_keys.index(key) + 1
        return (block for pool in pools for block in pairs.bleu_blocks(pool, order))
    total = sum(given.sizes)
    checked = words.select(np.arange(0, total, max(1, total // _CANDIDATES_CHECKED)))
    # A choice among a model's samples is no score, and must not end its training.
    if objection := table_objection(similarity.frequencies, tokenizer, checked.values):
        warn(InputWarning, objection)
    table = host_table(similarity.frequencies)
    return (block for pool in pools for block in pairs.cider_blocks(pool, table, similarity.sigma))


def _hash_words(texts: list[str], sizes: list[int], metric: BLEU | CIDErD) -> tuple[Rows, str]:
    """Return the words, and the name of their tokenizer. That follows each pool, as it does a clip's references."""
    if all(map(str.isascii, texts)):
        tokenizers = [metric.tokenizer.for_language(Language.ENGLISH)] * len(sizes)
    else:
        remaining = iter(texts)
        pools = [ClipReferences(islice(remaining, size)) for size in sizes]
        tokenizers = metric.tokenizer.for_clips(pools)
        if objection := common_objection(clip_languages(pools), metric.objection_to):
            warn(InputWarning, objection)
    tokenizer = tokenizers[0]
    if len(set(tokenizers)) > 1:
        texts = [text for own, pool in zip(tokenizers, pools, strict=True) for text in own(pool)]
        tokenizer = shared_tokenizer("none")
    numbers: dict[str, int] = {}
    rows = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
    return Rows.from_bytes(hash_sentences(tokenizer(list(numbers)))).select(rows), joint_name(tokenizers)
