"""Whatever a file holds, it is read or refused with a ValueError that names it."""

import csv
import gzip
import io
import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from capmetrics_lightning import EventReferences, References, load_predictions
from capmetrics_lightning.data.formats.loading import read_labels
from tests.data.formats.layouts import LAYOUTS, TIMED_LAYOUTS
from tests.data.formats.test_file_text import zipped

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = [*LAYOUTS.values(), *TIMED_LAYOUTS.values()]
PIECES = [*(bytes([mark]) for mark in b"\"',;\t\n\r[]{}:\\ 0\x00\xff"), b"null", b"1e999", b"-", b"\xef\xbb\xbf"]
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    "",
    "a",
    "\ud800",
    [],
    {},
    [[]],
    [{}],
    [None],
    [1, 2],
    {"id": []},
    {"7": "a"},
]
KEYS = ["id", "caption", "images", "videos", "annotations", "timestamps", "segment", "split", "fps", "format", "test"]
ROUNDS = pytest.mark.parametrize("rounds", [600, pytest.param(30_000, marks=pytest.mark.slow)])


def read_every_way(path):
    for read in (References.load, load_predictions, EventReferences.load, read_labels):
        try:
            result = read(path)
        except ValueError as error:
            complaint = str(error)
        else:
            complaint = str(path)
            assert result
            assert all(isinstance(name, str) for name in result)
        assert complaint.startswith(str(path))


@ROUNDS
def test_damaged_bytes(write, rounds):
    generator = random.Random(0)
    originals = [*map(str.encode, TEXTS), *[zipped({"a": TEXTS[0]}), gzip.compress(TEXTS[0].encode(), mtime=0)] * 3]
    for _ in range(rounds):
        content = bytearray(generator.choice(originals))
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(content) + 1)
            content[start : start + generator.choice([0, 1, 1, 5, 1000])] = generator.choice([b"", *PIECES])
        read_every_way(write(bytes(content)))


def altered(value, generator):
    if not isinstance(value, dict | list) or not value or generator.random() < 0.1:
        return generator.choice(VALUES)
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    if isinstance(value, dict) and generator.random() < 0.25:
        copy[generator.choice(KEYS)] = copy.pop(key)
    else:
        copy[key] = altered(value[key], generator)
    return copy


@ROUNDS
def test_altered_json(write, rounds):
    generator = random.Random(0)
    originals = [json.JSONDecoder().raw_decode(text)[0] for text in TEXTS if text[0] in "[{"]
    for _ in range(rounds):
        content = generator.choice(originals)
        for _ in range(generator.randint(1, 2)):
            content = altered(content, generator)
        read_every_way(write(json.dumps(content)))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("ab é猫\"',;|\t\u2028{", min_size=1).map(lambda text: f"a{text}".strip()), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_csv_writes_is_read_back(write, captions, delimiter, encoding):
    expected = {f"v{number}": caption for number, caption in enumerate(captions)}
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "caption"), *expected.items()])
    assert load_predictions(write(text.getvalue().encode(encoding))) == expected
