"""Sound in, the lines that are spoken out, with their times. What Whisper makes up over other sounds is dropped."""

import json
import zlib
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capmetrics_lightning.data.events import Event
from capmetrics_lightning.data.transcripts import spoken_part
from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.base import Encoder
from capmetrics_lightning.encoders.feature_store import FeatureFile
from capmetrics_lightning.encoders.isolation import plain_float32
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.encoders.whisper_decoding import Decoded, decode_windows, languages_of
from capmetrics_lightning.support.device_memory import if_it_fits
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import CPU, upload
from capmetrics_lightning.video.clips import FileClip
from capmetrics_lightning.video.errors import VideoError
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
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4
# A line that comes so often in a window is a loop.
_LOOP = 3
# Ordinary speech is about twice as fast.
_SLOWEST_BYTES_A_SECOND, _PAUSE_SECONDS = 8, 1.5
_WINDOWS_ON_AN_ACCELERATOR = 8

# Yields each window of a sound, is sent its tokens, and returns the spoken lines.
Listener = Generator[Samples, Decoded, list[Event]]


class SpeechEncoder(Encoder):
    """Decodes greedily in batches of one shape, so that a transcript depends on no other clip and no random number."""

    def __init__(
        self, model: PathLike, *, allow_untrained: bool, cache_dir: Path | None, precision: Precision = "float32"
    ) -> None:
        source, self._cache_dir = pretrained.locate(model, "speech_model"), cache_dir
        super().__init__(source, allow_untrained=allow_untrained, cache_bytes=_CACHE_BYTES, precision=precision)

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
        settings = extractor.n_samples, languages_of(rules)
        return SharedModel(model, label, repr(settings), missing, tokenizer=tokenizer, processor=extractor)

    def transcribe(self, clips: Sequence[FileClip], device: torch.device) -> list[list[Event] | VideoError]:
        """Return each clip's spoken lines, with times on the file's clock. A clip is transcribed once."""
        store = self.shared.features
        model = " ".join([self.shared.checksum, *self.precision_signature.values()])
        keys = [f"transcript {model} {clip.key}" for clip in clips]
        folder = self._cache_dir
        files = {key: None if folder is None else FeatureFile(folder, key, "transcript", _VERSION) for key in keys}
        found = {key: store.find(key, file) for key, file in files.items()}
        missing = {key: clip for key, clip in zip(keys, clips, strict=True) if found[key] is None}
        for key, lines in self._listen(missing, device):
            if isinstance(lines, VideoError):
                found[key] = lines
            else:
                found[key] = torch.tensor(list(json.dumps(lines).encode()), dtype=torch.uint8, device=CPU)
                store.put(key, found[key], files[key])
        return [
            stored
            if isinstance(stored, VideoError)
            else [Event(*line) for line in json.loads(stored.numpy().tobytes())]
            for stored in map(found.__getitem__, keys)
        ]

    def _listen(
        self, clips: dict[str, FileClip], device: torch.device
    ) -> Iterator[tuple[str, list[Event] | VideoError]]:
        """Yield each clip's lines as it ends. A batch has one window of each clip, since it decides the next."""
        size = 1 if device.type == "cpu" else _WINDOWS_ON_AN_ACCELERATOR
        with ExitStack() as stack:
            waiting = [(key, stack.enter_context(closing(self._listener(clip))), None) for key, clip in clips.items()]
            turns: deque[tuple[str, Listener, Any]] = deque(waiting)
            while turns:
                batch: list[tuple[str, Listener, Samples]] = []
                while turns and len(batch) < size:
                    key, listener, decoded = turns.popleft()
                    try:
                        batch.append((key, listener, listener.send(decoded)))
                    except StopIteration as end:
                        yield key, end.value
                    except VideoError as error:
                        yield key, error
                replies = self._decode([window for *_, window in batch], size, device) if batch else []
                turns.extendleft(
                    (key, listener, reply) for (key, listener, _), reply in zip(batch, replies, strict=True)
                )

    def _decode(self, windows: list[Samples], size: int, device: torch.device) -> list[Decoded]:
        with CPU, plain_float32(CPU):
            spectra = [self.shared.processor(one, sampling_rate=SAMPLE_RATE, return_tensors="pt") for one in windows]
            filled = torch.cat([spectra[row % len(windows)].input_features for row in range(size)])
        with self.shared.running_on(device) as model:
            batch = upload(filled, device)
            together = if_it_fits(lambda: decode_windows(model, batch)[: len(windows)])
            return together or [decode_windows(model, row[None])[0] for row in batch[: len(windows)]]

    def _listener(self, clip: FileClip) -> Listener:
        """Only one window of the sound is held."""
        size, spoken = self.shared.processor.n_samples, []
        with closing(clip.sound()) as sound:
            for start, blocks in _stretches(sound, size):
                held = np.zeros(0, np.float32)
                while len(held := _fill_window(held, blocks, size)) >= _SHORTEST_SECONDS * SAMPLE_RATE:
                    is_audible = np.abs(held[:size]) >= _SILENCE
                    # Whisper would let a line start with the silence before it.
                    done = int(is_audible.argmax()) if is_audible.any() else len(is_audible)
                    if done < _SHORTEST_SECONDS * SAMPLE_RATE:
                        lines, done = self._lines_of(held[:size], *(yield held[:size]))
                        spoken += [Event(round(start + a, 2), round(start + b, 2), text) for a, b, text in lines]
                    start, held = start + done / SAMPLE_RATE, held[done:]
        return spoken

    def _lines_of(self, samples: Samples, tokens: list[int], log_probabilities: list[float]) -> tuple[list[Event], int]:
        """Return the lines of one window, and how many of its samples they deal with."""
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
