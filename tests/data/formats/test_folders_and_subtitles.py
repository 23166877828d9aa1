import json

import pytest

from capmetrics_lightning import EventReferences, References, load_predictions

SRT = "1\r\n00:00:01,500 --> 00:01:03,000\r\n<i>A dog</i>\r\nruns.\r\n\r\n"
SRT += "2\r\n01:00:00,000 --> 01:00:02,000\r\nIt naps.\r\n"
VTT = (
    "\ufeffWEBVTT\nKind: captions\n\nfirst\n00:01.500 --> 01:03.000 align:start\n<v Ann>A dog\nruns.\n\n"
    "NOTE check this\n\nsecond\n01:00:00.000 --> 01:00:02.000\nIt&#32;naps.\n"
)
CUES = [(1.5, 63, "A dog runs."), (3600, 3602, "It naps.")]


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
def test_cues_are_events(folder, text):
    path = folder({"a.srt": text, "b.srt": ""})
    assert load_predictions(path / "a.srt") == {"video": CUES}
    assert load_predictions(path) == {"a": CUES, "b": []}


def test_a_cue_that_cannot_be_read_is_not_dropped(folder):
    with pytest.raises(ValueError, match=r"a\.srt: Line 7, .* must be as"):
        EventReferences.load(folder({"a.srt": SRT.replace("01:00:02,000", "soon")}))


def test_a_cue_keeps_a_last_number_and_may_start_with_a_blank(folder):
    path = folder({"a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n \nIt was\n1999\n"})
    assert load_predictions(path) == {"a": [(1, 2, "It was 1999")]}


def test_a_list_in_a_clips_file(folder):
    assert References.load(folder({"a.txt": '[\n"A dog.",\n"A pup."\n]'}))["a"] == ("A dog.", "A pup.")


def test_a_range_beside_a_clips_own_id_makes_no_event(folder):
    path = folder({"file": "id,timestamp,caption\na,00:00-00:10,A dog.\nb,00:10-00:20,A cat.\n"}) / "file"
    assert load_predictions(path) == {"a": "A dog.", "b": "A cat."}


def test_a_file_for_each_clip(folder):
    path = folder({"a.txt": "A dog.\nA pup.\n\n", "x/b.1.txt": "A cat.", "._a.txt": b"\0\xff", "a.mp4": b"\0"})
    assert dict(References.load(path)) == {"a": ("A dog.", "A pup."), "x/b.1": ("A cat.",)}
    assert load_predictions(path) == {"a": "A dog.\nA pup.", "x/b.1": "A cat."}


def test_paragraphs_stay_one_reference(folder):
    text = "A dog runs. It naps.\n\nA cat comes. It leaves."
    assert References.load(folder({"a.txt": text}))["a"] == (text,)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "A dog runs. It naps.\nA cat comes. It leaves."}, "several references, or one text"),
        ({"a.txt": "It is a kitchen.\n\nA man cooks."}, "several references, or one text"),
        ({"a.txt": "A dog runs to a\nlake and swims."}, "several references, or one text"),
        ({"a.txt": "A dog.", "b.txt": b"caf\xe9 au"}, r"b\.txt: The file cannot be read"),
        ({"a.txt": "A dog.", "a.srt": SRT}, "mixes files"),
        ({"a.json": "{}"}, "has no file that ends in"),
    ],
)
def test_unclear_folders(folder, files, message):
    with pytest.raises(ValueError, match=message):
        References.load(folder(files))


@pytest.mark.parametrize(
    "text",
    [
        "id,start,end,caption\nvideo,0:01.5,01:03,A dog runs.\nvideo,1:00:00,3602s,It naps.\n",
        "id,timestamp,caption\nvideo,0:01.5-01:03,A dog runs.\nvideo,60:00-60:02,It naps.\n",
        json.dumps(
            {
                "video": [
                    {"timestamp": "00:01.5-01:03", "text": "A dog runs."},
                    {"timestamp": "60:00 - 60:02", "text": "It naps."},
                ]
            }
        ),
    ],
    ids=["csv", "range", "json"],
)
def test_clock_times_in_files(folder, text):
    assert load_predictions(folder({"file": text}) / "file") == {"video": CUES}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,start,end,caption\nv,00:00:00,00:12:00,a\nv,00:12:00,01:15:00,b\n", "taken minutes and seconds for hours"),
        ("{'a': ['x'], 'a': ['y']}", "not valid JSON"),
        ('{"columns": ["id", "caption"], "data": [["a", "x"], ["b"]]}', "Row 2 of 'data' has 1 cells"),
    ],
)
def test_what_would_be_misread_is_refused(folder, text, message):
    with pytest.raises(ValueError, match=message):
        References.load(folder({"file": text}) / "file")


def test_the_path_of_embedded_pixels_does_not_replace_an_id():
    rows = [{"id": at, "image": {"bytes": None, "path": f"{at}.png"}, "caption": "a dog"} for at in (1, 2)]
    assert list(References.load(rows)) == ["1", "2"]
