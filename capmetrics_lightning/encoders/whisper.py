"""Sound in, the lines that are spoken out, with their times. What Whisper makes up over other sounds is dropped."""

import inspect
import json
import math
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.transcripts import spoken_part
from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.base import Encoder
from capmetrics_lightning.encoders.feature_store import FeatureFile
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, integers
from capmetrics_lightning.video.clips import FileClip
from capmetrics_lightning.video.sound import SAMPLE_RATE, Samples, Sound

# Raise it whenever the same file and model start to give another transcript.
_VERSION = 1
_CACHE_BYTES = 2**29
_REMEDY = "speech_model must be a Whisper model, such as openai/whisper-base."
_TICK_SECONDS = 0.02
_SHORTEST_SECONDS = 0.3
# 60 dB below full scale.
_SILENCE = 1e-3
# Smaller jumps in a file's clock come from the rounding of its times.
_SHORTEST_GAP_SECONDS = 0.05
# Of the probability that there is speech, times that of its likeliest language.
_LEAST_SPEECH = 0.4
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4
# A line that comes so often in a window is a loop.
_LOOP = 3
# Ordinary speech is about twice as fast.
_SLOWEST_BYTES_A_SECOND, _PAUSE_SECONDS = 8, 1.5


class SpeechEncoder(Encoder):
    """Decodes greedily, one window at a time, so that a transcript depends on no other clip and no random number."""

    def __init__(self, model: PathLike, *, allow_untrained: bool, cache_dir: Path | None) -> None:
        source, self._cache_dir = pretrained.locate(model, "speech_model"), cache_dir
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=_CACHE_BYTES)

    def _load(self, source: str) -> SharedModel:
        label = pretrained.label_of(source)
        with pretrained.quiet_transformers("clip") as transformers:
            config = pretrained.require_type(transformers, source, "whisper", _REMEDY)
            tokenizer = pretrained.load_tokenizer(transformers, source)
            pretrained.check_tokenizer(tokenizer, config, label)
            extractor = transformers.WhisperFeatureExtractor.from_pretrained(source)
            model, missing = pretrained.load_model(transformers.WhisperForConditionalGeneration, source)
            model.generation_config = rules = transformers.GenerationConfig.from_pretrained(source)
        if not hasattr(rules, "no_timestamps_token_id"):
            raise ValueError(f"The model {label} gives no times. Save Whisper's generation_config.json with it.")
        # Speech may start anywhere in a window.
        rules.max_initial_timestamp_index = None
        settings = extractor.n_samples, _languages(rules)
        return SharedModel(model, label, repr(settings), missing, tokenizer=tokenizer, processor=extractor)

    def transcribe(self, clip: FileClip, device: torch.device) -> list[Event]:
        """Return the spoken lines, with times on the file's clock. A clip is transcribed once."""
        key = f"transcript {self.shared.checksum} {clip.key}"
        file = None if self._cache_dir is None else FeatureFile(self._cache_dir, key, "transcript", _VERSION)
        if (stored := self.shared.features.find(key, file)) is None:
            with self.shared.running_on(device), closing(clip.sound()) as sound:
                text = json.dumps(list(self._spoken_lines(sound, device)))
                stored = torch.tensor(list(text.encode()), dtype=torch.uint8, device=CPU)
            self.shared.features.put(key, stored, file)
        return [Event(*line) for line in json.loads(stored.numpy().tobytes())]

    def _spoken_lines(self, sound: Sound, device: torch.device) -> Iterator[Event]:
        """Yield the lines in order. Only one window of the sound is held."""
        size = self.shared.processor.n_samples
        for start, blocks in _stretches(sound, size):
            held = np.zeros(0, np.float32)
            while len(held := _fill_window(held, blocks, size)) >= _SHORTEST_SECONDS * SAMPLE_RATE:
                lines, done = self._transcribe_window(held[:size], device)
                yield from (Event(round(start + a, 2), round(start + b, 2), text) for a, b, text in lines)
                start, held = start + done / SAMPLE_RATE, held[done:]

    def _transcribe_window(self, samples: Samples, device: torch.device) -> tuple[list[Event], int]:
        """Return the lines of one window, and how many of its samples they deal with."""
        is_audible = np.abs(samples) >= _SILENCE
        # Whisper would let a line start with the silence before it.
        quiet = int(is_audible.argmax()) if is_audible.any() else len(samples)
        if quiet >= _SHORTEST_SECONDS * SAMPLE_RATE:
            return [], quiet
        tokens, log_probabilities = self._decode(samples, device)
        first_time, length = self.shared.model.generation_config.no_timestamps_token_id + 1, len(samples) / SAMPLE_RATE
        marks = [(at, (token - first_time) * _TICK_SECONDS) for at, token in enumerate(tokens) if token >= first_time]
        done = len(samples)
        if len(marks) % 2:
            # The window has cut a line, with which the next one starts.
            if done == self.shared.processor.n_samples and marks[-1][1] >= length / 4:
                done = min(done, round(marks[-1][1] * SAMPLE_RATE))
            else:
                marks.append((len(tokens), length))
        lines = []
        for (first, start), (last, end) in zip(marks[::2], marks[1::2], strict=False):
            words = slice(first + 1, last)
            text = spoken_part(self.shared.tokenizer.backend_tokenizer.decode(tokens[words]))
            is_sure = text and np.mean(log_probabilities[words]) >= _LEAST_LOG_PROBABILITY
            if is_sure and len(text.encode()) <= _MOST_COMPRESSION * len(zlib.compress(text.encode())):
                lines.append(_trim_times(Event(start, min(end, length), text), length))
        counts = Counter(line.caption for line in lines)
        return [line for line in lines if counts[line.caption] < _LOOP and line.start < length], done

    def _decode(self, samples: Samples, device: torch.device) -> tuple[list[int], list[float]]:
        """Return the tokens of a window and their log probabilities: none if Whisper hears no speech in it."""
        with CPU:
            spectrum = self.shared.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        model, rules = self.shared.model, self.shared.model.generation_config
        heard, languages = model.get_encoder()(spectrum.to(device)).last_hidden_state, _languages(rules)
        # transformers has renamed it.
        past_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        past = None

        # This waits for the device once a token. Whisper's own generate() waits more often.
        def step(tokens: list[int]) -> Tensor:
            nonlocal past
            ids = integers(tokens, device)[None]
            output = model(encoder_outputs=(heard,), decoder_input_ids=ids, use_cache=True, **{past_name: past})
            past = output[past_name]
            logits: Tensor = output.logits[0, -1].cpu()
            return logits

        logits = step([rules.decoder_start_token_id])
        # The token for "no speech" has two names, and one place.
        speech = 1 - logits.softmax(0)[rules.no_timestamps_token_id - 1]
        if speech * (logits[languages].softmax(0).max() if languages else 1) < _LEAST_SPEECH:
            return [], []
        if languages:
            logits = step([languages[int(logits[languages].argmax())], rules.task_to_id["transcribe"]])
        timing = import_extra("transformers", "clip").WhisperTimeStampLogitsProcessor(rules, begin_index=0)
        tokens: list[int] = []
        log_probabilities: list[float] = []
        while len(tokens) < model.config.max_target_positions // 2:
            # Unlike Whisper's own decoder, this one may write "[Music]". Forbidden that, it would make up words.
            logits[rules.eos_token_id + 1 : rules.no_timestamps_token_id] = -math.inf
            allowed = timing(integers(tokens, CPU)[None], logits[None])[0].log_softmax(0)
            if (token := int(allowed.argmax())) == rules.eos_token_id:
                break
            tokens.append(token)
            log_probabilities.append(float(allowed[token]))
            logits = step([token])
        return tokens, log_probabilities


