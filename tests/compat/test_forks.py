"""What scripts for forks of pycocoevalcap, or for its Java process, also call."""

import pickle

import pytest
from pycocotools.coco import COCO

from capmetrics_lightning import DocumentFrequencies
from capmetrics_lightning.compat import COCOEvalCap, Meteor
from capmetrics_lightning.text.parsing.scene_graphs import pipeline

TEXTS = {1: "a goat climbs a ramp", 2: "two boys fly kites"}


def test_meteor_can_be_shut_down():
    meteor = pickle.loads(pickle.dumps(Meteor()))
    assert meteor.compute_score({0: [TEXTS[1]]}, {0: [TEXTS[1]]})[0] == 1
    with meteor.lock:
        meteor.meteor_p.stdin.close()
        meteor.meteor_p.stdout.close()
        meteor.meteor_p.kill()
        assert meteor.meteor_p.wait() == 0
    meteor.close()


@pytest.mark.filterwarnings("ignore")
def test_the_third_argument_chooses_the_frequencies(monkeypatch):
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    rows = [{"id": key, "image_id": key, "caption": text} for key, text in TEXTS.items()]
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": key} for key in TEXTS], "annotations": rows}
    truth.createIndex()
    # Where every document has the first caption, its words weigh nothing.
    common = DocumentFrequencies.build({name: [TEXTS[1], name] for name in "xy"}, tokenizer="none")
    for df, expected in (("corpus", 10), (common, 5)):
        evaluator = COCOEvalCap(truth, truth.loadRes(rows), df)
        evaluator.evaluate()
        assert evaluator.eval["CIDEr"] == pytest.approx(expected)
