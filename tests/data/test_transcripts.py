import json
import math

import pytest

from capmetrics_lightning.data.transcripts import Transcripts

LINES = [(1.0, 2.5, "Salt & pepper."), (61.0, 3723.25, "Stir it well")]
SRT = (
    "1\n00:00:01,000 --> 00:00:02,500\n<i>Salt &amp; pepper.</i>\n\n2\n00:00:03,000 --> 00:00:04,000\n♪ la la ♪\n\n"
    "3\n00:01:01,000 --> 01:02:03,250\n[sizzling] Stir it\nwell\n"
)
VTT = (
    "WEBVTT\n\nNOTE a remark\n\nfirst\n00:01.000 --> 00:02.500 align:start\n<v Cook>Salt &amp; pepper.\n\n"
    "01:01.000 --> 01:02:03.250\nStir<01:02.000><c> it well</c>"
)
# As YouTube writes them: each line stays on screen under the next, and a cue may start with a blank.
ROLLING = (
    "WEBVTT\n\n00:01.000 --> 00:02.500\n \nSalt & pepper.\n\n00:02.500 --> 00:02.510\nSalt & pepper.\n \n\n"
    "01:01.000 --> 01:02:03.250\nSalt & pepper.\nStir it well\n"
)
WHISPER = {"text": "all of it", "segments": [{"start": a, "end": b, "text": f" {text}"} for a, b, text in LINES]}


@pytest.mark.parametrize(
    "value", [LINES, LINES[::-1], WHISPER, {"chunks": [{"timestamp": (a, b), "text": text} for a, b, text in LINES]}]
)
def test_timed_lines_in_any_form(value, tmp_path):
    (tmp_path / "all.json").write_text(json.dumps({"7": value}))
    for source in ({7: value}, tmp_path / "all.json", lambda _: value):
        assert Transcripts(source).of("7") == LINES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [("srt", SRT), ("srt", SRT.replace("\n\n", "\n")), ("vtt", VTT), ("vtt", ROLLING), ("json", json.dumps(WHISPER))],
)
def test_a_folder_of_subtitles(tmp_path, suffix, text, encoding):
    (tmp_path / f"a.b.{suffix}").write_text(text, encoding=encoding, newline="\r\n")
    (tmp_path / "a.b.txt").write_text("The same without times.")
    (tmp_path / "mute.srt").touch()
    assert (Transcripts(tmp_path).of("a.b"), Transcripts(tmp_path).of("mute")) == (LINES, [])


def test_a_text_has_no_times():
    ((start, end, text),) = Transcripts({"a": "Stir it.\n(applause)"}).of("a")
    assert (math.isnan(start), math.isnan(end), text) == (True, True, "Stir it.")


def test_an_open_bracket_does_not_swallow_a_text():
    assert Transcripts({"a": "Stir it :( and then add salt."}).of("a")[0].caption == "Stir it :( and then add salt."


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ({"a": ""}, "b", "no entry for 'b'. Its ids are 'a'"),
        ({"a": ""}, None, "Pass ids="),
        ({"a": None}, "a", "transcript of 'a' must be a text"),
        ({"a": [{"words": "hello"}]}, "a", "transcript of 'a' must be a text"),
        ({"a": [("0:01", "0:02", "hello")]}, "a", "transcript of 'a' has the time '0:01'"),
    ],
)
def test_mistakes_name_the_clip(source, name, message):
    with pytest.raises(ValueError, match=message):
        Transcripts(source).of(name)


def test_mistakes_name_the_file(tmp_path):
    (tmp_path / "a.srt").write_text(SRT.replace("00:00:03,000", "three"))
    with pytest.raises(ValueError, match=r"a\.srt: Each subtitle needs a line with its times"):
        Transcripts(tmp_path)
    with pytest.raises(ValueError, match=r"a\.srt: transcripts must be .* a folder"):
        Transcripts(tmp_path / "a.srt")