def _languages(rules: Any) -> list[int]:
    return sorted(rules.lang_to_id.values()) if getattr(rules, "is_multilingual", False) else []


def _trim_times(line: Event, length: float) -> Event:
    """Whisper lets a line take in the music before it, or else all that is left of the window."""
    longest = _PAUSE_SECONDS + len(line.caption.encode()) / _SLOWEST_BYTES_A_SECOND
    if line.end > length - _SHORTEST_SECONDS:
        return line._replace(end=min(line.end, line.start + longest))
    return line._replace(start=max(line.start, line.end - longest))


def _stretches(sound: Sound, longest_gap: int) -> Iterator[tuple[float, Iterator[Samples]]]:
    """Yield the start and the blocks of each stretch of sound, in which short gaps are filled with silence."""
    block = next(sound, None)

    def blocks(clock: float) -> Iterator[Samples]:
        nonlocal block
        while block is not None and (gap := block[0] - clock) * SAMPLE_RATE < longest_gap:
            silence = round(gap * SAMPLE_RATE) if gap >= _SHORTEST_GAP_SECONDS else 0
            yield np.pad(block[1], (silence, 0))
            clock += (silence + len(block[1])) / SAMPLE_RATE
            block = next(sound, None)

    while block is not None:
        yield block[0], blocks(block[0])


def _fill_window(held: Samples, blocks: Iterator[Samples], size: int) -> Samples:
    parts, count = [held], len(held)
    while count < size and (block := next(blocks, None)) is not None:
        parts.append(block)
        count += len(block)
    return np.concatenate(parts)
