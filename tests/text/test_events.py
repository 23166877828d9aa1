"""Events in text. The expected values are worked out by hand."""

import json
import random
from pathlib import Path

import pytest

from capmetrics_lightning import CaptionCleaner, parse_events

FORMS = json.loads((Path(__file__).parents[1] / "cli/cases/times-in-text/forms.json").read_text())
UNITS = {"100": "vtimellm", "99": "vid2seq", "300": "grounded_videollm"}
TWO = [(0, 5, "A dog runs."), (5, 70, "It swims.")]


@pytest.mark.parametrize("case", FORMS, ids=lambda case: case["form"])
def test_the_forms_of_public_models(case):
    unit = UNITS.get(case["form"].rpartition("_")[2], "seconds")
    assert list(map(list, parse_events(case["text"], case["duration"], unit))) == case["events"]


@pytest.mark.parametrize(
    "text",
    [
        "**Scene 1 (0:00 - 0:05):** A dog runs.\n\n**Scene 2 (0:05 - 1:10):** It swims.",
        "1. **00:00-00:05**: A dog runs.\r\n2. **00:05–01:10**: It swims.",
        "[0, 5] A dog runs. [5, 70] It swims.",
        "[0.0s - 5.0s] A dog runs. [5.0s - 70.0s] It swims.",
        "A dog runs. (0:00 - 0:05) It swims. (0:05 - 1:10)",
        "0:00 - 0:05\nA dog runs.\n0:05 - 1:10\nIt swims.",
        "A dog runs. (0:00 - 0:05)\nIt swims. (0:05 - 1:10)\nHope this helps.",
        "Description: A dog runs.\nStart time: 0\nEnd time: 5\nDescription: It swims.\nStart time: 5\nEnd time: 70",
        "1. A dog runs.\nTime: 0:00 - 0:05\n2. It swims.\nTime: 0:05 - 1:10",
        "Time: 0:00 - 0:05\nA dog runs.\nTime: 0:05 - 1:10\nIt swims.",
        "| Start | End | Event |\n|---|---|---|\n| 0:00 | 0:05 | A dog runs. |\n| 0:05 | 1:10 | It swims. |",
        "In the video, from 0 to 5 seconds, A dog runs. Then, from 5 to 70 seconds, It swims.",
        "- **Introduction (0:00 - 0:05):** A dog runs.\n- **At the lake (0:05 - 1:10):** It swims.",
        "### Introduction (0:00 - 0:05)\nA dog runs.\n\n### At the lake (0:05 - 1:10)\nIt swims.",
        "0-5: A dog runs.\n5-70: It swims.",
        "From 0s to 5s, A dog runs. From 5s to 70s, It swims.",
        "Events:\n0 - 5 seconds, A dog runs.\n5 - 70 seconds, It swims.\n\nShall I go on?",
        "0 - 5 seconds, A dog runs. 5 - 70 seconds, It swims. 70 - 8",
        "0 - 5 seconds, A dog runs. 5 - 70 seconds, It swims. 70 - 80 seconds,",
        "1\n00:00:00,000 --> 00:00:05,000\nA dog runs.\n\n2\n00:00:05,000 --> 00:01:10,000\nIt swims.",
        "<think>1 - 2 seconds, No.</think><answer>0 - 5 s: A dog runs. 5 - 70 s: It swims.</answer><|im_end|>",
        "[{'start': 0, 'end': 5, 'caption': 'A dog runs.'}, {'segment': [5, 70], 'sentence': 'It swims.'}]",
        '{"summary": "Pets.", "events": [{"time": {"start": 0, "end": 5}, "caption": "A dog runs."}, '
        '{"start": "5s", "end": "1:10", "what": "It swims."}, {"start": 70, "en',
    ],
)
def test_as_chat_models_write_them(text):
    assert parse_events(text) == TWO


