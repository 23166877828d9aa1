"""Whole data sets, compared with the oracle."""

import csv
import json
import zipfile

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from capmetrics_lightning.data.coco_distribution import coco_captions
from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize
from tests.support.oracle_tokenizer import oracle_differences

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("java")]

FOLDERS = "activitynet charades cider_df coco human images msrvtt msvd spice survey tacos vatex youcook2"


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings_in(child)


def parse(path):
    """Every value of a file, so that no caption is missed; ids, file names and addresses come along."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith(".json")]
    if path.suffix not in (".json", ".jsonl", ".csv", ".txt"):
        return []
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".json":
            return json.load(file)
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file]
        if path.suffix == ".csv":
            # Charades joins a video's descriptions with semicolons.
            return [[cell, *cell.split(";")] for row in csv.reader(file) for cell in row]
        return [line.rstrip("\n").split("\t") for line in file]


def distinct_strings(folder):
    return sorted({text for path in folder.rglob("*") for text in strings_in(parse(path))})


@pytest.fixture(scope="module")
def coco():
    return [caption for split in ("train", "val") for image in coco_captions(split).values() for caption in image]


def test_every_coco_caption(coco):
    assert len(coco) == 616_767
    assert oracle_differences(coco) == []


def test_look_ahead_changes_only_the_period_after_a_final_letter(coco):
    in_one_batch = PTBTokenizer().tokenize({0: [{"caption": caption} for caption in coco]})[0]
    changed = [(ours, theirs) for ours, theirs in zip(ptb_tokenize(coco), in_one_batch, strict=True) if ours != theirs]
    assert 0 < len(changed) < 50
    assert all(ours == f"{theirs}." and len(theirs.split()[-1]) == 1 for ours, theirs in changed)


@pytest.mark.parametrize("folder", FOLDERS.split())
def test_every_string_of_the_public_data(data, folder):
    captions = distinct_strings(data / folder)
    assert captions
    assert oracle_differences(captions) == []


@pytest.mark.parametrize("template", ["{0}", "x{0}x 1{0}1", "#{0} x-{0} 1.5{0}"])
def test_every_character_up_to_u_ffff(template):
    codes = (code for code in range(0x10000) if not 0xD800 <= code <= 0xDFFF)
    assert oracle_differences([template.format(chr(code)) for code in codes]) == []


@pytest.mark.parametrize("unit", ["a", "!", "a,", "%", "1.a.", "www.%", "<!a ", "A. <!a ", '<a b="', "a@.", "1 ", "Σ."])
def test_a_long_degenerate_caption_matches_the_oracle(unit):
    assert oracle_differences([unit * (20_000 // len(unit))]) == []
