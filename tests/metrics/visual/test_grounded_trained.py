"""Over a small CLIP that was really trained, the grounded metrics prefer right captions on clips that it never saw."""

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from capmetrics_lightning import REO, VIFIDEL, CaptionEvaluator, CLIPEncoder, FAIEr, TIGEr, evaluate
from capmetrics_lightning.encoders.clip.regions import GRID, CLIPRegions
from capmetrics_lightning.video.inputs import check_videos
from capmetrics_lightning.video.sampling import Sampling
from tests.support.samples import make_samples, predictions_and_references
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import TINY_DETR
from tests.support.tiny_faier import TINY_FAIER, word_triples
from tests.support.trained_clip import SCENES, WORDINGS, train_clip
from tests.support.word_vectors import SAMPLE_VECTORS


def make_clips(prefix, copies, seed):
    generator = np.random.default_rng(seed)
    scenes = {f"{prefix}{number}": scene for number, scene in enumerate(SCENES * copies)}
    return scenes, {name: scene.frames(generator) for name, scene in scenes.items()}


HELD_OUT, VIDEOS = make_clips("test", 2, seed=1)


@pytest.fixture(scope="module")
def clip():
    return CLIPEncoder(train_clip())


def win_rates(metric):
    """Return how often a clip's caption beats those of all other scenes, and those with one wrong word."""
    ids = [name for name in HELD_OUT for _ in SCENES]
    references = [[HELD_OUT[name].caption(1), HELD_OUT[name].caption(2)] for name in ids]
    scores = metric.score([scene.caption() for scene in SCENES] * len(HELD_OUT), references, ids=ids, videos=VIDEOS)
    wrong_words = torch.tensor(
        [[len(vars(own).items() - vars(other).items()) for other in SCENES] for own in HELD_OUT.values()]
    )
    rates = {}
    for key, column in scores.items():
        table = column.view(wrong_words.shape)
        wins = (table[wrong_words == 0][:, None] > table).double()
        rates[key] = wins[wrong_words > 0].mean().item(), wins[wrong_words == 1].mean().item()
    return rates


def assert_well_above_chance(rates):
    assert {key: rate for key, rate in rates.items() if rate[0] < 0.75 or rate[1] < 0.65} == {}


def test_tiger(clip):
    assert_well_above_chance(win_rates(TIGEr(clip)))


@pytest.mark.parametrize("with_references", [False, True])
def test_reo(clip, with_references):
    assert_well_above_chance(win_rates(REO(clip, with_references=with_references)))


def test_faier(clip, tmp_path):
    scenes, videos = make_clips("train", 4, seed=2)
    videos |= VIDEOS
    checked = check_videos(videos, list(videos), len(videos))
    encoded = CLIPRegions(clip, None).encode_videos(
        checked, Sampling(middle=True), torch.device("cpu"), keep_errors=False
    )
    features = {name: torch.cat([torch.tensor(GRID), one[0]], 1) for name, one in zip(videos, encoded, strict=True)}
    references = {name: [scene.caption(wording) for wording in range(len(WORDINGS))] for name, scene in scenes.items()}
    options = {"features": features, "parser": word_triples}
    FAIEr(width=16, **options).fit(references, epochs=20, batch_size=16, learning_rate=0.01).save(tmp_path / "weights")
    for with_references in (False, True):
        assert_well_above_chance(
            win_rates(FAIEr.load(tmp_path / "weights", with_references=with_references, **options))
        )


class Captioner(pl.LightningModule):
    def validation_step(self, ids):
        return {"ids": ids, "captions": ["a man rides a bike"] * len(ids)}


def test_the_callback_logs_what_evaluate_gives(tmp_path):
    samples = make_samples(5)
    references, videos = predictions_and_references(samples)[1], {one["ids"]: one["videos"] for one in samples}
    metrics = [
        VIFIDEL(SAMPLE_VECTORS, detector=TINY_DETR, threshold=0.3),
        VIFIDEL(SAMPLE_VECTORS, labels=dict.fromkeys(videos, ("bike",))),
        TIGEr(TINY_CLIP),
        REO(TINY_CLIP),
        FAIEr.load(TINY_FAIER, parser=word_triples),
    ]
    evaluator = CaptionEvaluator(references, metrics, videos=videos)
    trainer = pl.Trainer(
        accelerator="cpu", precision="bf16-true", callbacks=[evaluator], logger=False, default_root_dir=tmp_path
    )
    (logged,) = trainer.validate(Captioner(), DataLoader(list(videos), batch_size=2), verbose=False)
    expected = evaluate(dict.fromkeys(videos, "a man rides a bike"), references, metrics, videos=videos).corpus
    assert len(expected) == 7
    assert {key: logged[f"val/{key}"] for key in expected} == pytest.approx(expected, rel=1e-5)