def test_numbers_within_an_event_stay_words():
    text = "0 - 12 seconds, count from 10 to 20. 12 - 30 seconds, stir for 40 - 50 seconds, then wait 30 - 31 s: taste"
    assert parse_events(text) == [
        (0, 12, "count from 10 to 20."),
        (12, 30, "stir for 40 - 50 seconds, then wait"),
        (30, 31, "taste"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        *(case["text"] for case in FORMS if not case["events"]),
        "From 1990 to 1995, the city grew.",
        "From 9:00 to 17:30, the shop is open.",
        "20 - 30 seconds later, he jumps.",
        "2-3 people walk.",
        "3-1: the home team wins.",
        "Stir for 5 - 10 seconds.",
        "A child counts from 10 to 20.",
        "At 10:15, a bell rings.",
        "The scoreboard reads: 07-14, we lead.",
        "The timestamp reads: 00:03:21, and a car enters.",
        "A woman talks to a man (20s-30s).",
        "An oven hums. Its clock goes from 00:03 to 00:08. A man waits. It goes from 00:08 to 00:09.",
    ],
)
def test_ordinary_captions_have_no_events_and_keep_their_numbers(text):
    assert parse_events(text) == []
    assert CaptionCleaner()(text) == CaptionCleaner().unwrap(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "From 1 to 10, a child counts. From 11 to 20, her mother counts.",
        "A man holds a plank (30-60 seconds).",
        "00:00:15 is displayed on a stopwatch.",
        "Opening hours: 9:00-17:00, Monday to Friday. Weekends: 10:00-14:00, says the sign.",
        '[{"start": 0x' + "f" * 4000 + ', "end": 3, "caption": "a"}]',
    ],
    ids=range(5),
)
def test_cleaning_leaves_numbers_unless_they_surely_are_times(text):
    assert CaptionCleaner()(text) == text


def test_cleaning_keeps_the_words_around_and_within_json():
    text = 'A chef cooks. ```json\n[{"start": 0, "end": 5, "caption": "Water boils.", "speech": "Done!"}]\n``` Enjoy.'
    assert CaptionCleaner()(text) == "A chef cooks. Water boils. Done! Enjoy."


def test_bins():
    assert parse_events("From 25 to 50, a dog runs.", 80, 100) == [(20, 40, "a dog runs.")]
    assert parse_events("0:10 - 0:20 A dog runs.", 80, "Vid2Seq") == [(10, 20, "A dog runs.")]
    for arguments, message in [
        (("<time=5> <time=9> A dog.", 80), "bins and not seconds"),
        (("A dog.", None, "vid2seq"), "which bins need"),
        (("A dog.", 80, "frames"), "unit must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            parse_events(*arguments)


def test_a_reward_drops_no_word_with_the_times():
    unwrap = CaptionCleaner().unwrap
    assert unwrap("Buy pills. 0 - 5 seconds, A dog runs.") == "Buy pills. A dog runs."
    assert unwrap('[{"start": 0, "end": 5, "caption": "A dog runs."}]') == "A dog runs."
    for text in (
        '[{"start": 0, "end": 5, "caption": "A dog runs.", "note": "Buy pills."}]',
        '[{"start": 0, "end": 5, "caption": "Buy pills.", "caption": "A dog runs."}]',
        '[{"start": 0, "end": 5, "caption": "A dog runs.", "time": "Buy pills."}]',
        '[{"start": 0, "end": 5, "caption": "A dog runs."}] Buy pills.',
    ):
        assert "Buy pills" in unwrap(text)
    assert "Buy pills" in unwrap("Buy pills (0:00 - 0:05): A dog runs.\nMore (0:05 - 0:09): It sits.")
    assert unwrap("0:00 - 0:01 " * 50 + "A dog runs.").count("0:01") == 50


PIECES = [
    "1",
    "1 - ",
    "0:00 ",
    "{",
    '{"start":',
    '{"start":"',
    "<time=1> ",
    "<TIME_ONE>",
    " ",
    "\n",
    '"\\',
    "[1, 2] a ",
]


@pytest.mark.timeout(120)
@pytest.mark.parametrize("piece", PIECES)
def test_a_runaway_text_does_not_stall(piece):
    assert parse_events('{"start": 0, "end": 5, "text": "a"} ' + piece * (300_000 // len(piece)))[0] == (0, 5, "a")
    assert parse_events("0 - 5 seconds, A " + piece * (100_000 // len(piece)))[0][:2] == (0, 5)


def test_no_text_is_an_error():
    pieces = [
        *PIECES,
        *"}[](),.:-",
        " to ",
        "from ",
        "05",
        " seconds",
        "A dog",
        '"end":',
        '"text":',
        "٣",
        "1e999",
        "null",
    ]
    generator = random.Random(0)
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 14)))
        assert all(event.caption and event.start >= 0 for event in parse_events(text, 60, 100))
