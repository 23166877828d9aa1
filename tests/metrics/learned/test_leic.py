"""LEIC's network against its formula written plainly, its examples, and its options."""

import warnings
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch

from capmetrics_lightning import LEIC, UMIC, MetricReward
from capmetrics_lightning.metrics.learned.leic_examples import ExampleDraws
from capmetrics_lightning.metrics.learned.leic_network import END, UNKNOWN, CompactBilinear, frequent_words
from capmetrics_lightning.metrics.learned.training_data import check_training_data
from capmetrics_lightning.support.warning_types import CoverageWarning, WithheldWarning
from tests.support.picture_models import TINY_LEIC, TINY_RESNET, save_resnet, seeded_resnet
from tests.support.word_vectors import TOY, write_glove

REFERENCES = {
    "a": ["A dog runs after a ball.", "the dog runs far"],
    "b": ["a cat sleeps on the mat", "The cat sleeps well!"],
}
FEATURES = {"a": np.array([1.0, 0, 2]), "b": np.array([[0.0, 1, 1], [3, 1, 0]]), "x": np.array([0.5, -1, 2])}
SMALL = {"width": 6, "vectors": None}


@pytest.fixture(scope="module")
def image_free():
    return LEIC(image_free=True, **SMALL).fit(REFERENCES, epochs=3)


def test_the_score_is_the_mean_over_references_of_the_papers_network():
    metric = LEIC(features=FEATURES, **SMALL).fit(REFERENCES, epochs=3, learning_rate=0.05)
    critic = metric._fitted.network
    weights = {name: value.double() for name, value in critic.state_dict().items()}

    def linear(name, vector):
        return weights[f"{name}.weight"] @ vector + weights[f"{name}.bias"]

    def read(words):
        state = cell = torch.zeros(6, dtype=torch.float64)
        for token in [*(critic.numbers.get(word, UNKNOWN) for word in words), END]:
            gates = weights["lstm.weight_ih_l0"] @ weights["embedding.weight"][token] + weights["lstm.bias_ih_l0"]
            take, keep, new, show = (gates + weights["lstm.weight_hh_l0"] @ state + weights["lstm.bias_hh_l0"]).chunk(4)
            cell = keep.sigmoid() * cell + take.sigmoid() * new.tanh()
            state = show.sigmoid() * cell.tanh()
        return state

    image, caption = linear("image", torch.from_numpy(FEATURES["x"])), read(["the", "zebra", "runs"])
    chances = [
        linear("head.2", linear("head.0", torch.cat([image, read(words), caption])).relu()).softmax(0)[1].item()
        for words in (["a", "dog"], ["the", "cat", "sleeps", "a", "lot"])
    ]
    scores = metric.score(["The zebra, runs."], [["a dog", "the cat sleeps a lot"]], ids=["x"])
    assert abs(chances[0] - chances[1]) > 1e-4
    assert scores["leic_custom_retrained"].item() == pytest.approx(np.mean(chances), abs=1e-6)


def test_the_default_sizes_are_the_papers():
    critic = LEIC(features=FEATURES)._build({"vocabulary": ["a"], "word_width": 300, "image_width": 2048, "clips": 1})
    shapes = {name: tuple(value.shape) for name, value in critic.named_parameters() if "weight" in name}
    assert list(shapes.values()) == [(5, 300), (2048, 300), (2048, 512), (512, 2048), (512, 1536), (2, 512)]


def test_compact_bilinear_pooling_is_a_count_sketch_of_the_outer_product():
    pooling, joined = CompactBilinear(4, 3, 16), torch.arange(1.0, 8.0)[None]
    expected = torch.zeros(16)
    for left in range(4):
        for right in range(4, 7):
            place = (pooling.places[left] + pooling.places[right]) % 16
            expected[place] += pooling.signs[left] * pooling.signs[right] * joined[0, left] * joined[0, right]
    torch.testing.assert_close(pooling(joined)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"image_free": True, "bilinear": True}, {"model": TINY_RESNET}])
def test_a_saved_critic_loads_with_its_options(options, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (3, 20, 28), dtype=np.uint8)
    metric = LEIC(**options, **SMALL)
    metric.fit(REFERENCES, videos={"a": image, "b": ~image} if metric.needs_videos else None, epochs=1)
    metric.save(tmp_path / "leic.safetensors")
    sample = {"preds": ["a dog"], "target": [["a cat"]], "videos": [image]}
    assert LEIC.load(tmp_path / "leic.safetensors").evaluate(**sample) == metric.evaluate(**sample)


def test_a_long_caption_keeps_its_end_token_and_is_counted(image_free):
    captions = ["dog " * 13, "dog " * 14, "dog " * 14 + "cat", "..."]
    with pytest.warns(UserWarning, match="context of 14 tokens"):
        report = image_free.evaluate(captions, [["a dog"]] * 4)
    shorter, longest, cut, empty = report.samples["leic_image_free_retrained"].values()
    assert shorter != longest
    assert (cut, empty) == (pytest.approx(longest, abs=1e-7), 0)
    assert (report.counts["truncated"], report.counts["empty"]) == (1, 1)


