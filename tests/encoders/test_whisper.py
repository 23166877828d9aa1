"""Windows, times and what is dropped, with scripted tokens; and real Whisper on sounds that are not speech."""

import tracemalloc
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pytest
import torch

from capmetrics_lightning.encoders.whisper import SpeechEncoder
from capmetrics_lightning.encoders.whisper_decoding import allowed_logits
from capmetrics_lightning.video.inputs import check_video
from tests.support.sounds import RATE, music, noise, speech, tone, write_with_sound
from tests.support.text_models import require_model
from tests.support.tiny_whisper import END, FIRST_TIME, NO_TIMES, TINY_WHISPER, WORDS

CPU = torch.device("cpu")


def encoder(model=TINY_WHISPER):
    return SpeechEncoder(model, allow_untrained=False, cache_dir=None)


def scripted(monkeypatch, blocks, *windows, log_probability=-0.1):
    """Return the lines and the windows' seconds, if the model writes these times and words for each window."""
    replies, lengths = iter(windows), []

    def decode(self, windows, size, device):
        lengths.append(len(windows[0]) / RATE)
        parts = next(replies, "").split()
        tokens = [WORDS.index(part) if part in WORDS else FIRST_TIME + round(float(part) * 50) for part in parts]
        return [(tokens, [log_probability] * len(tokens))]

    monkeypatch.setattr(SpeechEncoder, "_decode", decode)
    sound = ((start, samples.astype(np.float32)) for start, samples in blocks)
    return encoder().transcribe([SimpleNamespace(key=uuid4(), sound=lambda: sound)], CPU)[0], lengths


def test_a_line_that_the_window_cuts_starts_the_next(monkeypatch):
    found = scripted(monkeypatch, [(5, tone(3))], "0 a man 1.2 1.2 the", "0 the dog 0.8 1 runs")
    assert found == ([(5, 6.2, "a man"), (6.2, 7, "the dog"), (7.2, 8, "runs")], [2, 1.8])


def test_gaps_and_silence_keep_the_time_and_are_not_decoded(monkeypatch):
    blocks = [(0, np.zeros(3 * RATE)), (3, tone(0.5)), (4, tone(0.5)), (3600, tone(1))]
    assert scripted(monkeypatch, blocks, "1 bread 1.5", "0 bike 1") == (
        [(4, 4.5, "bread"), (3600, 3601, "bike")],
        pytest.approx([1.5, 1], abs=1e-3),
    )


@pytest.mark.parametrize(
    ("tokens", "log_probability"),
    [
        ("0 [music] 1", -0.1),
        ("0 a man 1", -1.5),
        ("0 a man 0.2 0.2 a man 0.4 0.4 a man 0.6", -0.1),
        (f"0 {'guitar ' * 20} 1", -0.1),
        ("1.5 a man 2", -0.1),
    ],
    ids=["remark", "unsure", "loop of lines", "loop of words", "after the end"],
)
def test_what_is_made_up_is_dropped(monkeypatch, tokens, log_probability):
    assert scripted(monkeypatch, [(0, tone(1))], tokens, log_probability=log_probability)[0] == []


def test_memory_does_not_grow_with_the_length(monkeypatch, tmp_path):
    path = write_with_sound(tmp_path / "long.mkv", tone(90), [np.zeros((16, 16, 3), np.uint8)] * 30, codec="flac")
    model, lengths = encoder(), []
    monkeypatch.setattr(
        SpeechEncoder, "_decode", lambda _, windows, *rest: lengths.append(len(windows[0])) or [([], [])]
    )
    tracemalloc.start()
    model.transcribe([check_video(path)], CPU)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(lengths) == 90 * RATE
    # The whole sound takes 5.8 MB.
    assert peak < 1.5e6


def test_the_rules_for_times_are_those_of_transformers():
    from transformers import WhisperTimeStampLogitsProcessor

    rules, generator = encoder().shared.model.generation_config, torch.Generator().manual_seed(0)
    theirs, tokens = WhisperTimeStampLogitsProcessor(rules, begin_index=0), torch.zeros(200, 0, dtype=torch.long)
    for _ in range(9):
        logits = 4 * torch.randn(200, FIRST_TIME + 101, generator=generator)
        ours = allowed_logits(logits, tokens, rules)
        logits[:, END + 1 : NO_TIMES] = -torch.inf
        assert torch.equal(ours, theirs(tokens, logits))
        tokens = torch.cat([tokens, ours.argmax(1, keepdim=True)], 1)


def test_a_window_has_the_same_tokens_in_any_batch():
    windows = [sound.astype(np.float32) for sound in (tone(2), music(2, 3), noise(1, 0.3), tone(1, 900), music(2, 4))]
    alone = [encoder()._decode([window], 1, CPU)[0][0] for window in windows]
    assert len(set(map(tuple, alone))) > 1
    assert [tokens for tokens, _ in encoder()._decode(windows, 8, CPU)] == alone


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai/whisper-base", "openai/whisper-tiny"])
def test_real_whisper_hears_nothing_in_other_sounds(model, tmp_path):
    sounds = [np.zeros(5 * RATE), tone(6, 200), *(music(9 + 6 * seed, seed) for seed in range(2, 6))]
    sounds += [noise(7, level, 1) for level in (0.001, 0.02, 0.3)]
    clips = [check_video(write_with_sound(tmp_path / f"{at}.mp4", sound)) for at, sound in enumerate(sounds)]
    assert encoder(require_model(model)).transcribe(clips, CPU) == [[]] * len(clips)


@pytest.mark.slow
def test_real_whisper_tells_when_a_word_is_said(tmp_path):
    texts = {
        0: "The train leaves the station at seven in the morning.",
        27: "Please remember to bring a warm coat and an umbrella for the journey.",
        75: "We will have dinner at the hotel in the evening.",
    }
    sound = np.concatenate([noise(40, 0.003), 0.3 * music(42)])
    for start, text in texts.items():
        spoken = speech(text)
        sound[start * RATE : start * RATE + len(spoken)] += spoken
    clip = check_video(write_with_sound(tmp_path / "clip.mp4", sound, delay=4, rate=48000, layout="5.1"))
    (lines,) = encoder(require_model("openai/whisper-base")).transcribe([clip], CPU)
    for start, word in zip(texts, ("station", "umbrella", "hotel"), strict=True):
        (line,) = [line for line in lines if word in line.caption]
        assert (line.start, line.end) == pytest.approx((4 + start, 8 + start), abs=3), lines
