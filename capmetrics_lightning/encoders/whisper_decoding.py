"""Greedy decoding of several windows at once, with Whisper's rules for times applied on the device."""

import math
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.support.transfer import integers

# A window's tokens, and the log probability of each.
Decoded = tuple[list[int], list[float]]

# Of the probability that there is speech, times that of its likeliest language.
_LEAST_SPEECH = 0.4
_TOKENS_BETWEEN_WAITS = 16


def languages_of(rules: Any) -> list[int]:
    return sorted(rules.lang_to_id.values()) if getattr(rules, "is_multilingual", False) else []


def decode_windows(model: Any, spectra: Tensor) -> list[Decoded]:
    """Return each window's tokens: none if Whisper hears no speech in it."""
    rules, device, rows = model.generation_config, spectra.device, len(spectra)
    heard, past = model.get_encoder()(spectra).last_hidden_state, None

    def step(ids: Tensor) -> Tensor:
        nonlocal past
        output = model(encoder_outputs=(heard,), decoder_input_ids=ids, use_cache=True, past_key_values=past)
        past = output.past_key_values
        logits: Tensor = output.logits[:, -1].float()
        return logits

    logits = step(integers([[rules.decoder_start_token_id]] * rows, device))
    # The token for "no speech" has two names, and one place.
    speech = 1 - logits.softmax(1)[:, rules.no_timestamps_token_id - 1]
    if len(languages := integers(languages_of(rules), device)):
        sureness, likeliest = logits[:, languages].softmax(1).max(1)
        speech = speech * sureness
        logits = step(
            torch.stack([languages[likeliest], torch.full_like(likeliest, rules.task_to_id["transcribe"])], 1)
        )
    has_ended, tokens, scores = speech < _LEAST_SPEECH, languages.new_zeros(rows, 0), logits.new_zeros(rows, 0)
    for length in range(model.config.max_target_positions // 2):
        if (device.type == "cpu" or length % _TOKENS_BETWEEN_WAITS == 0) and has_ended.all():
            break
        logits = step(tokens[:, -1:]) if length else logits
        score, token = allowed_logits(logits, tokens, rules).log_softmax(1).max(1)
        token = token.masked_fill(has_ended, rules.eos_token_id)
        tokens, scores = torch.cat([tokens, token[:, None]], 1), torch.cat([scores, score[:, None]], 1)
        has_ended = token == rules.eos_token_id
    decoded = []
    for row, row_scores in zip(tokens.tolist(), scores.tolist(), strict=True):
        end = [*row, rules.eos_token_id].index(rules.eos_token_id)
        decoded.append((row[:end], row_scores[:end]))
    return decoded


def allowed_logits(logits: Tensor, tokens: Tensor, rules: Any) -> Tensor:
    """Rule out what may not follow the tokens so far. A line is a time, words, and a later time."""
    end, first_time = rules.eos_token_id, rules.no_timestamps_token_id + 1
    ids = torch.arange(logits.shape[1], device=logits.device)
    is_time = ids >= first_time
    if not tokens.shape[1]:
        ruled_out = ~is_time
    else:
        # Unlike Whisper's own decoder, this one may write "[Music]". Forbidden that, it would make up words.
        ruled_out = (ids > end) & ~is_time
        after_time = tokens[:, -1:] >= first_time
        opens_line = after_time & (tokens[:, -2:-1] >= first_time) if tokens.shape[1] > 1 else after_time
        closes_line = after_time & ~opens_line
        # The next line may start as the last one ends.
        earliest = tokens.amax(1, keepdim=True) + (~closes_line).long()
        ruled_out = ruled_out | (is_time & (opens_line | (ids < earliest))) | (closes_line & (ids < end))
    logits = logits.masked_fill(ruled_out, -math.inf)
    # Neighbouring times share their probability, so together they stand against the likeliest word.
    wants_time = logits[:, first_time:].logsumexp(1) > logits[:, :first_time].amax(1)
    return logits.masked_fill(wants_time[:, None] & ~is_time, -math.inf)
