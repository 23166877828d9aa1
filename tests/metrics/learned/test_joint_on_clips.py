"""ViLBERTScore, UMIC and LEIC over small encoders that were trained on generated clips, on clips that none has seen.

Run with ``-m slow -s`` to see the figures of docs/region-metrics.md.
"""

import sys

import numpy as np
import pytest

from capmetrics_lightning import LEIC, UMIC, ViLBERTScore
from tests.support.picture_models import differences, save_resnet, save_vilt, train_resnet, train_vilt
from tests.support.spacy_models import require_pipeline
from tests.support.trained_clip import SCENES
from tests.support.word_vectors import seeded_vectors, write_glove

pytestmark = pytest.mark.slow


def clips(seed, copies):
    generator = np.random.default_rng(seed)
    return [(scene, scene.frames(generator)) for scene in SCENES for _ in range(copies)]


def training_set(captions, copies=8):
    drawn = dict(enumerate(clips(seed=1, copies=copies)))
    videos = {number: video for number, (_, video) in drawn.items()}
    return {"references": {number: captions(scene) for number, (scene, _) in drawn.items()}, "videos": videos}


def every_wording(scene):
    return [scene.caption(wording) for wording in range(3)]


def win_rates(metric, references=lambda scene: every_wording(scene)[1:], videos=lambda scenes: scenes):
    """Return how often a clip's caption beats that of any other scene, and of one that differs in one word."""
    held_out, wins, near = clips(seed=3, copies=4), [], []
    for (scene, _), (_, video) in zip(held_out, videos(held_out), strict=True):
        captions = [other.caption() for other in SCENES]
        scores = metric.score(captions, [references(scene)] * len(SCENES), videos=[video] * len(SCENES))[metric.name]
        for other, score in zip(SCENES, scores, strict=True):
            if other != scene:
                wins.append(bool(scores[SCENES.index(scene)] > score))
                near += wins[-1:] * (differences(scene, other) == 1)
    sys.stdout.write(f"\n{metric.name}: {np.mean(wins):.3f} of {len(wins)}, {np.mean(near):.3f} of {len(near)} near ")
    return np.mean(wins), np.mean(near)


def of_other_scenes(held_out):
    return held_out[::-1]


@pytest.fixture(scope="module")
def vilt(tmp_path_factory):
    return save_vilt(train_vilt(), tmp_path_factory.mktemp("vilt"))


def test_vilbertscore(vilt):
    assert min(win_rates(ViLBERTScore(vilt))) > 0.8


def test_umic(vilt):
    require_pipeline()
    assert min(win_rates(UMIC(vilt, matching_head=True))) > 0.8
    fitted = UMIC(vilt).fit(**training_set(every_wording), epochs=25, learning_rate=1e-3)
    assert min(win_rates(fitted)) > 0.8
    assert win_rates(fitted, videos=of_other_scenes)[0] < 0.5

    def above_shuffled(metric):
        scenes, videos = zip(*clips(seed=3, copies=4), strict=True)
        right = [scene.caption() for scene in scenes]
        wrong = [" ".join(np.random.default_rng(n).permutation(text.split())) for n, text in enumerate(right)]
        right, wrong = (metric.score(captions, videos=list(videos))[metric.name] for captions in (right, wrong))
        return (right > wrong + 0.1).double().mean().item()

    before, after = above_shuffled(UMIC(vilt, matching_head=True)), above_shuffled(fitted)
    sys.stdout.write(f"\n0.1 above shuffled words: {before:.3f} before fitting, {after:.3f} after ")
    assert after > max(before, 0.8)


def test_leic(tmp_path):
    words = sorted({word for scene in SCENES for word in " ".join(every_wording(scene)).split()})
    vectors = write_glove(tmp_path / "vectors.txt", seeded_vectors(words, 32))
    metric = LEIC(save_resnet(train_resnet(), tmp_path / "resnet"), width=128, vectors=vectors)
    # Beside this reference, only the image can tell a right caption from a wrong one.
    vague = ["something moves"]
    training = training_set(lambda scene: every_wording(scene) + vague, copies=48)
    # The critic is fitted against a captioner that gets one word wrong.
    machine = {
        number: [text for other in SCENES if differences(scene, other) == 1 for text in every_wording(other)]
        for number, (scene, _) in enumerate(clips(seed=1, copies=48))
    }
    metric.fit(**training, machine_captions=machine, epochs=20, batch_size=200, learning_rate=0.005)
    assert min(win_rates(metric)) > 0.8
    assert win_rates(metric, references=lambda scene: vague)[0] > 0.8
    assert win_rates(metric, references=lambda scene: vague, videos=of_other_scenes)[0] < 0.5