def test_the_clips_that_it_was_fitted_on_are_skipped_but_not_in_a_reward(image_free):
    with pytest.warns(CoverageWarning, match="'a'.*held out"):
        report = image_free.evaluate(["a dog"] * 2, [REFERENCES["a"], ["the dog"]], ids=["a", "b"])
    assert (list(report.samples[image_free.name]), report.counts["skipped"]) == (["b"], 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        each = image_free.score(["a dog"] * 2, [[text] for text in REFERENCES["a"]], ids=["a", "a"])[image_free.name]
        assert MetricReward(image_free, REFERENCES)([["a dog"]], ["a"]).item() == pytest.approx(each.mean().item())


def test_the_vocabulary_is_the_most_frequent_words_that_recur():
    assert frequent_words(["b a, A.", "a b c"]) == ["a", "b"]
    assert len(frequent_words([" ".join(f"w{number}" for number in range(10_050))] * 2)) == 10_000


def test_embeddings_start_from_the_word_vectors(tmp_path):
    metric = LEIC(image_free=True, width=4, vectors=write_glove(tmp_path / "toy.txt", TOY))
    critic = metric.fit(REFERENCES, epochs=1, learning_rate=1e-9)._fitted.network
    assert critic.embedding.weight[critic.numbers["dog"]].tolist() == pytest.approx(TOY["dog"], abs=1e-6)
    with pytest.raises(ValueError, match="No word that occurs twice"):
        metric.fit({"a": ["ein Hund", "ein Tier"], "b": ["eine Katze", "eine Mieze"]})


@pytest.mark.parametrize(("machine", "share"), [(None, 0), ({"a": "by a machine", "b": "by a machine"}, 2 / 3)])
def test_half_the_examples_are_human_and_the_rest_come_from_the_papers_sources(machine, share):
    human = {"a": ["a b c d", "e f g h"], "b": ["i j k l", "m n o p"]}
    draws, kinds = ExampleDraws(check_training_data(human, machine, None), None, ["z"], Random(0)), Counter()
    for examples in (batch for _ in range(500) for batch in draws.batches(100)):
        assert examples.labels.tolist() == [1, 0] * 4
        for reference, right, wrong in zip(
            examples.references[::2], *(examples.candidates[n::2] for n in (0, 1)), strict=True
        ):
            assert sorted(map(" ".join, (reference, right))) in human.values()
            kind = "machine" if "machine" in wrong else "replaced" if "z" in wrong else "other"
            kinds["permuted" if sorted(wrong) == right != wrong else kind] += 1
    expected = [2000 * share, *[2000 * (1 - share) / 3] * 3]
    assert [kinds[kind] for kind in ("machine", "replaced", "permuted", "other")] == pytest.approx(expected, abs=65)


def test_clips_with_one_reference_cannot_teach():
    metric = LEIC(image_free=True, **SMALL)
    with pytest.raises(ValueError, match="no clip has two"):
        metric.fit({"a": ["a dog"], "b": ["a cat"]})
    with pytest.warns(UserWarning, match="leaves out 1 clips.*'c'"):
        metric.fit({**REFERENCES, "c": ["a hen"]}, epochs=1)


def test_text_without_recurring_words_cannot_teach():
    with pytest.raises(ValueError, match="spaces between words"):
        LEIC(image_free=True, **SMALL).fit({"a": ["狗在跑", "一只狗"], "b": ["猫在睡", "一只猫"]})


def test_a_critic_of_format_version_1_scores_as_when_it_was_saved():
    metric = LEIC.load(Path(__file__).with_name("leic-v1.safetensors"))
    scores = metric.score(["the dog runs", "runs dog the"], [["a cat sleeps"]] * 2)[metric.name]
    assert scores.tolist() == pytest.approx([0.479771, 0.4791232], abs=1e-6)


def test_unfitted_it_refuses():
    with pytest.raises(ValueError, match=r"not fitted.*capmetrics fit leic REFERENCES --output"):
        LEIC(image_free=True).update(["a dog"], [["a cat"]])


def test_images_must_be_of_the_kind_that_it_was_fitted_on(tmp_path):
    with pytest.raises(ValueError, match="one of model and features"):
        LEIC(TINY_RESNET, image_free=True)
    with pytest.raises(ValueError, match="was fitted with checksum="):
        LEIC.load(TINY_LEIC, model=save_resnet(seeded_resnet(1), tmp_path))
    with pytest.raises(ValueError, match="clip 'b' have 2 dimensions"):
        LEIC(features={**FEATURES, "b": np.ones(2)}, **SMALL).fit(REFERENCES)
    with pytest.raises(ValueError, match="clip 'x' have 2 dimensions"):
        LEIC(features={**FEATURES, "x": np.ones(2)}, **SMALL).fit(REFERENCES, epochs=1).score(["a"], [["b"]], ids=["x"])


def test_texts_in_another_language_than_it_was_fitted_on_give_no_score(image_free):
    with pytest.warns(WithheldWarning, match="does not know most words"):
        assert image_free.evaluate(["ein Hund rennt"], [["der Hund läuft"]]).corpus == {}


def test_loading_does_not_look_new_clips_up_in_the_features_of_training(tmp_path):
    np.savez(tmp_path / "train.npz", **FEATURES)
    LEIC(features=tmp_path / "train.npz", **SMALL).fit(REFERENCES, epochs=1).save(tmp_path / "weights")
    with pytest.raises(ValueError, match="Pass features= for the clips to be scored"):
        LEIC.load(tmp_path / "weights")
    assert LEIC.load(tmp_path / "weights", features=FEATURES).is_fitted


@pytest.mark.parametrize(("kind", "option"), [(LEIC, "image_free"), (LEIC, "bilinear"), (UMIC, "matching_head")])
def test_a_word_does_not_count_as_true(kind, option):
    with pytest.raises(TypeError, match=f"{option} must be True or False"):
        kind(**{option: "false"})
