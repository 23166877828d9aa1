"""Checking the ``K`` samples of each clip, and laying them out clip by clip."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import as_list
from capmetrics_lightning.kernels.rows import Rows, bounds_of
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.support.warning_types import InputWarning, warn

Shape = tuple[int, int]
Decode = Callable[[Any], Sequence[str] | str]


def flat_texts(captions: Any, ids: list[str] | None) -> tuple[list[str], Shape]:
    """Return ``B`` lists of ``K`` captions as one list, and ``(B, K)``."""
    if isinstance(captions, Tensor):
        raise TypeError("This reward takes text and got a tensor. Decode it, or use CIDErDReward.from_token_ids.")
    texts, shape = _flatten(captions, ids)
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(
                f"The captions of {sample_name(position // shape[1], ids)} must be strings, not {text!r:.80}."
            )
    return texts, shape


def flat_tokens(tokens: Any, ids: list[str] | None) -> tuple[Rows, Shape]:
    """Return ``[B, K, T]`` token ids, or nested lists of any lengths, as one row a sample, and ``(B, K)``."""
    if isinstance(tokens, np.ndarray):
        tokens = torch.from_numpy(tokens)
    if not isinstance(tokens, Tensor):
        rows, shape = _flatten(tokens, ids)
        return token_rows(rows, lambda row: f"A caption of {sample_name(row // shape[1], ids)}"), shape
    check_tokens(tokens, None if ids is None else len(ids))
    clips, samples, length = tokens.shape
    values = tokens.cpu().numpy().astype(np.int64, order="C").ravel()
    return Rows(values, np.arange(clips * samples + 1) * length), (clips, samples)


def check_tokens(tokens: Tensor, clips: int | None) -> None:
    """Raise unless these are ``[B, K, T]`` token ids of so many clips."""
    if tokens.ndim != 3 or tokens.is_floating_point() or tokens.dtype == torch.bool:
        raise ValueError(
            f"Token ids must be integers of shape [clips, samples, length], not {tokens.dtype} of shape "
            f"{list(tokens.shape)}. Use tokens[:, None] for one sample a clip, or tokens.view(clips, samples, -1) "
            "if a clip's samples are adjacent."
        )
    _check_clips(len(tokens), clips)


def token_rows(rows: Sequence[Any], describe: Callable[[int], str]) -> Rows:
    """Join sequences of token ids on the CPU. ``describe`` names a row in an error."""
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    for position, row in enumerate(rows):
        if not isinstance(row, list | tuple) or not all(isinstance(token, int | np.integer) for token in row):
            raise TypeError(f"{describe(position)} must be a list of token ids, not {row!r:.80}.")
    return Rows(np.fromiter(chain.from_iterable(rows), np.int64), bounds_of(list(map(len, rows))))


def special_ids(option: str, ids: Any, *, optional: bool = False) -> list[int]:
    """Return one token id, or a sequence of them, as a list."""
    given = ids.tolist() if hasattr(ids, "tolist") else ids
    # torch.compile of torch 2.6 cannot trace a union of types.
    listed = [] if given is None else list(given) if isinstance(given, (list, tuple)) else [given]
    if not (listed or optional) or not all(isinstance(token, (int, np.integer)) for token in listed):
        raise TypeError(f"{option} must be a token id or a list of them, not {ids!r}. BERT's end id is sep_token_id.")
    return list(map(int, listed))


def decode_rows(decode: Decode, rows: list[list[int]]) -> list[str]:
    """Return a caption a row from a function of all rows, or from one that turns a single row into a string.

    A model may have more outputs than its tokenizer has tokens. Ids past the last that can be decoded are dropped.
    """
    try:
        return _decoded(decode, rows)
    except Exception:
        tokens = sorted({0, *chain.from_iterable(rows)}, reverse=True)
        last = next((token for token in tokens if _can_decode(decode, token)), None)
        if last in (None, tokens[0]):
            raise
    texts = _decoded(decode, [[token for token in row if token <= last] for row in rows])
    warn(
        InputWarning,
        f"decode= does not know the token id {tokens[0]}, so such ids are left out of the captions. If there are "
        "many, it is not this model's tokenizer.",
        topic="ids beyond the vocabulary",
    )
    return texts


def _can_decode(decode: Decode, token: int) -> bool:
    with suppress(Exception):
        return bool(_decoded(decode, [[token]]))
    return False


def _decoded(decode: Decode, rows: list[list[int]]) -> list[str]:
    try:
        texts = decode(rows)
    except Exception:
        # A function of one row takes each row for a token, and fails.
        texts = None
        with suppress(Exception):
            texts = decode(rows[0])
        if not isinstance(texts, str):
            raise
    texts = as_list(list(map(decode, rows)) if isinstance(texts, str) else texts, "What decode= returns", "caption")
    if len(texts) != len(rows):
        raise ValueError(f"decode= got {len(rows)} rows of token ids and returned {len(texts)} captions.")
    return texts


def decode_tokens(tokens: Any, decode: Decode) -> list[list[str]]:
    """Return ``B`` lists of ``K`` captions, from the user's function."""
    _, (clips, samples) = flat_tokens(tokens, None)
    groups = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    decoded = decode_rows(decode, [row for group in groups for row in group])
    return [decoded[clip * samples : (clip + 1) * samples] for clip in range(clips)]


def _flatten(captions: Any, ids: list[str] | None) -> tuple[list[Any], Shape]:
    groups = as_list(captions, "captions", "list of captions")
    _check_clips(len(groups), None if ids is None else len(ids))
    for position, group in enumerate(groups):
        if isinstance(group, str) or not hasattr(group, "__len__"):
            raise TypeError(
                f"{sample_name(position, ids)} must have a list of captions, not {group!r:.80}. "
                "For one caption a clip, pass [[caption] for caption in captions]."
            )
        if len(group) != len(groups[0]):
            raise ValueError(
                f"Every clip needs the same number of captions, but {sample_name(position, ids)} has {len(group)} "
                f"and the first has {len(groups[0])}."
            )
    return [caption for group in groups for caption in group], (len(groups), len(groups[0]) if groups else 0)


def _check_clips(clips: int, ids: int | None) -> None:
    if ids is not None and clips != ids:
        raise ValueError(f"There are captions for {clips} clips but {ids} ids. Pass one id a clip, not one a sample.")
