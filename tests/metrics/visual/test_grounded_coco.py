"""The real detector on 50 images of COCO. Each image's first caption is a candidate for every image."""

import json

import pytest

from capmetrics_lightning import VIFIDEL, FAIEr, References
from tests.support.spacy_models import require_pipeline
from tests.support.word_vectors import require_spacy_vectors

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def coco(data):
    """Each image's first caption, its other captions, and its file."""
    annotations = data / "images/tiny_coco/captions_val2017.json"
    captions, images = References.load(annotations), json.loads(annotations.read_text())["images"]
    files = {str(image["id"]): annotations.parent / "val2017" / image["file_name"] for image in images}
    return [captions[name][0] for name in files], {name: captions[name][1:] for name in files}, files


def win_rate(metric, coco):
    """Return how often an image's own caption scores above another image's. A tie is a loss."""
    candidates, references, files = coco
    ids = [name for name in files for _ in candidates]
    table = metric.score(candidates * len(files), references, ids=ids, videos=files)[metric.name].view(len(files), -1)
    rate = (table.diagonal()[:, None] > table).sum().item() / (table.numel() - len(table))
    print(f"{metric.name}, references {metric.needs_references}: {rate:.1%}; {(~table.any(1)).sum()} images score 0")  # noqa: T201
    return rate


@pytest.mark.parametrize("with_references", [False, True])
def test_vifidel_prefers_an_images_own_caption(coco, with_references):
    require_spacy_vectors()
    assert win_rate(VIFIDEL(with_references=with_references), coco) > 0.75


def test_faier_with_its_defaults_learns_to_prefer_an_unseen_caption_of_an_image_that_it_saw(coco):
    require_pipeline()
    _, references, files = coco
    assert win_rate(FAIEr().fit(references, videos=files), coco) > 0.75
