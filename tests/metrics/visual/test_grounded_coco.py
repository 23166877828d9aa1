"""Real models on 50 images of COCO. Each image's first caption is a candidate for every image."""

import json

import pytest

from capmetrics_lightning import (
    REO,
    VIFIDEL,
    CLIPEncoder,
    CLIPScore,
    EMScore,
    EMScoreRef,
    FAIEr,
    RefCLIPScore,
    References,
    SigLIPScore,
    TIGEr,
    make_probes,
    probe_metrics,
)
from capmetrics_lightning.support.disk_cache import cache_directory
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import require_model
from tests.support.word_vectors import require_spacy_vectors

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def coco(data):
    """Each image's first caption, its other captions, and its file."""
    annotations = data / "images/tiny_coco/captions_val2017.json"
    captions, images = References.load(annotations), json.loads(annotations.read_text())["images"]
    files = {str(image["id"]): annotations.parent / "val2017" / image["file_name"] for image in images}
    return [captions[name][0] for name in files], {name: captions[name][1:] for name in files}, files


def win_rates(metric, coco):
    """Return, by key, how often an image's own caption scores above another image's. A tie is a loss."""
    candidates, references, files = coco
    ids, rates = [name for name in files for _ in candidates], {}
    for key, scores in metric.score(candidates * len(files), references, ids=ids, videos=files).items():
        table = scores.view(len(files), -1)
        rates[key] = (table.diagonal()[:, None] > table).sum().item() / (table.numel() - len(table))
        skipped = table.isnan().all(1).sum()
        print(f"{key}, references {metric.needs_references}: {rates[key]:.1%}; {skipped} images skipped")  # noqa: T201
    return rates


def win_rate(metric, coco):
    return win_rates(metric, coco)[metric.name]


@pytest.mark.parametrize("with_references", [False, True])
def test_vifidel_prefers_an_images_own_caption(coco, with_references):
    require_spacy_vectors()
    assert win_rate(VIFIDEL(with_references=with_references), coco) > 0.75


def test_faier_with_its_defaults_learns_to_prefer_an_unseen_caption_of_an_image_that_it_saw(coco):
    require_pipeline()
    _, references, files = coco
    assert win_rate(FAIEr().fit(references, videos=files), coco) > 0.75


@pytest.fixture(scope="module")
def siglip():
    return CLIPEncoder(require_model("google/siglip-base-patch16-224"), cache_dir=cache_directory() / "test-features")


@pytest.fixture(scope="module")
def probes(coco):
    require_pipeline()
    clips = {name: [caption, *others] for caption, (name, others) in zip(coco[0], coco[1].items(), strict=True)}
    return make_probes(clips, kinds=["replaced_object", "changed_color"])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SigLIPScore, {}),
        (CLIPScore, {}),
        (RefCLIPScore, {}),
        (EMScore, {}),
        (EMScoreRef, {}),
        (TIGEr, {}),
        (REO, {}),
        (REO, {"with_references": True}),
        (FAIEr, {}),
    ],
)
def test_siglip_prefers_an_images_own_caption(coco, siglip, probes, kind, options):
    metric = kind(model=siglip, **options)
    if kind is FAIEr:
        # It must not have seen the captions that it is asked about.
        asked = {(probe.id, caption) for probe in probes for caption in set(coco[1][probe.id]) - set(probe.references)}
        unseen = {name: [one for one in clip if (name, one) not in asked] for name, clip in coco[1].items()}
        metric.fit(unseen, videos=coco[2])
    rates = win_rates(metric, coco)
    print(probe_metrics(probes, metric, videos=coco[2]))  # noqa: T201
    assert max(rates.values()) > (0.99 if kind is SigLIPScore else 0.6)
