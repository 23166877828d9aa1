import json
import re
from pathlib import Path

import numpy as np
import pycocoevalcap.eval
import pytest
from pycocotools.coco import COCO

from capmetrics_lightning.compat import Bleu, Cider, COCOEvalCap, Meteor, PTBTokenizer, Rouge
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from tests.support.samples import make_samples

SCRIPT = Path(__file__).with_name("evaluation_script.py").read_text()


class NoSpice:
    """Takes the place of the oracle's Spice, whose constructor downloads a parser."""

    def method(self):
        return "SPICE"

    def compute_score(self, gts, res):
        return 0.0, []


@pytest.fixture
def files(tmp_path):
    samples = dict(enumerate(make_samples(30), start=100))
    pairs = [(image, caption) for image, sample in samples.items() for caption in sample["references"]]
    annotations = [
        {"id": number, "image_id": image, "caption": caption} for number, (image, caption) in enumerate(pairs)
    ]
    references = {"info": {}, "images": [{"id": image} for image in samples], "annotations": annotations}
    results = [{"image_id": image, "caption": sample["captions"]} for image, sample in samples.items() if image != 107]
    (tmp_path / "annotations.json").write_text(json.dumps(references))
    (tmp_path / "results.json").write_text(json.dumps(results))
    return str(tmp_path / "annotations.json"), str(tmp_path / "results.json")


def run(script, files, capsys):
    namespace = {}
    exec(script, namespace)
    found = namespace["main"](*files)
    return found, re.findall(r"^(?:\w+: \d.*|\{'testlen.*)$", capsys.readouterr().out, re.MULTILINE)


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple | np.ndarray):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-12) if isinstance(theirs, float) else theirs)


def test_one_script_gives_the_same_with_either_library(files, java, monkeypatch, capsys):
    monkeypatch.setattr(pycocoevalcap.eval, "Spice", NoSpice)
    theirs, their_lines = run(SCRIPT, files, capsys)
    del theirs["eval"]["SPICE"]
    their_lines.remove("SPICE: 0.000")

    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="SPICE_spacy is left out.*pip install"):
        ours, our_lines = run(
            re.sub(r"from pycocoevalcap\S*", "from capmetrics_lightning.compat", SCRIPT), files, capsys
        )
    assert np.isnan(ours["eval"].pop("SPICE"))
    assert all(np.isnan(image.pop("SPICE")["All"]["f"]) for image in ours["evalImgs"])
    assert_alike(ours, theirs)
    assert our_lines == their_lines


def test_images_without_a_result_are_named_with_the_remedy(files):
    coco = COCO(files[0])
    with pytest.raises(ValueError, match=r"1 of 30 images have no result: 107.*cocoRes.getImgIds"):
        COCOEvalCap(coco, coco.loadRes(files[1])).evaluate()


@pytest.mark.parametrize("scorer", [Bleu, Meteor, Rouge, Cider])
@pytest.mark.parametrize(
    ("gts", "res", "message"),
    [
        ({1: ["a"], 2: ["b"]}, {1: ["a"], "2": ["b"]}, "in only one: 2, '2'"),
        ({1: ["a"]}, {1: ["a", "b"]}, "id 1 must be a list of one caption"),
        ({1: ["a"]}, {1: "a"}, "id 1 must be a list of one caption"),
        ({1: []}, {1: ["a"]}, "no references for id 1"),
        ({1: [{"caption": "a"}]}, {1: ["a"]}, "Reference 0 of id 1 must be a string"),
    ],
)
def test_bad_input_names_the_id(scorer, gts, res, message):
    with pytest.raises((TypeError, ValueError), match=message):
        scorer().compute_score(gts, res)


def test_the_tokenizer_names_an_entry_that_is_no_annotation():
    with pytest.raises(TypeError, match="Id 7 must have a list of"):
        PTBTokenizer().tokenize({7: ["a dog"]})


def test_cider_refuses_the_orders_that_the_original_gets_wrong():
    with pytest.raises(ValueError, match="n=4 only"):
        Cider(n=5)
