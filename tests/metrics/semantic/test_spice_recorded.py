"""Against recorded outputs of the Java SPICE, and against people. The rules were tuned on the even positions only."""

import json

import numpy as np
import pytest
from scipy.stats import kendalltau

from capmetrics_lightning.compat import Spice
from capmetrics_lightning.metrics.semantic.spice import SPICE
from tests.support.spacy_models import require_pipeline

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This SPICE is an approximation")]


@pytest.fixture(scope="module")
def held_out(data):
    """Our breakdown and the original's, for each caption at an odd position."""
    require_pipeline()
    items, outputs = (
        json.loads((data / f"spice/coco_fakecap_{part}.json").read_text())[1::2] for part in ("input", "output")
    )
    references = {position: item["refs"] for position, item in enumerate(items)}
    captions = {position: [item["test"]] for position, item in enumerate(items)}
    return Spice().compute_score(references, captions)[1], [output["scores"] for output in outputs]


def correlation_and_means(held_out, category):
    ours, theirs = (np.array([scores[category]["f"] for scores in side], dtype=float) for side in held_out)
    both = np.isfinite(ours + theirs)
    return np.corrcoef(ours[both], theirs[both])[0, 1], np.nanmean(ours), np.nanmean(theirs)


def test_the_score_follows_the_original(held_out):
    correlation, ours, theirs = correlation_and_means(held_out, "All")
    assert correlation >= 0.90
    assert ours == pytest.approx(theirs, abs=0.005)


@pytest.mark.parametrize(
    ("category", "correlation", "mean"),
    [
        ("All", 0.93, 0.138),
        ("Object", 0.95, 0.277),
        ("Attribute", 0.88, 0.070),
        ("Relation", 0.72, 0.028),
        ("Color", 0.98, 0.062),
        ("Size", 0.93, 0.014),
    ],
)
def test_the_figures_in_the_manual(held_out, category, correlation, mean):
    found = correlation_and_means(held_out, category)
    assert found[:2] == (pytest.approx(correlation, abs=0.01), pytest.approx(mean, abs=0.001))


def test_the_breakdown_has_the_layout_of_the_original(held_out):
    for ours, theirs in zip(*held_out, strict=True):
        assert [(name, list(part)) for name, part in ours.items()] == [
            (name, list(part)) for name, part in theirs.items()
        ]


def test_agreement_with_flickr8k_expert(data):
    require_pipeline()
    images = json.loads((data / "human/flickr8k/flickr8k.json").read_text()).values()
    rows = [
        (judgment["caption"], image["ground_truth"], judgment["rating"])
        for image in images
        for judgment in image["human_judgement"]
    ]
    captions, references, ratings = map(list, zip(*rows, strict=True))
    assert len(rows) == 16_992
    tau = kendalltau(SPICE().score(captions, references)["spice_spacy"], ratings, variant="c").statistic
    assert tau == pytest.approx(0.450, abs=0.002)
