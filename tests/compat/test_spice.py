import math

import numpy as np
import pytest
from pycocotools.coco import COCO

from capmetrics_lightning.compat import COCOEvalCap, Spice
from tests.support.spacy_models import require_pipeline

GTS = {9: ["a red car", "a tree"], 2: ["a goat"]}
RES = {9: ["a blue car"], 2: ["a goat"]}


@pytest.fixture(autouse=True)
def pipeline():
    require_pipeline()


def test_the_shapes_of_pycocoevalcap_in_sorted_order():
    mean, (goat, car) = Spice(approximate=True).compute_score(GTS, RES)
    assert (type(mean), mean, goat["All"]["f"], Spice(approximate=True).method()) == (np.float64, 0.7, 1, "SPICE_spacy")
    assert set(car) == {"All", "Object", "Attribute", "Relation", "Cardinality", "Color", "Size"}
    assert car["All"] == {"pr": 1 / 2, "re": 1 / 3, "f": 0.4, "tp": 1, "fp": 1, "fn": 2, "numImages": 1}
    assert [name for name, value in car["Size"].items() if math.isnan(value)] == ["pr", "re", "f"]
    assert {type(value) for part in car.values() for value in part.values()} == {float}


def test_ids_on_one_side_only_are_named():
    with pytest.raises(ValueError, match="in only one: 2"):
        Spice(approximate=True).compute_score(GTS, {9: RES[9]})


def test_the_evaluation_gives_each_image_its_own_breakdown(capsys):
    def coco(captions):
        made = COCO()
        made.imgs = dict.fromkeys(captions)
        made.imgToAnns = {image: [{"caption": text} for text in texts] for image, texts in captions.items()}
        return made

    evaluation = COCOEvalCap(coco(GTS), coco(RES))
    with pytest.warns(UserWarning, match="SPICE is withheld"):
        evaluation.evaluate()
    assert math.isnan(evaluation.eval["SPICE"])
    assert evaluation.eval["SPICE_spacy"] == 0.7
    assert [(row["image_id"], row["SPICE_spacy"]["All"]["f"]) for row in evaluation.evalImgs] == [(9, 0.4), (2, 1)]
    assert capsys.readouterr().out.endswith("SPICE: nan\nSPICE_spacy: 0.700\n")
