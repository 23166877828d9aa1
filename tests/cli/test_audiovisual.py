import json
import os
from pathlib import Path

from capmetrics_lightning import Report, clear_caches
from capmetrics_lightning.encoders import video
from capmetrics_lightning.encoders.whisper import SpeechEncoder
from tests.support.sounds import music, write_with_sound
from tests.support.text_models import TINY_BERT
from tests.support.tiny_siglip import TINY_SIGLIP
from tests.support.tiny_whisper import TINY_WHISPER


def test_prepare_transcribes_and_score_takes_that_or_subtitles(run, monkeypatch):
    for folder in ("videos", "subtitles"):
        Path(folder).mkdir()
    write_with_sound(Path("videos/v.mp4"), music(5))
    Path("subtitles/v.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nlook, a cat\n")
    Path("captions.json").write_text(json.dumps({"v": "a dog runs"}))
    siglip, whisper, bert = map(os.fspath, (TINY_SIGLIP, TINY_WHISPER, TINY_BERT))
    flags = (
        f"-m audiovisual --feature-cache cache --clip-model {siglip} --set audiovisual.speech_model={whisper} "
        f"--set audiovisual.text_model={bert}"
    )
    run(f"prepare features videos {flags}")
    clear_caches()
    monkeypatch.delattr(SpeechEncoder, "_listener")
    monkeypatch.delattr(video, "prefetch")
    run(f"score captions.json --videos videos {flags} --save whisper.json")
    assert Report.load("whisper.json").corpus["audiovisual_speech"] > 0
    run(f"score captions.json --videos videos {flags} --set audiovisual.transcripts=subtitles --save own.json")
    assert (
        Report.load("own.json").details["v"]["audiovisual"] == 'heard at 1.00 s (1.00): "a dog runs" in "look, a cat"'
    )
